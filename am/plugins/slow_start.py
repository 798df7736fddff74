"""Release more consumers as more producers finish."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from minicluster.api.config import Config, Key, master
from minicluster.api.managers import InEdge, VertexManager, VertexManagerContext


class SlowStart:
    """None are due up to one share of finished producers, and all from another."""

    def __init__(self, conf: Config, first: Key[float], last: Key[float]) -> None:
        conf.check_order(first, last)  # Again, since the two may come from different levels.
        # Through text, so that 0.1 means one tenth.
        self.first = Fraction(str(conf[first]))
        self.last = max(self.first, Fraction(str(conf[last])))

    def share_due(self, done: Fraction) -> Fraction:
        if done >= self.last:
            return Fraction(1)
        if done <= self.first:
            return Fraction(0)
        return (done - self.first) / (self.last - self.first)


class SlowStartVertexManager(VertexManager):
    """Goes by the source that is furthest behind. Tasks with the most input are released first."""

    def on_start(self, ctx: VertexManagerContext) -> None:
        self._slow_start = self._read_fractions(ctx.conf)
        self._edges = self._awaited_edges(ctx)
        # A heap of each source's share of finished tasks, as it was last looked at.
        self._progress = sorted((Fraction(0), name) for name, e in self._edges.items() if e.tasks)
        self._unreleased: list[int] | None = None
        self._advance(ctx)

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        if self._unreleased != []:
            self._advance(ctx)

    def _read_fractions(self, conf: Config) -> SlowStart:
        return SlowStart(conf, master.SLOW_START_MIN, master.SLOW_START_MAX)

    def _awaited_edges(self, ctx: VertexManagerContext) -> Mapping[str, InEdge]:
        return ctx.edges

    def _decide_parallelism(self, ctx: VertexManagerContext, done: Fraction) -> bool:
        """False to be asked again after the next completion."""
        return True

    def _task_sizes(self, tasks: int) -> Sequence[int]:
        return [0] * tasks

    def _least_done(self) -> Fraction:
        while self._progress:
            known, name = self._progress[0]
            edge = self._edges[name]
            if (done := Fraction(len(edge.completed), edge.tasks)) == known:
                return done
            heapq.heapreplace(self._progress, (done, name))
        return Fraction(1)

    def _advance(self, ctx: VertexManagerContext) -> None:
        done = self._least_done()
        if self._unreleased is None:
            if not self._decide_parallelism(ctx, done):
                return
            self._unreleased = list(range(ctx.parallelism))
        released = ctx.parallelism - len(self._unreleased)
        due = max(0, math.ceil(ctx.parallelism * self._slow_start.share_due(done)) - released)
        if due:
            sizes = self._task_sizes(ctx.parallelism)
            self._unreleased.sort()  # Among equals, since the next sort is stable.
            self._unreleased.sort(key=sizes.__getitem__, reverse=True)
        ctx.schedule(self._unreleased[:due])
        del self._unreleased[:due]


class RootInputVertexManager(SlowStartVertexManager):
    """For a vertex that reads a source: all tasks at once, unless its slow start is switched on."""

    def _read_fractions(self, conf: Config) -> SlowStart:
        return SlowStart(conf, master.ROOT_SLOW_START_MIN, master.ROOT_SLOW_START_MAX)

    def _awaited_edges(self, ctx: VertexManagerContext) -> Mapping[str, InEdge]:
        slow = ctx.conf[master.ROOT_SLOW_START]
        return {name: edge for name, edge in ctx.edges.items() if slow and not edge.concurrent}
