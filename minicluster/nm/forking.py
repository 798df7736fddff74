"""The node manager's end of its fork servers."""

from __future__ import annotations

import asyncio
import pickle
import socket
from collections.abc import Callable, Iterable

from minicluster.launch import fork_server
from minicluster.launch.container import Launch
from minicluster.launch.fork_server import HEADER, Exited, Kill, NotStarted, Started, frame


class ForkServerLink(asyncio.Protocol):
    def __init__(self, on_loss: Callable[[], object]) -> None:
        self._on_loss = on_loss
        self._received = bytearray()
        self._running: dict[
            str, tuple[Callable[[int], None], asyncio.Future[Exited | NotStarted]]
        ] = {}
        self._retired = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        if self._running or not self._retired:
            self._on_loss()

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= HEADER.size:
            end = HEADER.size + HEADER.unpack_from(received)[0]
            if len(received) < end:
                break
            report = pickle.loads(received[HEADER.size : end])
            del received[:end]
            if isinstance(report, Started):
                self._running[report.container][0](report.pid)
            else:
                self._running.pop(report.container)[1].set_result(report)
        self._close_if_done()

    def launch(
        self, launch: Launch, on_start: Callable[[int], None]
    ) -> asyncio.Future[Exited | NotStarted]:
        """`on_start` is given the container's pid."""
        ended = asyncio.get_running_loop().create_future()
        self._running[launch.context.id] = (on_start, ended)
        self._transport.write(frame(launch))
        return ended

    def kill(self, container: str) -> None:
        if container in self._running:
            self._transport.write(frame(Kill(container)))

    def retire(self) -> None:
        """Let the fork server end with its last container."""
        self._retired = True
        self._close_if_done()

    def _close_if_done(self) -> None:
        if self._retired and not self._running:
            self._transport.close()


class ForkServers:
    """Keeps one current fork server, and replaces it when a container needs more modules."""

    def __init__(self, supervisor: socket.socket, on_loss: Callable[[], object]) -> None:
        self._supervisor = supervisor
        self._on_loss = on_loss
        self._modules: set[str] = set()
        self._current: ForkServerLink | None = None
        self._replacing = asyncio.Lock()

    async def having(self, modules: Iterable[str]) -> ForkServerLink:
        """Launch on it before the next `await`: after that it may have been retired."""
        async with self._replacing:
            missing = [module for module in modules if module not in self._modules]
            if missing or self._current is None:
                link = await asyncio.to_thread(fork_server.order, self._supervisor, missing)
                _, replacement = await asyncio.get_running_loop().create_unix_connection(
                    lambda: ForkServerLink(self._on_loss), sock=link
                )
                if self._current:
                    self._current.retire()
                self._current = replacement
                self._modules.update(missing)
            return self._current
