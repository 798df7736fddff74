"""Start a cluster's first process, and hear from each of its nodes that it is up.

The other end of this is `keeper`. Neither end needs gRPC.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.launch import cleanup
from minicluster.launch.layout import Run, StateDir, locked, tail
from minicluster.launch.settings import Settings
from minicluster.launch.state import ClusterAddress, read_address

_START_TIMEOUT_S = 120
FORKING_ENVIRONMENT = {
    # Importing NumPy and Arrow must start no thread in a process that will fork.
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    # Arrow's own allocator adds 50 to 100 MB to a container, all of it slow to touch at first.
    "ARROW_DEFAULT_MEMORY_POOL": os.environ.get("ARROW_DEFAULT_MEMORY_POOL", "system"),
    # Otherwise gRPC logs, and can hang, whenever a task forks.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}


class StartedCluster:
    """A cluster, as the process that started it holds it. Every node is schedulable."""

    address: ClusterAddress

    def __init__(
        self, settings: Settings, *, detach: bool, meanwhile: Callable[[], object] = lambda: None
    ) -> None:
        """Unless detached, the cluster ends with this process at the latest."""
        self._conf = settings.conf
        self._starter_pid = os.getpid()
        self._held = contextlib.ExitStack()
        link, keepers_link = socket.socketpair()
        with link:
            with keepers_link, new_run(settings.name) as (self._run, lock):
                inherited = {"lock": lock, "link": keepers_link.fileno()}
                if not detach:
                    inherited["owner"] = self._sign_of_life()
                self._keeper = _spawn_keeper(self._run, inherited)
            try:
                link.settimeout(_START_TIMEOUT_S)
                with contextlib.suppress(ConnectionError):  # Its log will say why.
                    link.sendall(_orders(self._run, settings, inherited))
                meanwhile()
                self._await_nodes(link, settings.nodes)
                if detach:
                    link.sendall(b"\n")  # Until now it would have stopped with us.
                    self._keeper.wait()
            except BaseException:
                link.close()
                self.stop()
                raise

    def _sign_of_life(self) -> int:
        """A descriptor that becomes readable when this process ends."""
        try:
            descriptor = os.pidfd_open(os.getpid())
        except (AttributeError, OSError):
            # Second best, since a fork of ours would hold the pipe open.
            descriptor, held_open = os.pipe()
            self._held.callback(os.close, held_open)
        self._held.callback(os.close, descriptor)
        return descriptor

    def _await_nodes(self, link: socket.socket, count: int) -> None:
        with link.makefile() as lines, contextlib.suppress(TimeoutError, ConnectionError):
            nodes_up = len(list(itertools.islice(lines, count)))
            if nodes_up == count and (address := read_address(self._run)):
                self.address = address
                return
        raise self._failure("did not come up")

    def _failure(self, what: str) -> ClusterUnreachable:
        log = self._run.log
        return ClusterUnreachable(f"The cluster {what}. The end of {log}:\n{tail(log)}")

    def wait(self) -> None:
        """Returns when a cluster that is not detached has been stopped from elsewhere."""
        if self._keeper.wait():
            raise self._failure("died")

    def stop(self) -> None:
        """Returns when its processes and scratch data are gone."""
        if os.getpid() != self._starter_pid:
            return  # A fork of the owner, unwinding the owner's `with`.
        self._keeper.terminate()
        self._keeper.wait()
        self._held.close()
        with contextlib.suppress(FileNotFoundError), locked(self._run.path):
            cleanup.clear_run(self._run, self._conf)


@contextlib.contextmanager
def new_run(name: str) -> Iterator[tuple[Run, int]]:
    """A folder for the cluster, and the descriptor that holds its lock."""
    state = StateDir()
    with contextlib.ExitStack() as stack:
        try:
            state.create()
            with locked(state.runs):
                if name and any(run.is_named(name) and run.is_alive() for run in state.all_runs()):
                    raise Refused(
                        f"A cluster named {name!r} is already running. Use it, stop it with "
                        f"`minicluster stop --name {name}`, or choose another name."
                    )
                stamp = time.time_ns() // 10**6
                while (run := Run(state, f"{stamp:013}")).log.exists() or run.path.exists():
                    stamp += 1
                run.path.mkdir(0o700)
                lock = stack.enter_context(locked(run.path))
                run.name_file.write_bytes(name.encode())
                run.log.touch(0o600)
        except OSError as error:
            raise Refused(
                f"Cannot write to the state directory {state.path}: {error}. "
                "Set MINICLUSTER_HOME to a folder of yours that has room."
            ) from None
        yield run, lock


def _spawn_keeper(run: Run, inherited: dict[str, int]) -> subprocess.Popen[bytes]:
    with run.log.open("ab") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "minicluster.launch.keeper", str(inherited["link"])],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=os.environ | FORKING_ENVIRONMENT | {"PYTHONPATH": _python_path()},
            pass_fds=list(inherited.values()),
            start_new_session=True,
        )


def _orders(run: Run, settings: Settings, inherited: dict[str, int]) -> bytes:
    orders = {
        "home": str(run.state.path),
        "stamp": run.stamp,
        "settings": settings._asdict() | {"conf": dict(settings.conf)},
        **inherited,
    }
    return json.dumps(orders).encode() + b"\n"


def _python_path() -> str:
    """$PYTHONPATH without the starter's own folders: a job's code must arrive by shipping."""
    given = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    if not given:
        return ""
    own = {*_real_paths("."), *map(os.path.dirname, _real_paths(sys.argv[0]))}
    own.discard(str(Path(__file__).resolve().parents[2]))  # Unless minicluster itself is there.
    return os.pathsep.join(folder for folder in _real_paths(*given) if folder not in own)


def _real_paths(*paths: str) -> Iterator[str]:
    """Without the relative ones, if the current folder has been deleted."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            yield os.path.realpath(path)
