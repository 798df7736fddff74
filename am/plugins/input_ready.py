"""Vertex managers that need no sizes: they start tasks at once, or when their inputs exist."""

from __future__ import annotations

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
        self._twins = [edge for edge in awaited if edge.movement == "ONE_TO_ONE"]
        self._others = [edge for edge in awaited if edge.movement != "ONE_TO_ONE"]
        self._others_done = False
        ctx.schedule(self._newly_ready(ctx, []))

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        twin = ctx.edges[vertex].movement == "ONE_TO_ONE"
        ctx.schedule(self._newly_ready(ctx, [task] if twin else []))

    def _newly_ready(self, ctx: VertexManagerContext, candidates: list[int]) -> list[int]:
        if not self._others_done:
            self._others_done = all(len(edge.completed) == edge.tasks for edge in self._others)
            candidates = list(range(ctx.parallelism)) if self._others_done else []
        return [t for t in candidates if all(t in edge.completed for edge in self._twins)]
