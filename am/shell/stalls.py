"""Fail a DAG whose plugins have left it with nothing that could ever finish."""

from __future__ import annotations

from collections.abc import Sequence

from am.core.dag import DagRun
from am.core.model import Task, Vertex
from am.shell.initializers import Initializers
from am.shell.managed_vertex import ManagedVertex
from minicluster.api.config import master
from minicluster.api.debugging import a_thread_is_in_the_debugger
from minicluster.api.managers import VertexManager
from minicluster.rpc import journal_pb2 as journal


class StallWatch:
    def __init__(
        self, run: DagRun, managed: Sequence[ManagedVertex], initializers: Initializers
    ) -> None:
        self._run = run
        self._managed = managed
        self._initializers = initializers
        self._events_when_stalled: int | None = None

    def check(self) -> None:
        """Call it once the managers have heard all the news."""
        if not self._is_stalled():
            self._events_when_stalled = None
            return
        run, holder = self._run, self._holder()
        if not (holder and _listens(holder) and any(map(_has_live_tasks, run.vertices))):
            self._fail()
        elif self._events_when_stalled != len(run.events):
            # A task that lacks some input may yet send the event that the manager waits for.
            self._events_when_stalled = len(run.events)
            run.out.after(holder.conf[master.STALL_TIMEOUT_S], self, self._time_out)

    def _time_out(self) -> None:
        quiet = self._events_when_stalled == len(self._run.events)
        if quiet and self._is_stalled() and not a_thread_is_in_the_debugger():
            self._fail()
        self._events_when_stalled = None

    def _is_stalled(self) -> bool:
        """Whether no task that is released has all its input."""
        run = self._run
        if run.state != journal.RUNNING or self._initializers.at_work:
            return False
        if not run.unfinished_vertices or any(map(_has_live_tasks, run.frontier)):
            return False
        free = [v for v in run.vertices if _has_live_tasks(v) and not run.order.holds_back(v)]
        return not any(_can_finish(task) for vertex in free for task in vertex.tasks)

    def _holder(self) -> ManagedVertex | None:
        """The first vertex with a manager and work left. All its sources have succeeded."""
        started = (managed for managed in self._managed if managed.manager is not None)
        return next((m for m in started if m.model.state != journal.SUCCEEDED), None)

    def _fail(self) -> None:
        if holder := self._holder():
            self._run.fail(journal.AM_USERCODE_FAILURE, _never_scheduled(holder), holder.model)
        for waiter in self._initializers.waiters:
            why = (
                f"The initializer of source {waiter.source!r} waits for vertex "
                f"{waiter.sender.name!r}, which cannot run before {waiter.vertex!r} has tasks."
            )
            self._run.fail(journal.ROOT_INPUT_INIT_FAILURE, why)


def _listens(managed: ManagedVertex) -> bool:
    return getattr(type(managed.manager), "on_event", None) is not VertexManager.on_event


def _has_live_tasks(vertex: Vertex) -> bool:
    return vertex.released > vertex.succeeded + vertex.failed


def _can_finish(task: Task) -> bool:
    return task.state in (journal.SCHEDULED, journal.RUNNING) and all(
        all(edge.outputs[first:end])
        for edge in task.vertex.in_edges
        for first, end, _, _ in edge.routes[task.index]
    )


def _never_scheduled(managed: ManagedVertex) -> str:
    left = [task.index for task in managed.model.tasks if task.state == journal.NEW]
    which = f"tasks {left[:10]}{' and more' * (len(left) > 10)}" if left else "any task"
    return (
        f"Nothing is left to run, and {type(managed.manager).__name__} has not scheduled {which} "
        f"of vertex {managed.vertex!r}. A manager must call ctx.schedule for every task."
    )
