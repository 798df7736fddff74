"""Local mode: the master and its containers are threads of the client, on one pretended node."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import queue
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Protocol

from am.backends.base import session_conf
from am.shell.loop import ThreadLoop
from am.shell.master import Master
from minicluster.api.config import master
from minicluster.api.hosting import ContainerContext
from minicluster.api.loading import load
from minicluster.journal.file import JournalWriter
from minicluster.rpc import resource_manager_pb2 as yarn
from minicluster.rpc.session_pb2 import FromClient, ToClient
from minicluster.rpc.umbilical_pb2 import ToContainer

_INLINE_CONTAINER = "task_runtime.inline:InlineContainer"
_UNLIMITED = 2**30


class _Container(Protocol):
    def deliver(self, message: ToContainer | None) -> None: ...

    def stop(self) -> None: ...


class LocalMaster:
    """A master on a thread, and its backend. The client finds it by name."""

    def __init__(self, host: ContainerContext, *, network: bool) -> None:
        self._host = host
        self._slots = session_conf(host)[master.LOCAL_SLOTS]
        self._asks: dict[int, yarn.Ask] = {}
        self._allocated: dict[str, yarn.Resources] = {}
        self._containers: dict[str, _Container] = {}
        self._numbers = itertools.count(1)
        self._blocked = False
        self._loop = ThreadLoop()
        self._journal = JournalWriter(host.history_dir, host.epoch)
        capacity = yarn.Resources(memory_mb=_UNLIMITED, vcores=self._slots)
        node = yarn.NodeReport(id=host.node, state=yarn.NodeReport.RUNNING, capacity=capacity)
        self._master = Master(
            host, self, self._journal, self._loop, self._loop.now(), yarn.ToMaster(nodes=[node])
        )
        self._server = None
        self.address = ""
        if network:
            from am.backends.server import MasterServer

            self._server = MasterServer(host, self._loop)
            self._server.serve(self._master)
            self.address = self._server.address
        self._thread = threading.Thread(target=self._run, name="minicluster-master", daemon=True)
        self._thread.start()

    # For the client.

    def attach(self) -> DirectLink:
        return DirectLink(self._master, self._loop)

    def wait(self) -> yarn.Finish:
        self._thread.join()
        return self._master.outcome or yarn.Finish(state=yarn.ApplicationReport.FAILED)

    def kill(self) -> None:
        self._loop.post(self._master.abandon, "The application was killed.")

    def _run(self) -> None:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._journal.close)
            if self._server:
                cleanup.callback(self._server.stop)
                cleanup.callback(self._server.wait_until_client_has_heard)
            self._loop.run(self._master)
            for container in self._containers.values():
                cleanup.callback(container.stop)

    # For the master.

    def request(self, message: yarn.FromMaster) -> None:
        self._asks.update({ask.id: ask for ask in message.asks})
        for ask in message.cancelled_asks:
            self._asks.pop(ask, None)
        for launch in message.launches:
            self._launch(launch)
        for id in message.releases:
            container = self._containers.pop(id, None)
            stopped = partial(self._exited, id, yarn.ContainerExit.STOPPED)
            self._loop.run_aside(container.stop if container else lambda: None, stopped, stopped)
        self._allocate(yarn.ToMaster())

    def _allocate(self, news: yarn.ToMaster) -> None:
        for ask in sorted(self._asks.values(), key=lambda ask: ask.priority):
            if len(self._allocated) < self._slots:
                id = f"container_{self._host.app_id}_{next(self._numbers):06}"
                self._allocated[id] = self._asks.pop(ask.id).resources
                news.allocations.add(
                    ask=ask.id, container=id, node=self._host.node, resources=ask.resources
                )
        if self._blocked != bool(self._asks):
            self._blocked = news.headroom.blocked = bool(self._asks)
        if news.ListFields():
            self._loop.post(self._master.application.on_resources, news)

    def _launch(self, launch: yarn.Launch) -> None:
        id, size = launch.container, self._allocated[launch.container]
        context = dataclasses.replace(
            self._host,
            id=id,
            memory_mb=size.memory_mb,
            vcores=size.vcores,
            work_dir=os.path.join(self._host.work_dir, id),
            payload=b"",
        )
        report = partial(self._loop.post, self._master.application.on_container, id)
        crashed = partial(self._loop.post, self._crashed, id)
        container = load(_INLINE_CONTAINER)(context, launch.spec, self._slots == 1, report, crashed)
        self._containers[id] = container
        self._master.container_connected(id, container.deliver)

    def _crashed(self, id: str, why: str) -> None:
        if self._containers.pop(id, None):
            self._exited(id, yarn.ContainerExit.EXITED, why)

    def _exited(self, id: str, reason: yarn.ContainerExit.Reason, why: object) -> None:
        if self._allocated.pop(id, None):
            self._master.container_disconnected(id)
            exit = yarn.ContainerExit(container=id, reason=reason, diagnostics=str(why or ""))
            self._allocate(yarn.ToMaster(exits=[exit]))

    def install_code(self, archives: Sequence[str]) -> None:
        """The client's own modules are at hand."""

    def discard_dag(self, dag: int, nodes: Collection[str]) -> None:
        folder = os.path.join(self._host.local_dir, f"dag-{dag}")
        threading.Thread(target=shutil.rmtree, args=(folder, True), daemon=True).start()


class DirectLink:
    """The client's link to a master in its own process, without gRPC."""

    def __init__(self, master: Master, loop: ThreadLoop) -> None:
        self._session = master.session
        self._loop = loop
        self._replies: queue.SimpleQueue[ToClient | None] = queue.SimpleQueue()
        self._send: Callable[[ToClient | None], None] = self._replies.put
        loop.post(self._session.attach, self._send)

    def send(self, message: FromClient) -> None:
        self._loop.post(self._session.on_request, message)

    def __iter__(self) -> Iterator[ToClient]:
        return iter(self._replies.get, None)

    def interrupt(self) -> None:
        self._send(None)

    def close(self) -> None:
        self._loop.post(self._session.detach, self._send)
