"""The HTTP server of the name node and of data nodes: a thread for each connection.

Their work is blocking calls to disks, SQLite and each other, so an event loop would only hand it
to threads anyway.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, cast
from urllib.parse import parse_qsl

from minicluster.api.errors import MiniClusterError
from minicluster.dfs.chunks import Damaged
from minicluster.dfs.requests import encode_error

log = logging.getLogger(__name__)

_PIECE_BYTES = 2**18
_MAX_JSON_BYTES = 64 * 2**20
_MAX_LINE_BYTES = 1024
_ACCEPT_RETRY_S = 0.1


class Hangup(Exception):
    """The connection is to be closed without a reply."""


class Exchange(BaseHTTPRequestHandler):
    """The current request of one connection."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60.0  # Seconds of silence that cost a stranger the connection, and so its thread.

    route: str  # Still percent-encoded.
    query: dict[str, str]
    body: Iterator[memoryview]  # Each piece lasts until the next.
    replied: bool

    def _handle(self) -> None:
        self.route, _, query = self.path.partition("?")
        pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        self.query = {name.lower(): value for name, value in pairs}
        self.body = self._read_body()
        self.replied = False
        try:
            cast("Callable[[Exchange], None]", self.server)(self)
        except Hangup:
            raise
        except Exception as error:
            if not isinstance(error, OSError | MiniClusterError | Damaged):
                log.exception("Cannot answer %s %r", self.command, self.route)
            self.reply_json(encode_error(error), 500)

    do_GET = do_PUT = do_POST = do_DELETE = _handle

    @property
    def bearer(self) -> str:
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def trust(self) -> None:
        """The caller has shown a token. It may now pause, as a task does between two writes."""
        self.connection.settimeout(None)

    def read_json(self) -> Any:
        text = bytearray()
        for piece in self.body:
            text += piece
            if len(text) > _MAX_JSON_BYTES:
                raise Hangup
        return json.loads(text)

    def reply_json(self, value: object, status: int = 200) -> None:
        self.reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def reply(
        self,
        status: int = 200,
        body: bytes = b"",
        headers: Mapping[str, str] | None = None,
        length: int | None = None,
    ) -> None:
        """With a `length`, the caller sends what the body lacks of it."""
        if self.replied:
            raise Hangup  # Only a reply that ends early can still say that something is wrong.
        for _ in self.body:  # Or a client that is still sending would never see the reply.
            pass
        self.replied = True
        fields = {**(headers or {}), "Content-Length": len(body) if length is None else length}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        head = f"HTTP/1.1 {status} {self.responses[status][0]}\r\n{lines}\r\n"
        self.connection.sendall(head.encode("latin-1") + body)

    def begin_slow_json(self) -> None:
        """Then `keep_waiting` often, so that slow work is not taken for death."""
        self.replied = self.close_connection = True
        self.connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")

    def keep_waiting(self) -> None:
        try:
            self.connection.sendall(b" ")
        except OSError:
            raise Hangup from None

    def end_slow_json(self, value: object) -> None:
        self.connection.sendall(json.dumps(value).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line may hold the token."""

    def _read_body(self) -> Iterator[memoryview]:
        buffer = memoryview(b"")
        try:
            for size in self._chunk_sizes():
                if size < 0:
                    raise Hangup
                while size:
                    wanted = min(size, _PIECE_BYTES)
                    if len(buffer) < wanted:
                        buffer = memoryview(bytearray(wanted))
                    if self.rfile.readinto(buffer[:wanted]) < wanted:
                        raise Hangup
                    size -= wanted
                    yield buffer[:wanted]
        except (ValueError, OSError):
            raise Hangup from None

    def _chunk_sizes(self) -> Iterator[int]:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield int(self.headers.get("Content-Length", 0))
            return
        while size := int(self.rfile.readline(_MAX_LINE_BYTES).partition(b";")[0], 16):
            yield size
            self.rfile.readline(_MAX_LINE_BYTES)
        while self.rfile.readline(_MAX_LINE_BYTES).strip():
            pass


async def serve_http(listener: socket.socket, handle: Callable[[Exchange], None]) -> None:
    def converse(connection: socket.socket, peer: Any) -> None:
        with connection, contextlib.suppress(Hangup, ConnectionError, TimeoutError):
            Exchange(connection, peer, cast("Any", handle))

    while True:
        try:
            accepted = await asyncio.get_running_loop().sock_accept(listener)
        except OSError as error:
            log.warning("Cannot accept a connection: %s", error)
            await asyncio.sleep(_ACCEPT_RETRY_S)
        else:
            threading.Thread(target=converse, args=accepted, daemon=True).start()
