"""What a DAG's records tell: states, progress, attempts and counters.

This fold is the one model behind results, progress bars and reports. States and causes are
Tez's names, as text.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from minicluster.api.counters import Counters
from minicluster.journal.vertex import (
    CAUSE_NAMES,
    STATE_NAMES,
    Attempt,
    VertexHistory,
    VertexStatus,
    dag_counter,
)
from minicluster.rpc import journal_pb2 as pb
from minicluster.rpc.plan_pb2 import DagPlan

__all__ = [
    "FINAL_STATES",
    "STATE_NAMES",
    "Attempt",
    "DAGStatus",
    "DagHistory",
    "VertexHistory",
    "VertexStatus",
    "dag_histories",
]

FINAL_STATES = frozenset({"SUCCEEDED", "FAILED", "KILLED", "ERROR"})
_CONTAINER_COUNTERS = {
    pb.ContainerChanged.ALLOCATED: "TOTAL_CONTAINER_ALLOCATION_COUNT",
    pb.ContainerChanged.LAUNCHED: "TOTAL_CONTAINER_LAUNCH_COUNT",
    pb.ContainerChanged.RELEASED: "TOTAL_CONTAINER_RELEASE_COUNT",
}


class InjectedFault(NamedTuple):
    description: str  # The fault's repr.
    nodes: tuple[str, ...]  # Those that it struck.
    time: float


class DAGStatus(NamedTuple):
    state: str
    vertices: dict[str, VertexStatus]
    waiting: str  # Why no task can start, if none can.
    diagnostics: str


class Load(NamedTuple):
    size_bytes: int
    records: int


class DagHistory:
    """One DAG, as far as the records applied so far go."""

    def __init__(self) -> None:
        self.number = 0
        self.name = ""
        self.plan = DagPlan()
        self.state = "NEW"
        self.cause: str | None = None
        self.diagnostics = ""
        self.waiting = ""
        self.submitted_at: float | None = None
        self.started_at: float | None = None
        self.finished_at: float | None = None
        self.faults: list[InjectedFault] = []
        self.vertices: dict[str, VertexHistory] = {}
        self.by_index: list[VertexHistory] = []
        self.routes: dict[int, pb.EdgeRouted] = {}  # By edge.
        self._container_counts: Counter[str] = Counter()
        self._launched_containers: set[str] = set()

    def status(self) -> DAGStatus:
        vertices = {name: vertex.status() for name, vertex in self.vertices.items()}
        return DAGStatus(self.state, vertices, self.waiting, self.diagnostics)

    def producers(self, vertex: VertexHistory) -> dict[int, VertexHistory]:
        """The source of each edge into `vertex`, by the edge's index."""
        edges = (edge for given in self.plan.vertices[vertex.index].inputs for edge in given.edges)
        return {edge: self.by_index[self.plan.edges[edge].source] for edge in edges}

    @functools.cached_property
    def _output_positions(self) -> list[int]:
        """Of each edge, among its source's."""
        numbers: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        return [next(numbers[edge.source]) for edge in self.plan.edges]

    def carried(self, edge: int) -> Load:
        """What the finished tasks of its source have written to it."""
        source = self.plan.edges[edge].source
        position = self._output_positions[edge]
        reports = (attempt.report for attempt in self.by_index[source].winners.values())
        outputs = [o for r in reports if r is not None for o in r.outputs[position : position + 1]]
        return Load(sum(o.size_bytes for o in outputs), sum(o.records for o in outputs))

    @property
    def counters(self) -> Counters:
        return self.sum_counters(vertex.flat_counters() for vertex in self.by_index)

    def sum_counters(self, of_vertices: Iterable[Mapping[str, int]]) -> Counters:
        totals: Counter[str] = Counter()
        for counters in of_vertices:
            totals.update(counters)
        placed = [attempt for vertex in self.by_index for attempt in vertex if attempt.node]
        containers = {attempt.container for attempt in placed}
        first_uses = len(containers & self._launched_containers)
        derived = {
            **self._container_counts,
            "TOTAL_CONTAINERS_USED": len(containers),
            "TOTAL_CONTAINER_REUSE_COUNT": len(placed) - first_uses,
            "NODE_USED_COUNT": len({attempt.node for attempt in placed}),
        }
        totals.update({dag_counter(name): n for name, n in derived.items() if n})
        return Counters(totals)

    def apply(self, record: pb.Record) -> None:
        kind = record.WhichOneof("event")
        match getattr(record, kind) if kind else None:
            case pb.AttemptStarted() as event:
                id = event.id
                self.by_index[id.vertex]._start(event, id, record.time, self.number)
            case pb.AttemptEnded() as event:
                id = event.id
                self.by_index[id.vertex]._end(event, id, record.time, self.number)
            case pb.AttemptReturned(id=id):
                self.by_index[id.vertex]._take_back(id, record.time)
            case pb.TasksReleased() as event:
                self.by_index[event.vertex]._release(event, record.time)
            case pb.TaskSpeculated(vertex=index, task=task):
                self.by_index[index]._speculate(task, record.time)
            case pb.VertexConfigured() as event:
                vertex = self.by_index[event.vertex]
                vertex.parallelism, vertex.configured = event.parallelism, event
            case pb.VertexChanged(vertex=index, state=state, cause=cause):
                self.by_index[index]._change(STATE_NAMES[state], CAUSE_NAMES.get(cause))
            case pb.EdgeRouted() as event:
                self.routes[event.edge] = event
            case pb.ContainerChanged(change=change) as event if change in _CONTAINER_COUNTERS:
                self._container_counts[_CONTAINER_COUNTERS[change]] += 1
                if change == pb.ContainerChanged.LAUNCHED:
                    self._launched_containers.add(event.container)
            case pb.FaultInjected(description=description, nodes=nodes):
                self.faults.append(InjectedFault(description, tuple(nodes), record.time))
            case pb.Waiting(reason=reason):
                self.waiting = reason
            case pb.DagSubmitted(plan=plan):
                self.number, self.name, self.plan = record.dag, plan.name, plan
                self.submitted_at = record.time
                self.by_index = [
                    VertexHistory(index, v.name, None if v.parallelism < 0 else v.parallelism)
                    for index, v in enumerate(plan.vertices)
                ]
                self.vertices = {vertex.name: vertex for vertex in self.by_index}
            case pb.DagStarted(held_containers=held):
                self.number, self.state, self.started_at = record.dag, "RUNNING", record.time
                self._container_counts["INITIAL_HELD_CONTAINERS"] = held
            case pb.CommitStarted() if self.state == "RUNNING":
                if all(v.state in ("SUCCEEDED", "COMMITTING") for v in self.by_index):
                    self.state = "COMMITTING"
            case pb.DagTerminating(diagnostics=diagnostics):
                self.state, self.diagnostics = "TERMINATING", diagnostics
            case pb.DagFinished() as event:
                self._finish(event, record.time)

    def _finish(self, event: pb.DagFinished, time: float) -> None:
        self.state, self.cause = STATE_NAMES[event.state], CAUSE_NAMES.get(event.cause)
        self.diagnostics, self.waiting, self.finished_at = event.diagnostics, "", time
        # A master that died could not record the end of what was still running.
        for vertex in self.by_index:
            if vertex.state not in FINAL_STATES and event.state != pb.SUCCEEDED:
                vertex._change("KILLED", "DAG_TERMINATED")
            vertex._end_running(time)

    def lose_track(self, time: float) -> None:
        """The journal breaks off here, so what had not ended is UNKNOWN."""
        self.state, self.waiting, self.finished_at = "UNKNOWN", "", time
        for vertex in self.by_index:
            if vertex.state not in FINAL_STATES:
                vertex._change("UNKNOWN", None)
            vertex._lose_track(time)


def dag_histories(records: Iterable[bytes]) -> dict[int, DagHistory]:
    """The DAGs in an application's journal, by number."""
    histories: dict[int, DagHistory] = {}
    for record in map(pb.Record.FromString, records):
        if record.dag:
            if record.dag not in histories:
                histories[record.dag] = DagHistory()
            histories[record.dag].apply(record)
    return histories
