"""The master's gRPC server: the client's session and the containers' umbilicals."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc

from am.shell.master import Master
from am.shell.plugins import Loop
from minicluster.api.hosting import ContainerContext
from minicluster.rpc import channels, forks, session_pb2_grpc, tokens, umbilical_pb2_grpc

# A stream holds a thread, and threads are made only as needed.
_MAX_STREAMS = 10_000
_LAST_WORDS_TIMEOUT_S = 2.0
_HANG_UP_TIMEOUT_S = 0.5


class MasterServer:
    """It listens at once, so that its address is known before there is a master to serve."""

    def __init__(self, host: ContainerContext, loop: Loop) -> None:
        self._host = host
        self._loop = loop
        self._master: Future[Master] = Future()
        self._session_closed = threading.Event()
        self._session_closed.set()
        self._threads = ThreadPoolExecutor(_MAX_STREAMS, "minicluster-stream")
        with forks.starting_grpc():
            self._server = grpc.server(self._threads, options=channels.SERVER_OPTIONS)
        session_pb2_grpc.add_SessionServicer_to_server(self, self._server)
        umbilical_pb2_grpc.add_UmbilicalServicer_to_server(self, self._server)
        self.address = channels.listen(self._server, f"{host.ip}:0", host.tls)
        self._server.start()

    def serve(self, master: Master) -> None:
        self._master.set_result(master)

    def wait_until_client_has_heard(self) -> None:
        self._session_closed.wait(_LAST_WORDS_TIMEOUT_S)

    def stop(self) -> None:
        # With no grace, gRPC may log an error in a local client that has yet to hang up.
        self._server.stop(grace=_HANG_UP_TIMEOUT_S).wait()
        self._threads.shutdown()

    def Attach(self, requests: Iterator[Any], context: Any) -> Iterator[Any]:
        self._authenticate(context, tokens.CLIENT)
        session = self._master.result().session
        closed = self._session_closed = threading.Event()
        context.add_callback(closed.set)
        return self._converse(requests, context, session.attach, session.on_request, session.detach)

    def Connect(self, requests: Iterator[Any], context: Any) -> Iterator[Any]:
        container = self._authenticate(context, tokens.container_subject(self._host.epoch, ""))
        master = self._master.result()
        return self._converse(
            requests,
            context,
            partial(master.container_connected, container),
            partial(master.application.on_container, container),
            lambda _: master.container_disconnected(container),
        )

    def _authenticate(self, context: Any, subject_prefix: str) -> str:
        """The rest of the token's subject."""
        token = channels.token_of(context.invocation_metadata())
        subject = tokens.claimed_subject(token)
        if not (
            tokens.is_valid(self._host.app_secret, token) and subject.startswith(subject_prefix)
        ):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "This call needs its own token.")
        return subject.removeprefix(subject_prefix)

    def _converse(
        self,
        requests: Iterator[Any],
        context: Any,
        opened: Callable[[Any], None],
        heard: Callable[[Any], None],
        closed: Callable[[Any], None],
    ) -> Iterator[Any]:
        replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        send = replies.put

        def listen() -> None:
            with contextlib.suppress(grpc.RpcError):
                for request in requests:
                    self._loop.post(heard, request)
            self._loop.post(closed, send)
            send(None)

        self._loop.post(opened, send)
        threading.Thread(target=listen, name="minicluster-listen", daemon=True).start()
        return iter(replies.get, None)
