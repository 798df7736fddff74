"""Vertex managers for scatter-gather consumers: slow start, and parallelism chosen by size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction

from am.plugins.edges import FixedReads, even_runs
from am.plugins.slow_start import SlowStart, SlowStartVertexManager
from minicluster.api.config import Config, master
from minicluster.api.managers import InEdge, VertexManagerContext
from minicluster.api.ports import Read

# What a task reads: partitions, and which of how many equal shares of the source tasks.
_Share = tuple[range, int, int]


class ShuffleVertexManager(SlowStartVertexManager):
    """Slow start. May also merge neighbouring partitions into fewer tasks if data is small."""

    _shares: Sequence[_Share] = ()

    def on_start(self, ctx: VertexManagerContext) -> None:
        self._is_tied_to_a_twin = any(e.movement == "ONE_TO_ONE" for e in ctx.edges.values())
        super().on_start(ctx)

    def _awaited_edges(self, ctx: VertexManagerContext) -> Mapping[str, InEdge]:
        edges = {name: e for name, e in ctx.edges.items() if e.movement == "SCATTER_GATHER"}
        if not edges:
            raise ValueError(
                f"{type(self).__name__} needs a scatter-gather edge into {ctx.vertex!r}. "
                "Add one, or choose another manager."
            )
        return edges

    def _resizes(self, ctx: VertexManagerContext) -> bool:
        return ctx.parallelism < 0 or ctx.conf[master.AUTO_PARALLEL]

    def _desired_bytes(self, conf: Config) -> int:
        return conf[master.DESIRED_TASK_INPUT]

    def _task_sizes(self, tasks: int) -> Sequence[int]:
        reported = [e.partition_bytes for e in self._edges.values() if e.partition_bytes]
        sizes = reported[0] if len(reported) == 1 else list(map(sum, zip(*reported, strict=False)))
        if self._shares:
            return [sum(sizes[part.start : part.stop]) // of for part, _, of in self._shares]
        return sizes if len(sizes) == tasks else [0] * tasks

    def _decide_parallelism(self, ctx: VertexManagerContext, done: Fraction) -> bool:
        if ctx.parallelism == 0 or self._is_tied_to_a_twin or not self._resizes(ctx):
            return True
        given = ctx.parallelism > 0
        partitions = ctx.parallelism if given else ctx.conf[master.AUTO_PARTITIONS]
        if not self._slow_start.share_due(done) or not (given or done):
            return False
        # As in Tez, any source's report counts towards knowing enough, a broadcast's too.
        edges = ctx.edges.values()
        if any(e.tasks for e in self._edges.values()) and not any(e.reports for e in edges):
            ctx.set_parallelism(partitions)
            return True
        reported = sum(edge.output_bytes for edge in edges)
        if reported < self._desired_bytes(ctx.conf) and done < self._slow_start.last:
            return False
        self._shares = self._divide(ctx, partitions)
        managers = {name: self._routes(edge) for name, edge in self._edges.items()}
        ctx.set_parallelism(len(self._shares), managers)
        return True

    def _expected_bytes(self) -> int:
        return sum(_scale(edge.output_bytes, edge) for edge in self._edges.values())

    def _divide(self, ctx: VertexManagerContext, partitions: int) -> list[_Share]:
        wanted = -(-self._expected_bytes() // self._desired_bytes(ctx.conf))
        wanted = min(max(wanted, ctx.conf[master.MIN_TASK_PARALLELISM]), partitions)
        if ctx.parallelism < 0:
            starts = [task * partitions // wanted for task in range(wanted)]
        else:
            # Tez's rule: a whole number of partitions each, and the last takes the remainder.
            starts = list(range(0, partitions, partitions // wanted))
        ends = [*starts[1:], partitions]
        return [(range(start, end), 0, 1) for start, end in zip(starts, ends, strict=True)]

    def _routes(self, edge: InEdge) -> FixedReads:
        runs = {of: even_runs(edge.tasks, of) for of in {of for _, _, of in self._shares}}
        return FixedReads([[Read(runs[of][nth], part)] for part, nth, of in self._shares])


class FairShuffleVertexManager(ShuffleVertexManager):
    """Packs partitions by their own sizes, and may divide a large one among several tasks."""

    def _resizes(self, ctx: VertexManagerContext) -> bool:
        """Choosing this manager asks for it, unless the key says otherwise."""
        key = master.FAIR_PARALLEL
        return ctx.parallelism < 0 or key.name not in ctx.conf or ctx.conf[key] != "none"

    def _desired_bytes(self, conf: Config) -> int:
        own = master.FAIR_DESIRED_TASK_INPUT
        return conf[own] if own.name in conf else super()._desired_bytes(conf)

    def _read_fractions(self, conf: Config) -> SlowStart:
        first, last = master.FAIR_SLOW_START_MIN, master.FAIR_SLOW_START_MAX
        return SlowStart(
            conf,
            first if first.name in conf else master.SLOW_START_MIN,
            last if last.name in conf else master.SLOW_START_MAX,
        )

    def _divide(self, ctx: VertexManagerContext, partitions: int) -> list[_Share]:
        edges = list(self._edges.values())
        desired = self._desired_bytes(ctx.conf)
        # A divided partition would keep equal keys of a join apart, or unsort a range.
        is_divisible = len(edges) == 1 and not edges[0].ranged
        may_divide = is_divisible and ctx.conf[master.FAIR_PARALLEL] == "fair_parallelism"
        shares: list[_Share] = []
        room = -1
        for partition, size in enumerate(self._expected_sizes(partitions)):
            if size <= room:
                shares[-1] = range(shares[-1][0].start, partition + 1), 0, 1
                room -= size
            else:
                pieces = min(edges[0].tasks, -(-size // desired)) if may_divide and size else 1
                shares += [(range(partition, partition + 1), n, pieces) for n in range(pieces)]
                room = desired - size
        return shares

    def _expected_sizes(self, partitions: int) -> list[int]:
        """Partitions of which nothing is known are taken to be equally large."""
        edges = [edge for edge in self._edges.values() if edge.partition_bytes]
        sizes = [sum(_scale(e.partition_bytes[p], e) for e in edges) for p in range(partitions)]
        return sizes if any(sizes) else [self._expected_bytes() // partitions] * partitions


def _scale(reported_bytes: int, edge: InEdge) -> int:
    """What the whole source will have written, going by the tasks that have reported."""
    return reported_bytes * edge.tasks // edge.reports if edge.reports else 0
