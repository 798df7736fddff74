"""The backend of a real cluster: one stream to the resource manager."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Collection, Sequence

from am.backends.allocation import AllocationStream
from minicluster.api.hosting import ContainerContext
from minicluster.fs.code import JobCode
from minicluster.rpc.resource_manager_pb2 import FromMaster, NodeReport, ToMaster


class ClusterBackend:
    def __init__(self, host: ContainerContext, address: str) -> None:
        self.address = address
        self._host = host
        self._code = JobCode(host.work_dir)
        self._discards: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
        self._stream = AllocationStream(host, address)
        self.news = iter(self._stream)
        threading.Thread(target=self._delete_shuffle_files, daemon=True).start()

    def forward_news(self, deliver: Callable[[ToMaster], None]) -> None:
        """Returns when the resource manager has no more use for this master."""
        for message in self.news:
            deliver(message)

    def request(self, message: FromMaster) -> None:
        self._stream.send(message)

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
                if url := self._stream.nodes.get(node, NodeReport()).services.get("shuffle"):
                    delete_dag(url, self._host.app_id, self._host.app_secret, dag, self._host.tls)
