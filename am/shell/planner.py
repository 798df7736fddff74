"""Call a DAG's vertex and edge managers, and hand their decisions to the core."""

from __future__ import annotations

import heapq
import operator
import pickle
from typing import TypeVar

from am.core.dag import DagRun
from am.core.model import Edge, Vertex
from am.shell.initializers import Initializers
from am.shell.managed_vertex import ManagedVertex
from am.shell.plugins import load_plugin
from am.shell.stalls import StallWatch
from minicluster.api.config import master
from minicluster.api.errors import InvalidDAG
from minicluster.api.managers import (
    MAX_TASKS,
    EdgeManager,
    EdgeManagerContext,
    EdgeShape,
    VertexManager,
)
from minicluster.api.ports import Read
from minicluster.api.tracebacks import explain
from minicluster.rpc import journal_pb2 as journal

# A decision is one record, which must fit in a message to the client.
MAX_DECISION_BYTES = 48 * 2**20
_Decision = TypeVar("_Decision", journal.EdgeRouted, journal.VertexConfigured)


class Planner:
    def __init__(self, run: DagRun, initializers: Initializers) -> None:
        self.run = run
        self._initializers = initializers
        self._managed = [ManagedVertex(run, vertex) for vertex in run.vertices]
        self._stalls = StallWatch(run, self._managed, initializers)
        self._edge_managers: dict[Edge, EdgeManager] = {}
        # A heap of the vertices with news. Sources go first, so one pass configures a whole chain.
        self._due = list(range(len(run.vertices)))
        self._events_seen = self._completions_seen = 0
        self._newly_released = [vertex for vertex in run.vertices if vertex.released]
        for managed in self._managed if run.state == journal.RUNNING else ():
            if not managed.model.configured:
                initializers.start(managed.model)

    def advance(self) -> None:
        """Tell the managers what has happened since the last call."""
        run = self.run
        self._sort_news()
        vertex = run.vertices[0]
        try:
            while self._due and run.state == journal.RUNNING:
                managed = self._managed[heapq.heappop(self._due)]
                vertex = managed.model
                if managed.manager is not None or self._start(managed):
                    _pass_on_news(managed)
                    self._apply_decisions(managed)
            # Last, so that a destination's manager could still choose the number of partitions.
            while self._newly_released and run.state == journal.RUNNING:
                for edge in self._newly_released.pop().out_edges:
                    vertex = edge.destination
                    self._partition(edge)
        except BaseException as error:
            why = f"{explain(error)}\n\nVertex {vertex.name!r} could not be planned."
            run.fail(journal.AM_USERCODE_FAILURE, why, vertex)
        # Only now, since a vertex that was given no tasks has just succeeded.
        self._initializers.wake_waiters()
        self._stalls.check()

    def _sort_news(self) -> None:
        run = self.run
        for event in run.events[self._events_seen :]:
            if not event.source:
                self._wake(run.vertex_named[event.vertex]).events.append(event.payload)
        for completion in run.completions[self._completions_seen :]:
            self._wake(completion.edge.destination).completions.append(completion)
        self._events_seen, self._completions_seen = len(run.events), len(run.completions)
        while self._initializers.newly_split:
            self._wake(self._initializers.newly_split.pop())

    def _wake(self, vertex: Vertex) -> ManagedVertex:
        heapq.heappush(self._due, vertex.index)
        return self._managed[vertex.index]

    def _start(self, managed: ManagedVertex) -> bool:
        vertex = managed.model
        if vertex.configured:
            # By an earlier master. As in Tez, its manager is not brought back.
            managed.manager = VertexManager()
            managed.schedule(t.index for t in vertex.tasks if t.state == journal.NEW)
            return True
        if managed.unconfigured_sources or not self._initializers.finished(vertex):
            return False
        if twins := [e.tasks for e in managed.edges.values() if e.movement == "ONE_TO_ONE"]:
            managed.parallelism = twins[0]
        elif managed.parallelism < 0:
            managed.parallelism = self._initializers.count_tasks(vertex)
        managed.manager = managed.choose_manager()
        managed.manager.on_start(managed)
        return True

    def _apply_decisions(self, managed: ManagedVertex) -> None:
        vertex = managed.model
        if not vertex.configured:
            # Until its sources are done, a manager may still give an empty vertex tasks.
            empty = managed.parallelism == 0 and all(
                len(edge.completed) == edge.tasks for edge in managed.edges.values()
            )
            if not (managed.is_final or empty):
                return
            managed.is_final = True
            self._configure(managed)
        for sent in managed.outgoing_events:
            self.run.send_task_event(sent)
        managed.outgoing_events.clear()
        if managed.scheduled:
            new = [t for t in managed.scheduled if vertex.tasks[t].state == journal.NEW]
            managed.scheduled.clear()
            if new:
                self._newly_released += [vertex] * (not vertex.released)
                self.run.release_tasks(journal.TasksReleased(vertex=vertex.index, tasks=new))

    def _configure(self, managed: ManagedVertex) -> None:
        vertex, tasks = managed.model, managed.parallelism
        for edge in vertex.in_edges:
            self._partition(edge)
            manager = self._edge_manager(edge, managed.edge_managers.get(edge.source.name))
            self.run.route_edge(_bounded(_route(edge, manager, tasks), "routes"))
        sources = self._initializers.divide(vertex, tasks)
        decision = journal.VertexConfigured(vertex=vertex.index, parallelism=tasks, sources=sources)
        self.run.configure_vertex(_bounded(decision, "splits"))
        for edge in vertex.out_edges:
            self._wake(edge.destination).unconfigured_sources -= 1

    def _partition(self, edge: Edge) -> None:
        if edge.totals.partitions is not None:
            return
        basis = self._managed[edge.destination.index].partition_basis
        if basis < 0:
            basis = edge.destination.conf[master.AUTO_PARTITIONS]
        partitions = operator.index(self._edge_manager(edge).partitions(basis))
        if not 0 <= partitions <= MAX_TASKS:
            raise ValueError(
                f"{_name(edge)} can have 0 to {MAX_TASKS:,} partitions, not {partitions:,}."
            )
        # Producers need somewhere to write, even if the destination has no task.
        decision = journal.EdgePartitioned(edge=edge.index, partitions=max(partitions, 1))
        self.run.partition_edge(decision)

    def _edge_manager(self, edge: Edge, replacement: EdgeManager | None = None) -> EdgeManager:
        if replacement is None and edge in self._edge_managers:
            return self._edge_managers[edge]
        manager = load_plugin(edge.plan.manager) if replacement is None else replacement
        to = self._managed[edge.destination.index]
        manager.initialize(EdgeManagerContext(edge.source.name, to.vertex, to.conf, to.edges))
        self._edge_managers[edge] = manager
        return manager


