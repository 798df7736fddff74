"""Services of the whole cluster, such as the name node and the web UI.

The supervisor listens for each from the start, so its URL is known and never changes. Its process
is forked at the first connection, and again at the first one after that process has ended. So a
service that nobody uses costs nothing, and a busy one delays no other.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import selectors
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from minicluster.api.config import Config, Key, cluster
from minicluster.api.loading import load
from minicluster.launch import processes
from minicluster.launch.layout import Run
from minicluster.launch.settings import CLUSTER_SERVICES, Settings
from minicluster.launch.state import ClusterAddress

log = logging.getLogger(__name__)

_PORTS = {"dfs": cluster.WEBHDFS_PORT, "web": cluster.WEB_PORT}


def listen(port: Key[int], conf: Config) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", conf[port]), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise SystemExit(
            f"Cannot listen on port {conf[port]}: {os.strerror(error.errno or 0)}. "
            f"Set {port.name} to another, or to 0 for any free one."
        ) from None


class ClusterServiceContext(NamedTuple):
    """The argument of a service: a coroutine function that runs until its process is killed."""

    address: ClusterAddress
    settings: Settings
    run: Run
    listener: socket.socket  # Bound, listening and not blocking.


class ClusterServices:
    """Never blocks: it registers callbacks with the selector, whose owner calls them."""

    def __init__(self, selector: selectors.BaseSelector, conf: Config) -> None:
        self._selector = selector
        self._listeners = {name: listen(_PORTS[name], conf) for name in CLUSTER_SERVICES}
        self.urls = {
            name: "http://{}:{}".format(*listener.getsockname())
            for name, listener in self._listeners.items()
        }
        self.pids: dict[str, int] = {}  # Of those that are running.

    def offer(self, address: ClusterAddress, settings: Settings, run: Run) -> None:
        self._context = partial(ClusterServiceContext, address, settings, run)
        for name, listener in self._listeners.items():
            listener.setblocking(False)
            self._await_connection(name)

    def note_ends(self, ended: Mapping[int, int]) -> None:
        """`ended` has the exit codes of the supervisor's children, by pid."""
        for name, pid in list(self.pids.items()):
            if pid in ended:
                log.warning("The %s service %s.", name, processes.describe_exit(ended[pid]))
                del self.pids[name]
                if ended[pid] >= 0:  # Those who wait would start it, and see it fail, for ever.
                    with contextlib.suppress(OSError):
                        while True:
                            self._listeners[name].accept()[0].close()
                self._await_connection(name)

    def _await_connection(self, name: str) -> None:
        start = partial(self._start, name)
        self._selector.register(self._listeners[name], selectors.EVENT_READ, start)

    def _start(self, name: str) -> None:
        listener = self._listeners[name]
        self._selector.unregister(listener)

        async def main() -> None:
            serve: Callable[[ClusterServiceContext], Awaitable[None]] = load(CLUSTER_SERVICES[name])
            await serve(self._context(listener))

        self.pids[name] = processes.fork(
            f"mc-{name}", lambda: asyncio.run(main()), keep=[listener.fileno()]
        )
