"""The link to a master over gRPC."""

from __future__ import annotations

import contextlib
import queue
from collections.abc import Iterator

import grpc

from minicluster.rpc import channels
from minicluster.rpc.session_pb2 import FromClient, ToClient
from minicluster.rpc.session_pb2_grpc import SessionStub


class GrpcLink:
    def __init__(self, address: str, token: str, tls: str = "") -> None:
        self._outbox: queue.SimpleQueue[FromClient | None] = queue.SimpleQueue()
        self._channel = channels.connect(address, tls)
        self._call = SessionStub(self._channel).Attach(
            iter(self._outbox.get, None), metadata=channels.bearer(token)
        )

    def send(self, message: FromClient) -> None:
        self._outbox.put(message)

    def __iter__(self) -> Iterator[ToClient]:
        # A master's death looks the same as any other error. The resource manager says which.
        with contextlib.suppress(grpc.RpcError):
            yield from self._call

    def interrupt(self) -> None:
        """End the iteration, from any thread."""
        self._call.cancel()

    def problem(self) -> str:
        """Why it ended."""
        return f"{self._call.code().name}: {self._call.details()}"

    def close(self) -> None:
        self._outbox.put(None)
        self._call.cancel()
        channels.close(self._channel)
