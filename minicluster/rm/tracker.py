"""The streams of node managers: who is registered, who has gone silent, and who returns.

Silence is counted in ticks of this process, and not in seconds. So time in which it was itself
suspended or starved is held against no node.
"""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from minicluster.api.config import Config, cluster
from minicluster.launch.settings import TICKS_PER_EXPIRY
from minicluster.rm.applications import Applications
from minicluster.rpc import resource_manager_pb2 as pb

log = logging.getLogger(__name__)

_ROLL_CALL_TICK_S = 0.01


@dataclass(eq=False)
class Link:
    first: pb.FromNode
    outbox: asyncio.Queue[pb.ToNode] = field(default_factory=asyncio.Queue)
    silent_ticks: int = 0

    @property
    def node(self) -> str:
        return self.first.register.id


class NodeTracker:
    def __init__(self, applications: Applications, conf: Config) -> None:
        self._applications = applications
        self._expiry_s = conf[cluster.NODE_EXPIRY_MS] / 1000
        self._links: dict[str, Link] = {}
        self._expected: dict[str, int] = {}  # The pids of those that the last manager knew.
        self._joined = asyncio.Condition()
        self.is_open = asyncio.Event()  # Until then, what runs where is not known.

    def tell(self, node: str, message: pb.ToNode) -> None:
        self._links[node].outbox.put_nowait(message)

    async def wait_for(self, nodes: Collection[str]) -> None:
        async with self._joined:
            await self._joined.wait_for(lambda: self._links.keys() >= set(nodes))

    def expect(self, nodes: Iterable[pb.NodeReport]) -> None:
        self._expected = {node.id: node.pid for node in nodes if node.state == node.RUNNING}

    async def run(self, restore: Callable[[list[pb.FromNode]], None]) -> None:
        """`restore` is given the registrations of the expected nodes that came back."""
        for _ in range(int(self._expiry_s / _ROLL_CALL_TICK_S)):
            if all(id in self._links or not _exists(pid) for id, pid in self._expected.items()):
                break
            await asyncio.sleep(_ROLL_CALL_TICK_S)
        restore([link.first for link in self._links.values()])
        self.is_open.set()
        tick_s = self._expiry_s / TICKS_PER_EXPIRY
        while True:
            await asyncio.sleep(tick_s)
            self._applications.time_passed(tick_s)
            for link in list(self._links.values()):
                link.silent_ticks += 1
                if link.silent_ticks > TICKS_PER_EXPIRY:
                    self.drop(link, f"sent no heartbeat for {self._expiry_s:g} s")

    async def admit(self, link: Link) -> bool:
        """False for a node that must first give up what it holds."""
        first = link.first
        link.outbox.put_nowait(pb.ToNode())
        if not self.is_open.is_set() and self._expected.get(link.node) == first.register.pid:
            self._links[link.node] = link
            await self.is_open.wait()
            return True
        await self.is_open.wait()
        if earlier := self._links.get(link.node):
            self.drop(earlier, "registered again")
        if first.held_containers or first.held_applications:
            return False
        self._links[link.node] = link
        self._applications.node_joined(first.register)
        async with self._joined:
            self._joined.notify_all()
        return True

    def hear(self, link: Link, message: pb.FromNode) -> bool:
        """False if the node has been given up."""
        if self._links.get(link.node) is not link:
            return False
        link.silent_ticks = 0
        if message.ByteSize():
            self._applications.node_said(link.node, message)
        return True

    def drop(self, link: Link, why: str) -> None:
        if self._links.get(link.node) is link:
            log.warning("%s is lost: its node manager %s.", link.node, why)
            if self.is_open.is_set():
                self._applications.node_lost(link.node, why)
            del self._links[link.node]


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