def _pass_on_news(managed: ManagedVertex) -> None:
    manager = managed.manager
    assert manager is not None
    # Events first: a task sends them before it completes.
    for payload in managed.events:
        manager.on_event(managed, pickle.loads(payload))
    for edge, task, size in managed.completions:
        manager.on_source_task_completed(managed, edge.source.name, task, size)
    managed.events.clear()
    managed.completions.clear()


def _bounded(decision: _Decision, what: str) -> _Decision:
    if (size := decision.ByteSize()) > MAX_DECISION_BYTES:
        raise InvalidDAG(
            f"The list of the tasks' {what} takes {size >> 20} MiB, and the limit is "
            f"{MAX_DECISION_BYTES >> 20} MiB. Use fewer tasks, or fewer {what} for each."
        )
    return decision


def _name(edge: Edge) -> str:
    return f"The edge from {edge.source.name!r} to {edge.destination.name!r}"


def _route(edge: Edge, manager: EdgeManager, tasks: int) -> journal.EdgeRouted:
    shape = EdgeShape(edge.totals.tasks, edge.totals.partitions or 0, tasks)
    if edge.totals.movement == "ONE_TO_ONE" and shape.source_tasks != tasks:
        raise InvalidDAG(
            f"{_name(edge)} is one-to-one, but joins {shape.source_tasks} tasks to {tasks}. "
            "Give both vertices the same parallelism, or leave the destination's out."
        )
    routed = journal.EdgeRouted(edge=edge.index)
    for task in range(tasks):
        route = routed.routes.add()
        reads = manager.reads(task, shape)
        for sources, partitions in [reads] if isinstance(reads, Read) else reads:
            if not (_within(sources, shape.source_tasks) and _within(partitions, shape.partitions)):
                raise ValueError(
                    f"{_name(edge)} routes {Read(sources, partitions)} to task {task}. "
                    f"Both must be ranges with step 1 that fit {shape}."
                )
            if sources and partitions:
                route.reads.add(
                    first_source=sources.start,
                    end_source=sources.stop,
                    first_partition=partitions.start,
                    end_partition=partitions.stop,
                )
    return routed


def _within(given: object, limit: int) -> bool:
    return isinstance(given, range) and given.step == 1 and given.start >= 0 and given.stop <= limit
