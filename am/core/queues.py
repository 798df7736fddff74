"""Attempts that wait for a container, by priority and by the nodes that they prefer."""

from __future__ import annotations

import bisect
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum

from am.core.model import Attempt, Container, Vertex

# Unlike a dict, it stays fast when its first item is removed again and again.
_Line = OrderedDict[Attempt, None]


class Reach(IntEnum):
    """How far from its hints an attempt may be placed."""

    NODE = 0
    RACK = 1
    ANYWHERE = 2


class Queue:
    """The waiting attempts of one vertex at one priority."""

    def __init__(self, vertex: Vertex, priority: int, since: float) -> None:
        self.vertex = vertex
        self.priority = priority
        self.since = since
        self.attempts = _Line()
        self.asks: dict[Attempt, int] = {}
        self._unhinted = _Line()
        self._by_node: defaultdict[str, _Line] = defaultdict(_Line)
        self._by_container: defaultdict[str, _Line] = defaultdict(_Line)

    def add(self, attempt: Attempt) -> None:
        for line in self._lines_of(attempt):
            line[attempt] = None

    def remove(self, attempt: Attempt) -> None:
        for line in self._lines_of(attempt):
            line.pop(attempt, None)

    def _lines_of(self, attempt: Attempt) -> list[_Line]:
        if attempt.hinted:
            return [self.attempts, *(self._by_node[node] for node in attempt.hinted)]
        if attempt.affinity:
            liked = self._by_node[attempt.affinity], self._by_container[attempt.twin_container]
            return [self.attempts, self._unhinted, *liked]
        return [self.attempts, self._unhinted]

    def first_twin_of(self, container: Container) -> Attempt | None:
        """The first attempt whose one-to-one input this container made."""
        line = self._by_container.get(container.id, ())
        return next((attempt for attempt in line if container.node not in attempt.avoided), None)

    def first_for(self, node: str, reach: Reach, rack: Iterable[str] = ()) -> Attempt | None:
        for line in self._lines_within(node, reach, rack):
            for attempt in line:
                if node not in attempt.avoided:
                    return attempt
        return None

    def is_at_home(self, attempt: Attempt, node: str) -> bool:
        """Whether it waits here, and `node` is within its nearest reach."""
        lines = self._lines_within(node, Reach.NODE, ())
        return node not in attempt.avoided and any(attempt in line for line in lines)

    def _lines_within(self, node: str, reach: Reach, rack: Iterable[str]) -> Iterator[_Line]:
        if node in self._by_node:
            yield self._by_node[node]
        yield self._unhinted
        if reach >= Reach.RACK:
            yield from (self._by_node[mate] for mate in rack if mate in self._by_node)
        if reach is Reach.ANYWHERE:
            yield self.attempts


class Backlog:
    """The queues of all vertices. Finding the best few does not walk the others."""

    def __init__(self) -> None:
        self.queue_of: dict[Attempt, Queue] = {}
        self.twinned = 0  # How many of those attempts have a one-to-one twin.
        self._queues: dict[int, list[Queue]] = {}  # By the vertex's bit, best first.
        self._waiting = 0  # The set of those vertices.

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, attempt: Attempt, priority: int, now: float) -> None:
        vertex = attempt.task.vertex
        if not (queues := self._queues.setdefault(vertex.bit, [])):
            self._waiting |= 1 << vertex.bit
        for queue in queues:
            if queue.priority == priority:
                break
        else:
            queue = Queue(vertex, priority, now)
            bisect.insort(queues, queue, key=lambda queue: queue.priority)
        self.queue_of[attempt] = queue
        self.twinned += bool(attempt.twin_container)
        queue.add(attempt)

    def remove(self, attempt: Attempt) -> Queue | None:
        """The queue that it was in, if any."""
        if queue := self.queue_of.pop(attempt, None):
            queue.remove(attempt)
            self.twinned -= bool(attempt.twin_container)
            if not queue.attempts:
                bit = queue.vertex.bit
                self._queues[bit].remove(queue)
                if not self._queues[bit]:
                    del self._queues[bit]
                    self._waiting ^= 1 << bit
        return queue

    def eligible(self, among: int) -> Iterator[Queue]:
        """Those that may be served now, best first. None is ahead of a waiting ancestor."""
        left = self._waiting & among
        while left:
            queues = self._queues[left.bit_length() - 1]
            vertex = queues[0].vertex
            left &= vertex.later_unrelated
            if vertex.room > 0:
                yield from queues
