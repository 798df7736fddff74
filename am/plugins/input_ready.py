"""Vertex managers that need no sizes: they start tasks at once, or when their inputs exist."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from minicluster.api.managers import VertexManager, VertexManagerContext


class ImmediateStartVertexManager(VertexManager):
    """All tasks run at once, and wait for their input as they read it."""

    def on_start(self, ctx: VertexManagerContext) -> None:
        ctx.schedule(range(ctx.parallelism))


class InputReadyVertexManager(VertexManager):
    """Task i runs once task i of each one-to-one source, and all of any other source, is done."""

    def on_start(self, ctx: VertexManagerContext) -> None:
        counts = {name: e.tasks for name, e in ctx.edges.items() if e.movement == "ONE_TO_ONE"}
        if len(set(counts.values())) > 1:
            raise ValueError(
                f"The one-to-one sources of {ctx.vertex!r} must have equally many tasks, but have "
                f"{counts}. Give them the same parallelism."
            )
        if counts:
            ctx.set_parallelism(next(iter(counts.values())))
        awaited = [edge for edge in ctx.edges.values() if not edge.concurrent]
        self._twin_edges = sum(edge.movement == "ONE_TO_ONE" for edge in awaited)
        self._twins_done: Counter[int] = Counter()
        self._others_left = sum(edge.tasks for edge in awaited if edge.movement != "ONE_TO_ONE")
        self._release(ctx, range(ctx.parallelism))

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        edge = ctx.edges[vertex]
        if edge.concurrent:
            return
        if edge.movement == "ONE_TO_ONE":
            self._twins_done[task] += 1
            self._release(ctx, [task])
        else:
            self._others_left -= 1
            self._release(ctx, range(ctx.parallelism))

    def _release(self, ctx: VertexManagerContext, candidates: Iterable[int]) -> None:
        candidates = () if self._others_left else candidates
        ctx.schedule(task for task in candidates if self._twins_done[task] == self._twin_edges)
