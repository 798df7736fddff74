"""Blocking HTTP requests to the name node and to data nodes, on connections that are kept."""

from __future__ import annotations

import atexit
import errno
import json
import os
import select
import threading
from collections.abc import Iterable
from http.client import HTTPConnection, HTTPException
from typing import Any, Self

from minicluster.api.errors import InvalidConfig
from minicluster.dfs.chunks import Bytes, Damaged
from minicluster.dfs.model import BlockMissing
from minicluster.dfs.paths import InvalidPath

_MAX_IDLE_CONNECTIONS = 32
_OWN_ERRORS = {kind.__name__: kind for kind in (BlockMissing, Damaged, InvalidConfig, InvalidPath)}

_idle: list[tuple[str, HTTPConnection]] = []  # Oldest first.
_idle_lock = threading.Lock()


class NoAnswer(ConnectionError):
    """The other end is dead, stalled or cut off. It may have carried out the request."""


class Request:
    """Sent at once, unless its body is `streamed`. Use it in a `with`."""

    def __init__(
        self,
        url: str,
        method: str,
        target: str,
        token: str,
        timeout_s: float,
        *,
        node: str = "",
        body: bytes = b"",
        streamed: bool = False,
    ) -> None:
        self._url = url
        self._streamed = streamed
        self._finished = False
        self._connection = _take_idle(url) or HTTPConnection(url.removeprefix("http://"))
        headers = {"Authorization": f"Bearer {token}", "From": node}
        if streamed:
            headers["Transfer-Encoding"] = "chunked"
        self._connection.timeout = timeout_s
        if self._connection.sock:
            self._connection.sock.settimeout(timeout_s)
        try:
            self._connection.request(method, target, body or None, headers)
        except OSError as error:
            raise self._no_answer(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def send(self, chunk: bytes) -> None:
        """`chunk` comes from `http_chunk`."""
        try:
            self._connection.send(chunk)
        except OSError as error:
            raise self._no_answer(error) from error

    def reply(self) -> bytes:
        """Raises what the other end raised."""
        if self._streamed:
            self.send(b"0\r\n\r\n")
        try:
            response = self._connection.getresponse()
            body = response.read()
            problem = None if response.status == 200 else _decode_error(json.loads(body))
        except (OSError, HTTPException, ValueError, KeyError) as error:
            raise self._no_answer(error) from error
        self._finished = not response.will_close
        if problem:
            raise problem
        return body

    def close(self) -> None:
        """Call it once."""
        if not self._finished:
            self._connection.close()
            return
        with _idle_lock:
            _idle.append((self._url, self._connection))
            if len(_idle) > _MAX_IDLE_CONNECTIONS:
                _idle.pop(0)[1].close()

    def _no_answer(self, error: Exception) -> NoAnswer:
        self._connection.close()
        return NoAnswer(f"{self._url} did not answer ({error})")


def http_chunk(pieces: Iterable[Bytes]) -> bytes:
    pieces = list(pieces)
    return b"".join([b"%x\r\n" % sum(map(len, pieces)), *pieces, b"\r\n"])


def encode_error(error: Exception) -> dict[str, Any]:
    if isinstance(error, OSError) and error.errno:
        return {"errno": error.errno, "message": error.strerror, "path": error.filename}
    return {"kind": type(error).__name__, "message": str(error)}


def _decode_error(fields: dict[str, Any]) -> Exception:
    if kind := _OWN_ERRORS.get(fields.get("kind", "")):
        return kind(fields["message"])
    return OSError(fields.get("errno", errno.EIO), fields["message"], fields.get("path"))


def _take_idle(url: str) -> HTTPConnection | None:
    with _idle_lock:
        for entry in [entry for entry in reversed(_idle) if entry[0] == url]:
            _idle.remove(entry)
            closed_by_server = select.poll()
            closed_by_server.register(entry[1].sock, select.POLLIN)
            if not closed_by_server.poll(0):
                return entry[1]
            entry[1].close()
    return None


def _close_idle() -> None:
    global _idle_lock
    _idle_lock = threading.Lock()
    while _idle:
        _idle.pop()[1].close()


os.register_at_fork(after_in_child=_close_idle)
atexit.register(_close_idle)
