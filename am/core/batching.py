"""Hand a container several very short attempts at once, to spare each a round trip.

It still runs them one at a time. Those that are stuck behind a slow one are taken back.
"""

from __future__ import annotations

from functools import partial

from am.core.commands import ReclaimAttempts
from am.core.model import Container
from am.core.nodes import Nodes
from am.core.outbox import Outbox
from am.core.queues import Queue
from minicluster.api.config import master

# A crash cannot be pinned on one attempt of a batch, so only large vertices are batched.
_MIN_TASKS = 64
_MIN_TIMED = 8
_TARGET_S = 0.02
_OVERDUE_S = 0.2


def size(queue: Queue, nodes: Nodes) -> int:
    vertex = queue.vertex
    if (
        vertex.released < _MIN_TASKS
        or vertex.timed_runs < _MIN_TIMED
        or not vertex.batchable
        or vertex.conf[master.MAX_TASK_CONCURRENCY] > 0
        or vertex.unfinished_sources
    ):
        return 1
    by_time = int(_TARGET_S * vertex.timed_runs / (vertex.run_seconds + 1e-9))
    fair_share = len(queue.attempts) // (2 * nodes.slots(vertex.size) + 1)
    return max(1, min(by_time, fair_share, vertex.conf[master.MAX_BATCH]))


def reclaim_when_overdue(container: Container, out: Outbox) -> None:
    if len(container.attempts) > 1:
        out.after(_OVERDUE_S, container, partial(_reclaim, container, out))


def _reclaim(container: Container, out: Outbox) -> None:
    if len(container.attempts) > 1:
        out.commands.append(ReclaimAttempts(container))
