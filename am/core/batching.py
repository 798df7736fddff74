"""Hand a container several very short attempts at once, to spare each a round trip.

It still runs them one at a time. Those that are stuck behind a slow one are taken back.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from am.core.commands import ReclaimAttempts
from am.core.model import Attempt, Container
from am.core.nodes import Nodes
from am.core.outbox import Outbox
from am.core.queues import Queue, Reach
from minicluster.api.config import master

# A crash cannot be pinned on one attempt of a batch, so only large vertices are batched.
_MIN_TASKS = 64
_MIN_TIMED = 8
_TARGET_S = 0.02
# Consumers that are handed out together also fetch together, which spares this for each source.
_TARGET_S_PER_SOURCE = 0.0002
_OVERDUE_TIMES = 10


def choose(queue: Queue, first: Attempt, node: str, nodes: Nodes) -> Iterator[Attempt]:
    """`first` and those that go with it. Take each out of the queue before asking for the next."""
    size = _size(queue, first, nodes)
    chosen = [first]
    if size > 1 and queue.vertex.in_edges:
        # Adjacent partitions can be fetched together.
        start = first.task.index // size * size
        near = [a for task in queue.vertex.tasks[start : start + size] for a in task.attempts[-1:]]
        if first in near:
            chosen = [a for a in near if a is first or queue.is_at_home(a, node)]
    yield from chosen
    for _ in range(size - len(chosen)):
        if attempt := queue.first_for(node, Reach.NODE):
            yield attempt


def _size(queue: Queue, first: Attempt, nodes: Nodes) -> int:
    vertex = queue.vertex
    if (
        vertex.released < _MIN_TASKS
        or vertex.timed_runs < _MIN_TIMED
        or not vertex.batchable
        or vertex.conf[master.MAX_TASK_CONCURRENCY] > 0
        or vertex.unfinished_sources
    ):
        return 1
    by_time = int(_target_s(first) * vertex.timed_runs / (vertex.run_seconds + 1e-9))
    fair_share = len(queue.attempts) // (2 * nodes.slots(vertex.size) + 1)
    return max(1, min(by_time, fair_share, vertex.conf[master.MAX_BATCH]))


def reclaim_when_overdue(container: Container, out: Outbox) -> None:
    if len(container.attempts) > 1:
        patience = _OVERDUE_TIMES * _target_s(next(iter(container.attempts)))
        out.after(patience, container, partial(_reclaim, container, out))


def _target_s(attempt: Attempt) -> float:
    routes = [edge.routes[attempt.task.index] for edge in attempt.task.vertex.in_edges]
    sources = sum(end - first for route in routes for first, end, _, _ in route)
    return max(_TARGET_S, _TARGET_S_PER_SOURCE * sources)


def _reclaim(container: Container, out: Outbox) -> None:
    if len(container.attempts) > 1:
        out.commands.append(ReclaimAttempts(container))
