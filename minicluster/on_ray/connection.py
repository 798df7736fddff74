"""This process's one connection to a Ray cluster. It never starts a cluster."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import os
import re
import socket
import threading
from collections.abc import Iterator

import grpc

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.rpc import channels

_ANSWER_TIMEOUT_S = 5
_ADDRESS = re.compile(r"(?P<host>[\w.-]+):(?P<port>\d{1,5})")

_lock = threading.Lock()
_users = 0  # Of a connection that we made.


def require_ray() -> None:
    if not importlib.util.find_spec("ray"):
        raise Refused("Running on Ray needs the ray package. Run pip install 'minicluster[ray]'.")


@contextlib.contextmanager
def connected(address: str) -> Iterator[str]:
    """Yields the head's address. A connection that the program made is used, and left open."""
    global _users
    if address != "auto":
        address = _reach(address)
    import ray

    with _lock:
        is_ours = bool(_users) or not ray.is_initialized()
        if not ray.is_initialized():
            _init(address)
        elif address not in ("auto", head := ray.get_runtime_context().gcs_address) and (
            not _is_same_head(address, head)
        ):
            raise Refused(
                f"This process is connected to the Ray cluster at {head}, and Ray allows it only "
                f"one. Give that address, or end that connection before you use {address}."
            )
        _users += is_ours
    try:
        yield str(ray.get_runtime_context().gcs_address)
    finally:
        with _lock:
            _users -= is_ours
            if is_ours and not _users:
                ray.shutdown()


def _is_same_head(address: str, head: str) -> bool:
    """Ray takes a loopback address to mean this machine's own."""
    return address.startswith("127.") and address.rpartition(":")[2] == head.rpartition(":")[2]


def _reach(address: str) -> str:
    """As ip:port. Ray itself would keep trying a wrong address for minutes."""
    parts = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if not parts or int(parts["port"]) >= 2**16:
        raise Refused(
            f"A Ray address is HOST:PORT, as `ray start` prints it, or 'auto'; not {address!r}. "
            "The client runs on one of the nodes: from outside, use `ray job submit`."
        )
    try:
        target = socket.gethostbyname(parts["host"]), int(parts["port"])
        socket.create_connection(target, _ANSWER_TIMEOUT_S).close()
        resolved = "{}:{}".format(*target)
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            with channels.connect(resolved) as channel:
                grpc.channel_ready_future(channel).result(_ANSWER_TIMEOUT_S)
    except (OSError, grpc.FutureTimeoutError) as error:
        raise _unreachable(address, str(error) or "what listens there is not Ray") from None
    return resolved


def _init(address: str) -> None:
    import ray

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        ray.shutdown()
        if "Version mismatch" in str(error):
            cure = "Use the same Python and Ray on the client and on all nodes."
            raise Refused(f"{str(error).strip()}\n{cure}") from None
        raise _unreachable(address, str(error).strip().rstrip(".")) from None


def _unreachable(address: str, why: str) -> ClusterUnreachable:
    return ClusterUnreachable(
        f"Cannot join the Ray cluster at {address}: {why}. Check the address with `ray status`, "
        "and run the client on one of the cluster's nodes."
    )
