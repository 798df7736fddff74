"""Host an auxiliary service: listen from the start, but import and run it only when wanted."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable

from minicluster.api.hosting import AuxiliaryService, ServiceContext
from minicluster.api.loading import load


class HostedService:
    def __init__(
        self, target: str, context: Callable[[socket.socket], ServiceContext], ip: str = "127.0.0.1"
    ) -> None:
        listener = socket.create_server((ip, 0), backlog=socket.SOMAXCONN)
        listener.setblocking(False)
        self._target = target
        self._context = context(listener)
        scheme = "https" if self._context.tls else "http"
        self.url = f"{scheme}://{ip}:{listener.getsockname()[1]}"
        self._wanted = asyncio.Event()

    def want(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(self._context.listener, self.want)
        await self._wanted.wait()
        loop.remove_reader(self._context.listener)
        serve: AuxiliaryService = await asyncio.to_thread(load, self._target)
        await serve(self._context)
