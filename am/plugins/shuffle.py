"""Vertex managers for scatter-gather consumers: slow start, and parallelism chosen by size."""

from __future__ import annotations

import math
from fractions import Fraction

from am.plugins.edges import FixedReads
from minicluster.api.config import master
from minicluster.api.errors import InvalidConfig
from minicluster.api.managers import InEdge, VertexManager, VertexManagerContext
from minicluster.api.ports import Read

# What a task reads: partitions, and which of how many equal shares of the source tasks.
_Share = tuple[range, int, int]


class SlowStartVertexManager(VertexManager):
    """Releases more tasks as more producers finish, those with the most input first."""

    def on_start(self, ctx: VertexManagerContext) -> None:
        conf = ctx.conf
        # Through text, so that 0.1 means one tenth.
        self._min = Fraction(str(conf[master.SLOW_START_MIN]))
        self._max = Fraction(str(conf[master.SLOW_START_MAX]))
        if self._max < self._min and master.SLOW_START_MAX.name in conf:
            raise InvalidConfig(
                f"{master.SLOW_START_MIN.name} must not be above {master.SLOW_START_MAX.name}."
            )
        self._max = max(self._min, self._max)
        self.edges = self._awaited_edges(ctx)
        self._shares: list[_Share] = []
        self._unreleased: list[int] | None = None
        self._advance(ctx)

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        if self._unreleased != []:
            self._advance(ctx)

    def _awaited_edges(self, ctx: VertexManagerContext) -> dict[str, InEdge]:
        return dict(ctx.edges)

    def _decide_parallelism(self, ctx: VertexManagerContext, done: Fraction) -> bool:
        """False to be asked again after the next completion."""
        return True

    def _advance(self, ctx: VertexManagerContext) -> None:
        fractions = [Fraction(len(e.completed), e.tasks) for e in self.edges.values() if e.tasks]
        done = min(fractions, default=Fraction(1))
        if self._unreleased is None:
            if not self._decide_parallelism(ctx, done):
                return
            self._unreleased = list(range(ctx.parallelism))
        due = self._due(ctx.parallelism, done) - (ctx.parallelism - len(self._unreleased))
        due = max(due, 0)
        if due:
            sizes = self._task_sizes(ctx.parallelism)
            self._unreleased.sort(key=lambda task: (-sizes[task], task))
        ctx.schedule(self._unreleased[:due])
        del self._unreleased[:due]

    def _due(self, tasks: int, done: Fraction) -> int:
        if done >= self._max:
            return tasks
        if done <= self._min:
            return 0
        return math.ceil(tasks * (done - self._min) / (self._max - self._min))

    def _task_sizes(self, tasks: int) -> list[int]:
        reported = [e.partition_bytes for e in self.edges.values() if e.partition_bytes]
        sizes = [sum(column) for column in zip(*reported, strict=False)]
        if self._shares:
            return [sum(sizes[part.start : part.stop]) // of for part, _, of in self._shares]
        return sizes if len(sizes) == tasks else [0] * tasks


class ShuffleVertexManager(SlowStartVertexManager):
    """Also merges neighbouring partitions into fewer tasks when there is little data."""

    def _awaited_edges(self, ctx: VertexManagerContext) -> dict[str, InEdge]:
        edges = {name: e for name, e in ctx.edges.items() if e.movement == "SCATTER_GATHER"}
        if not edges:
            raise ValueError(
                f"{type(self).__name__} needs a scatter-gather edge into {ctx.vertex!r}. "
                "Add one, or choose another manager."
            )
        return edges

    def _resizes(self, ctx: VertexManagerContext) -> bool:
        return ctx.parallelism < 0 or ctx.conf[master.AUTO_PARALLEL]

    def _decide_parallelism(self, ctx: VertexManagerContext, done: Fraction) -> bool:
        if ctx.parallelism == 0 or not self._resizes(ctx):
            return True
        edges = self.edges.values()
        given = ctx.parallelism > 0
        partitions = ctx.parallelism if given else ctx.conf[master.AUTO_PARTITIONS]
        if not self._due(partitions, done) or not (given or done):
            return False
        if any(edge.tasks for edge in edges) and not any(edge.reports for edge in edges):
            ctx.set_parallelism(partitions)
            return True
        reported = sum(edge.output_bytes for edge in edges)
        if reported < ctx.conf[master.DESIRED_TASK_INPUT] and done < self._max:
            return False
        self._shares = self._divide(ctx, partitions)
        managers = {name: self._routes(edge) for name, edge in self.edges.items()}
        ctx.set_parallelism(len(self._shares), managers)
        return True

    def _divide(self, ctx: VertexManagerContext, partitions: int) -> list[_Share]:
        expected = sum(_scale(edge.output_bytes, edge) for edge in self.edges.values())
        wanted = -(-expected // ctx.conf[master.DESIRED_TASK_INPUT])
        wanted = min(max(wanted, ctx.conf[master.MIN_TASK_PARALLELISM]), partitions)
        if ctx.parallelism < 0:
            starts = [task * partitions // wanted for task in range(wanted)]
        else:
            # Tez's rule: a whole number of partitions each, and the last takes the remainder.
            starts = list(range(0, partitions, partitions // wanted))
        ends = [*starts[1:], partitions]
        return [(range(start, end), 0, 1) for start, end in zip(starts, ends, strict=True)]

    def _routes(self, edge: InEdge) -> FixedReads:
        return FixedReads(
            [
                Read(range(edge.tasks * nth // of, edge.tasks * (nth + 1) // of), partitions)
                for partitions, nth, of in self._shares
            ]
        )


class FairShuffleVertexManager(ShuffleVertexManager):
    """Packs partitions by their own sizes, and may divide a large one among several tasks."""

    def _resizes(self, ctx: VertexManagerContext) -> bool:
        return True

    def _divide(self, ctx: VertexManagerContext, partitions: int) -> list[_Share]:
        edges = list(self.edges.values())
        if not any(edge.partition_bytes for edge in edges):
            return super()._divide(ctx, partitions)
        desired = ctx.conf[master.DESIRED_TASK_INPUT]
        # With several edges, a divided partition would keep equal keys of a join apart.
        may_divide = ctx.conf[master.FAIR_PARALLEL] == "fair_parallelism" and len(edges) == 1
        shares: list[_Share] = []
        room = -1
        for partition in range(partitions):
            size = sum(_scale(e.partition_bytes[partition], e) for e in edges if e.partition_bytes)
            if size <= room:
                shares[-1] = range(shares[-1][0].start, partition + 1), 0, 1
                room -= size
            else:
                pieces = min(edges[0].tasks, -(-size // desired)) if may_divide and size else 1
                shares += [(range(partition, partition + 1), n, pieces) for n in range(pieces)]
                room = desired - size
        return shares


def _scale(reported_bytes: int, edge: InEdge) -> int:
    """What the whole source will have written, going by the tasks that have reported."""
    return reported_bytes * edge.tasks // edge.reports if edge.reports else 0
