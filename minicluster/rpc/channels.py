"""gRPC channels and servers, with the options that a cluster needs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import grpc
import grpc._common

from minicluster.rpc import forks, tls

MAX_MESSAGE_BYTES = 64 * 2**20

_BOTH_ENDS = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_channelz", 0),
    # Sizing the window by measurement answers messages with pings, and wakes both ends for each.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 * 2**20),
]
CHANNEL_OPTIONS = [
    *_BOTH_ENDS,
    # gRPC would send even loopback traffic to $http_proxy.
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new channel inherits an old one's backoff, of up to seconds.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
    ("grpc.enable_retries", 0),
    # Whoever reads a stream of replies waits for them itself, with no thread in between.
    ("SingleThreadedUnaryStream", 1),
]
SERVER_OPTIONS = [
    *_BOTH_ENDS,
    # Otherwise two clusters can bind one port and get each other's calls.
    ("grpc.so_reuseport", 0),
]


def connect(address: str, identity: str = "", api: Any = grpc) -> grpc.Channel:
    """`address` is "ip:port", `identity` the cluster's for TLS, and `api` grpc or grpc.aio."""
    _poll_rarely()
    target = f"ipv4:{address}"  # The scheme spares a DNS lookup.
    with forks.starting_grpc():
        if identity:
            credentials = grpc.ssl_channel_credentials(tls.certificate(identity).encode())
            name = ("grpc.ssl_target_name_override", tls.SERVER_NAME)
            channel = api.secure_channel(target, credentials, options=[*CHANNEL_OPTIONS, name])
        else:
            channel = api.insecure_channel(target, options=CHANNEL_OPTIONS)
    forks.open_channels.add(channel)
    return channel


def close(channel: grpc.Channel) -> None:
    channel.close()
    forks.open_channels.discard(channel)


def _poll_rarely() -> None:
    """Each of gRPC's readers would wake ten times a second, though a signal wakes it anyway.

    There is no public setting. If gRPC drops this one, nothing breaks.
    """
    grpc._common.MAXIMUM_WAIT_TIMEOUT = 2


def listen(server: Any, address: str, identity: str) -> str:
    """Returns `address` with the port that was chosen, if it was 0."""
    if identity:
        pair = tls.private_key(identity).encode(), tls.certificate(identity).encode()
        port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port(address)
    return f"{address.rpartition(':')[0]}:{port}"


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    """The metadata that a call carries its token in."""
    return (("authorization", f"Bearer {token}"),)


def token_of(metadata: Iterable[tuple[str, Any]] | None) -> str:
    return str(dict(metadata or ()).get("authorization", "")).removeprefix("Bearer ")
