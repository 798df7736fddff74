"""The supervisor's port: one line of JSON in, one out. `rpc.supervisor` is its client.

It is not gRPC, because a process that has used gRPC cannot fork.
"""

from __future__ import annotations

import contextlib
import json
import selectors
import socket
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

from minicluster.api.errors import Refused
from minicluster.rpc import supervisor, tokens

_MAX_REQUEST_BYTES = 64 * 1024
_MAX_CONNECTIONS = 64


class ControlPort:
    """Never blocks: it registers callbacks with the selector, whose owner calls them.

    A command that takes time returns a Future.
    """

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
                self._forget(connection)
                self._carry_out(request).add_done_callback(partial(_answer, connection))
                return
            if received and len(request) < _MAX_REQUEST_BYTES:
                return
        self._close(connection)

    def _carry_out(self, line: bytes) -> Future[Any]:
        outcome: Future[Any] = Future()
        try:
            request = json.loads(line)
            name, arguments = request["command"], request["arguments"]
            if not tokens.same(self._token_for(name, arguments), str(request["token"])):
                raise Refused("This is not the cluster's token.")
            result = self._commands[name](**arguments)
            if isinstance(result, Future):
                return result
            outcome.set_result(result)
        except Refused as refusal:
            outcome.set_exception(refusal)
        except OSError as error:
            outcome.set_exception(Refused(f"The supervisor could not do as asked: {error}"))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            why = f"The supervisor does not understand the request: {error!r}"
            outcome.set_exception(Refused(why))
        return outcome

    def _token_for(self, command: str, arguments: Mapping[str, Any]) -> str:
        if command != supervisor.INJECT:
            return self._token
        app_id = str(arguments["app"])
        return supervisor.injection_token(app_id, tokens.application_secret(self._token, app_id))

    def _forget(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._requests[connection]

    def _close(self, connection: socket.socket) -> None:
        self._forget(connection)
        connection.close()


def _answer(connection: socket.socket, outcome: Future[Any]) -> None:
    error = outcome.exception()
    answer = {"error": str(error)} if error else {"result": outcome.result()}
    with connection, contextlib.suppress(OSError):
        connection.sendall(json.dumps(answer).encode() + b"\n")
