"""The master's stream to the resource manager, which outlives that process.

It remembers what is open, and says it all again to the next resource manager.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator

import grpc

from minicluster.api.hosting import ContainerContext
from minicluster.rpc import channels, tokens
from minicluster.rpc.resource_manager_pb2 import Ask, FromMaster, NodeReport, ToMaster
from minicluster.rpc.resource_manager_pb2_grpc import ResourceManagerStub

_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.RESOURCE_EXHAUSTED)


class AllocationStream:
    def __init__(self, host: ContainerContext, master_address: str) -> None:
        self._address = master_address
        self._token = tokens.issue(host.app_secret, tokens.master_subject(host.app_id, host.epoch))
        self._channel = channels.connect(host.resource_manager, host.tls)
        self._lock = threading.Lock()
        self._asks: dict[int, Ask] = {}
        self._is_released: dict[str, bool] = {}  # For each container that has not exited.
        self._finish = FromMaster()
        self.nodes: dict[str, NodeReport] = {}
        self._open(FromMaster(register_address=master_address))

    def _open(self, first: FromMaster) -> None:
        self._outbox: queue.SimpleQueue[FromMaster | None] = queue.SimpleQueue()
        self._outbox.put(first)
        self._call = ResourceManagerStub(self._channel).Allocate(
            iter(self._outbox.get, None), metadata=channels.bearer(self._token), wait_for_ready=True
        )

    def send(self, message: FromMaster) -> None:
        with self._lock:
            self._asks.update({ask.id: ask for ask in message.asks})
            for ask in message.cancelled_asks:
                self._asks.pop(ask, None)
            self._is_released.update(
                {id: True for id in message.releases if id in self._is_released}
            )
            if message.HasField("finish"):
                self._finish = FromMaster(finish=message.finish)
            self._outbox.put(message)

    def __iter__(self) -> Iterator[ToMaster]:
        """Ends when a resource manager refuses this master: its epoch is over."""
        while True:
            try:
                yield from map(self._note, self._call)
            except grpc.RpcError as error:
                if error.code() not in _REFUSALS:
                    self._reopen()
                    continue
            return

    def _reopen(self) -> None:
        with self._lock:
            self._outbox.put(None)
            first = FromMaster(register_address=self._address, asks=self._asks.values())
            first.resumption.SetInParent()
            first.resumption.containers.extend(self._is_released)
            first.releases.extend(id for id, released in self._is_released.items() if released)
            first.MergeFrom(self._finish)
            self._open(first)

    def _note(self, news: ToMaster) -> ToMaster:
        with self._lock:
            for given in news.allocations:
                self._asks.pop(given.ask, None)
                self._is_released[given.container] = False
            for refusal in news.refusals:
                self._asks.pop(refusal.ask, None)
            for exit in news.exits:
                self._is_released.pop(exit.container, None)
        if news.nodes:
            changes = [change for node in news.nodes for change in self._changes(node)]
            news.ClearField("nodes")
            news.nodes.extend(changes)
        return news

    def _changes(self, node: NodeReport) -> list[NodeReport]:
        known, self.nodes[node.id] = self.nodes.get(node.id), node
        if known is None or known.state != node.state:
            return [node]
        if node.state == NodeReport.RUNNING and known.pid != node.pid:  # It restarted unheard.
            return [NodeReport(id=node.id, state=NodeReport.LOST), node]
        return []
