"""One kept-alive connection to a shuffle handler, on which waiting can be interrupted."""

from __future__ import annotations

import io
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from http.client import HTTPException, HTTPResponse
from typing import Any, cast
from urllib.parse import urlsplit

from minicluster.api.config import shuffle
from minicluster.api.ports import TaskInfo
from minicluster.rpc import shuffle_admin
from shuffle_handler import blocks
from shuffle_handler.blocks import HEADER_BYTES
from shuffle_handler.files import allocate
from shuffle_handler.protocol import ENTRY, FAILED, Found, Request

# What a node that is dead, stalled or confused raises.
UNREACHABLE = (OSError, HTTPException)
_CLOSED = (ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError)
_TICK_SECONDS = 0.05
_BUFFER_BYTES = 32 * 1024
_SKIP_BYTES = 1 << 20
# Cutting up a reply of this size costs less than reading each output by itself.
_AT_ONCE_BYTES = 256 * 1024
_MAX_IDLE_CONNECTIONS = 64


class Exchange:
    """One request and its reply. Sending comes apart, so that many nodes can work at once.

    `tick` is called every so often while a reply is awaited or read, and may raise.
    """

    def __init__(
        self, task: TaskInfo, node: str, url: str, request: Request, tick: Callable[[], None]
    ) -> None:
        self._task = task
        self._url = url
        self._tick = tick
        self._route = task.container.network.route(task.conf, node, task.container.node)
        self._outputs = len(request.outputs)
        body = request.to_json()
        self._message = (
            f"POST {shuffle_admin.dag_path(task.container.app_id, task.dag)} HTTP/1.1\r\n"
            f"Host: {urlsplit(url).netloc}\r\n"
            f"Authorization: {shuffle_admin.authorization(task.container.app_secret)}\r\n"
            f"From: {task.container.node}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        ).encode() + body
        self._idle: dict[str, socket.socket] = task.registry.get_or_create(
            (__name__, "idle"), _IdleConnections, "application"
        )
        self._socket = self._idle.pop(url, None)
        self._reused = self._socket is not None
        self._response: HTTPResponse | None = None
        self._remaining = 0  # Bytes of the reply.
        self.block_bytes = 0  # Of the outputs that have begun to arrive.

    def send(self) -> None:
        try:
            self._send()
        except _CLOSED:
            if not self._reused:
                raise
            self._send_afresh()

    def receive(self, holds: Callable[[int], bool]) -> Iterator[Found]:
        """Each output, with its bytes if `holds(length)`. Else `frames` has them until the next."""
        entries = self._receive_entries()
        if self._remaining <= _AT_ONCE_BYTES and holds(self._remaining):
            self.block_bytes = sum([length for _, offset, length in entries if offset != FAILED])
            body, at = bytes(self._take(self._remaining)), 0
            for salt, offset, length in entries:
                yield salt, offset, length, body[at : (at := at + length)]
            return
        for salt, offset, length in entries:
            self.block_bytes += 0 if offset == FAILED else length
            end = self._remaining - length
            is_read = offset == FAILED or holds(length)
            yield salt, offset, length, self._take(length) if is_read else None
            while self._remaining > end:
                self._take(min(self._remaining - end, _SKIP_BYTES))

    def _receive_entries(self) -> list[tuple[int, int, int]]:
        try:
            response = self._begin()
        except _CLOSED:
            if not self._reused:
                raise
            self._send_afresh()
            response = self._begin()
        if response.status != 200:
            reason = response.read(500).decode(errors="replace")
            raise HTTPException(f"it said {response.status}: {reason}")
        self._remaining = response.length or 0
        entries = list(ENTRY.iter_unpack(self._take(ENTRY.size * self._outputs)))
        if sum(length for _, _, length in entries) != self._remaining:
            raise HTTPException("its reply is not that of a shuffle handler")
        return entries

    def _take(self, length: int) -> memoryview:
        view = allocate(length)
        self._fill(view)
        return view

    def frames(self, length: int) -> Iterator[memoryview]:
        """Each block of the next `length` bytes, not yet verified. It lasts until the next."""
        header = bytearray(HEADER_BYTES)
        scratch = memoryview(header)
        while length:
            self._fill(memoryview(header))
            size = blocks.size_of(header, length)
            if size > len(scratch):
                scratch = allocate(size + size // 4)
            scratch[:HEADER_BYTES] = header
            self._fill(scratch[HEADER_BYTES:size])
            yield scratch[:size]
            length -= size

    def close(self) -> None:
        """The connection is kept for a later exchange only if this one ran to its end."""
        response, self._response = self._response, None
        connection, self._socket = self._socket, None
        if connection is None:
            return
        is_clean = response is not None and response.length == 0 and not response.will_close
        has_room = len(self._idle) < _MAX_IDLE_CONNECTIONS
        if (
            not (is_clean and has_room)
            or self._idle.setdefault(self._url, connection) != connection
        ):
            connection.close()

    def _send(self) -> None:
        timeout = self._task.conf[shuffle.CONNECT_TIMEOUT_MS] / 1000
        if self._socket is None:
            self._socket = shuffle_admin.connect(self._url, self._task.container.tls, timeout)
        self._socket.settimeout(timeout)
        self._socket.sendall(self._message)

    def _send_afresh(self) -> None:
        """The handler may close a connection that lies idle. That is no failure."""
        self.close()
        self._reused = False
        self._send()

    def _begin(self) -> HTTPResponse:
        assert self._socket is not None
        patience = self._task.conf[shuffle.READ_TIMEOUT_MS] / 1000
        reader = _TickingReader(self._socket, patience, self._tick)
        response = HTTPResponse(cast("socket.socket", reader), method="POST")
        response.begin()
        self._response = response
        return response

    def _fill(self, view: memoryview) -> None:
        assert self._response is not None
        if view and self._response.readinto(view) < len(view):
            raise ConnectionResetError("the connection closed in the middle of a reply")
        self._remaining -= len(view)
        if self._route:
            self._route.carry(len(view), self._tick)


class _IdleConnections(dict[str, socket.socket]):
    def __del__(self) -> None:
        for connection in self.values():
            connection.close()


class _TickingReader(io.RawIOBase):
    """Stands in for the socket of an HTTPResponse, whose own reader cannot outlive a timeout."""

    def __init__(self, connection: socket.socket, patience: float, tick: Callable[[], None]):
        self._socket = connection
        self._patience = patience
        self._tick = tick
        self._next_tick = time.monotonic() + _TICK_SECONDS
        connection.settimeout(_TICK_SECONDS)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, _BUFFER_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Silence is counted in ticks, so that time in which we were suspended is not held
        # against the node.
        for _ in range(int(self._patience / _TICK_SECONDS) + 1):
            if (now := time.monotonic()) >= self._next_tick:
                self._next_tick = now + _TICK_SECONDS
                self._tick()
            try:
                return self._socket.recv_into(buffer)
            except TimeoutError:
                continue
        raise TimeoutError(f"it sent nothing for {self._patience:g} s")
