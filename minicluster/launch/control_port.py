"""The supervisor's port: one line of JSON in, one out. `control.command` is its client.

It is not gRPC, because a process that has used gRPC cannot fork.
"""

from __future__ import annotations

import contextlib
import json
import selectors
import socket
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from minicluster.rpc import tokens

_MAX_REQUEST_BYTES = 64 * 1024
_MAX_CONNECTIONS = 64


class ControlPort:
    """Never blocks: it registers callbacks with the selector, whose owner calls them."""

    def __init__(
        self,
        selector: selectors.BaseSelector,
        token: str,
        commands: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._selector = selector
        self._token = token
        self._commands = commands
        self._requests: dict[socket.socket, bytes] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.address = "{}:{}".format(*self._listener.getsockname())
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if len(self._requests) == _MAX_CONNECTIONS:
            self._close(next(iter(self._requests)))  # The one that has stalled longest.
        connection.setblocking(False)
        self._requests[connection] = b""
        self._selector.register(connection, selectors.EVENT_READ, partial(self._read, connection))

    def _read(self, connection: socket.socket) -> None:
        if connection not in self._requests:
            return
        with contextlib.suppress(OSError):
            received = connection.recv(_MAX_REQUEST_BYTES)
            request = self._requests[connection] = self._requests[connection] + received
            if request.endswith(b"\n"):
                connection.sendall(json.dumps(self._answer(request)).encode() + b"\n")
            elif received and len(request) < _MAX_REQUEST_BYTES:
                return
        self._close(connection)

    def _answer(self, line: bytes) -> dict[str, Any]:
        try:
            request = json.loads(line)
            if not tokens.same(self._token, str(request["token"])):
                return {"error": "This is not the cluster's token."}
            command = partial(self._commands[request["command"]], **request["arguments"])
            return {"result": command()}
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            return {"error": f"The supervisor does not understand the request: {error!r}"}

    def _close(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._requests[connection]
        connection.close()
