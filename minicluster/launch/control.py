"""Start and stop named clusters, and send commands to a supervisor."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Callable, Mapping
from typing import Any

from minicluster.api.config import Config
from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.launch import cleanup
from minicluster.launch.layout import StateDir, locked
from minicluster.launch.settings import Settings
from minicluster.launch.starter import StartedCluster
from minicluster.launch.state import ClusterAddress, read_address
from minicluster.rpc import supervisor

_ANSWER_TIMEOUT_S = 30
_STOP_TIMEOUT_S = 5


def start_cluster(
    name: str = "default",
    *,
    nodes: int = 3,
    racks: int = 1,
    vcores: int | None = None,
    memory_mb: int | None = None,
    conf: Mapping[str, Any] | None = None,
) -> ClusterAddress:
    """Start a cluster that outlives this process. Raises Refused if the name is in use."""
    settings = Settings.check(name, nodes, racks, vcores, memory_mb, conf)
    return StartedCluster(settings, detach=True).address


def run_cluster(
    name: str = "default",
    *,
    nodes: int = 3,
    racks: int = 1,
    vcores: int | None = None,
    memory_mb: int | None = None,
    conf: Mapping[str, Any] | None = None,
    on_ready: Callable[[ClusterAddress], object],
) -> None:
    """Run a cluster in the foreground, until it is stopped or this process is interrupted."""
    settings = Settings.check(name, nodes, racks, vcores, memory_mb, conf)
    cluster = StartedCluster(settings, detach=False)
    try:
        on_ready(cluster.address)
        cluster.wait()
    finally:
        cluster.stop()


def stop_cluster(name: str = "default") -> bool:
    """Returns when nothing is left of the cluster: True if it was running."""
    was_running = False
    for run in StateDir().all_runs():
        if not run.is_named(name):
            continue
        if address := read_address(run):
            was_running = True
            _ask_to_stop(address)
        elif run.is_alive():
            raise Refused(f"The cluster {name!r} is still starting or stopping. Try again.")
        # The lock comes free when the cluster's last process has ended.
        with contextlib.suppress(FileNotFoundError), locked(run.path):
            if run.path.exists():
                cleanup.clear_run(run, Config())
    return was_running


def _ask_to_stop(address: ClusterAddress) -> None:
    try:
        supervisor.call(address.control, address.token, "stop", {}, _STOP_TIMEOUT_S)
    except ClusterUnreachable as error:
        # Its port is open but silent. So it is alive, and the pid is still its own.
        if isinstance(error.__cause__, TimeoutError):
            os.kill(address.pid, signal.SIGKILL)


def command(address: ClusterAddress, name: str, **arguments: Any) -> Any:
    """Have the supervisor carry out one of its commands, and return the result."""
    return supervisor.call(address.control, address.token, name, arguments, _ANSWER_TIMEOUT_S)
