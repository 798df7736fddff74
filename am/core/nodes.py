"""The nodes as the master sees them: which can be used, and how much they hold."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from am.core.model import Task
from minicluster.api.config import Config, master
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.sizes import Size


class Node(NamedTuple):
    rack: str
    capacity: Size


class Nodes:
    def __init__(self, conf: Config) -> None:
        self._conf = conf
        self.running: dict[str, Node] = {}
        self.blacklisted: set[str] = set()
        self._racks: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._slots: dict[Size, int] = {}
        self._failures: Counter[str] = Counter()

    def join(self, id: str, node: Node) -> None:
        self.running[id] = node
        self._racks[node.rack][id] = None
        self._slots.clear()

    def lose(self, id: str) -> None:
        if node := self.running.pop(id, None):
            del self._racks[node.rack][id]
        self._slots.clear()
        # A node that returns starts afresh, and the last usable node is never kept out.
        self._failures.pop(id, None)
        self.blacklisted.discard(id)
        if self.blacklisted >= self.running.keys():
            self.blacklisted.clear()

    def usable(self, id: str) -> bool:
        return id in self.running and id not in self.blacklisted

    @property
    def usable_count(self) -> int:
        return len(self.running) - len(self.blacklisted)

    def rack_mates(self, id: str) -> Sequence[str]:
        return list(self._racks[self.running[id].rack]) if id in self.running else ()

    def slots(self, size: Size) -> int:
        """How many containers of this size the empty cluster holds."""
        if size not in self._slots:
            self._slots[size] = sum(
                min(capacity.memory_mb // size.memory_mb, capacity.vcores // size.vcores)
                for _, capacity in self.running.values()
            )
        return self._slots[size]

    def locality(self, node: str, hinted: Sequence[str]) -> journal.Locality:
        if not hinted:
            return journal.NO_HINT
        if node in hinted:
            return journal.DATA_LOCAL
        racks = {self.running[id].rack for id in hinted if id in self.running}
        in_rack = node in self.running and self.running[node].rack in racks
        return journal.RACK_LOCAL if in_rack else journal.OTHER_LOCAL

    def blame_for_failures_of(self, task: Task) -> str | None:
        """The task succeeded. If it failed on just one other node, that node may be the cause.

        Returns that node once it is over the limit.
        """
        assert task.winner
        failed = [a.node for a in task.attempts if a.state == journal.FAILED and a.node]
        if len(set(failed)) == 1 and failed[0] != task.winner.node:
            self._failures[failed[0]] += len(failed)
            if self._failures[failed[0]] >= self._conf[master.MAX_NODE_FAILURES]:
                return failed[0] if self._conf[master.BLACKLISTING] else None
        return None

    def blacklist(self, id: str) -> bool:
        allowed = self.usable(id) and self.usable_count > 1
        if allowed:
            self.blacklisted.add(id)
        return allowed
