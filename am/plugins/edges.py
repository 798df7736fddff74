"""The built-in edge managers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from minicluster.api.managers import EdgeManager, EdgeShape
from minicluster.api.ports import Read


class ScatterGatherManager(EdgeManager):
    """Task i reads partition i of every source. With fewer tasks, each reads an even share."""

    def reads(self, task: int, shape: EdgeShape) -> Sequence[Read]:
        first, end = (t * shape.partitions // shape.destination_tasks for t in (task, task + 1))
        return [Read(range(shape.source_tasks), range(first, end))]


class BroadcastManager(EdgeManager):
    def partitions(self, destination_tasks: int) -> int:
        return 1

    def reads(self, task: int, shape: EdgeShape) -> Sequence[Read]:
        return [Read(range(shape.source_tasks), range(1))]


class OneToOneManager(EdgeManager):
    def partitions(self, destination_tasks: int) -> int:
        return 1

    def reads(self, task: int, shape: EdgeShape) -> Sequence[Read]:
        return [Read(range(task, task + 1), range(1))]


class FixedReads(EdgeManager):
    """What a vertex manager installs once it has decided which task reads what."""

    def __init__(self, reads: Sequence[Sequence[Read]]) -> None:
        self._reads = reads

    def reads(self, task: int, shape: EdgeShape) -> Sequence[Read]:
        return self._reads[task]


def even_runs(items: int, count: int) -> list[range]:
    """As even as can be, the shorter runs first."""
    size, longer = divmod(items, count)
    ends = itertools.accumulate([size] * (count - longer) + [size + 1] * longer, initial=0)
    return list(itertools.starmap(range, itertools.pairwise(ends)))
