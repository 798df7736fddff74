"""The backend of a real cluster: one stream to the resource manager."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Collection, Iterator, Sequence

import grpc

from minicluster.api.hosting import ContainerContext
from minicluster.fs.code import JobCode
from minicluster.rpc import channels, tokens
from minicluster.rpc.resource_manager_pb2 import FromMaster, ToMaster
from minicluster.rpc.resource_manager_pb2_grpc import ResourceManagerStub


class ClusterBackend:
    def __init__(self, host: ContainerContext, address: str) -> None:
        self.address = address
        self._host = host
        self._code = JobCode(host.work_dir)
        self._shuffle_urls: dict[str, str] = {}
        self._discards: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[FromMaster] = queue.SimpleQueue()
        self._requests.put(FromMaster(register_address=address))
        token = tokens.issue(host.app_secret, tokens.master_subject(host.app_id, host.epoch))
        self._channel = channels.connect(host.resource_manager)
        self._stream = ResourceManagerStub(self._channel).Allocate(
            iter(self._requests.get, None), metadata=channels.bearer(token)
        )
        self.news = self._read_news()
        threading.Thread(target=self._delete_shuffle_files, daemon=True).start()

    def _read_news(self) -> Iterator[ToMaster]:
        for message in self._stream:
            for node in message.nodes:
                self._shuffle_urls[node.id] = node.services.get("shuffle", "")
            yield message

    def forward_news(self, deliver: Callable[[ToMaster], None]) -> None:
        """Returns when the resource manager ends the stream."""
        with contextlib.suppress(grpc.RpcError):
            for message in self.news:
                deliver(message)

    def request(self, message: FromMaster) -> None:
        self._requests.put(message)

    def install_code(self, archives: Sequence[str]) -> None:
        self._code.install(archives)

    def discard_dag(self, dag: int, nodes: Collection[str]) -> None:
        for node in nodes:
            self._discards.put((node, dag))

    def _delete_shuffle_files(self) -> None:
        while True:
            node, dag = self._discards.get()
            from minicluster.rpc.shuffle_admin import delete_dag

            # A node that does not answer drops them when the application ends, or it restarts.
            with contextlib.suppress(OSError):
                if url := self._shuffle_urls.get(node):
                    delete_dag(url, self._host.app_id, self._host.app_secret, dag)
