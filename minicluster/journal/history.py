"""What a DAG's records tell: states, progress, attempts and counters.

This fold is the one model behind results, progress bars and reports. States and causes are
Tez's names, as text.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from minicluster.api.counters import DAG_COUNTER, SEPARATOR, TASK_COUNTER, Counters
from minicluster.rpc import journal_pb2 as pb

FINAL_STATES = frozenset({"SUCCEEDED", "FAILED", "KILLED", "ERROR"})
STATE_NAMES = {number: name for name, number in pb.State.items()}
_CAUSE_NAMES = {number: name for name, number in pb.Cause.items() if number}
_LOCALITY_NAMES = {number: name for name, number in pb.Locality.items() if number}
_CONTAINER_COUNTERS = {
    pb.ContainerChanged.ALLOCATED: "TOTAL_CONTAINER_ALLOCATION_COUNT",
    pb.ContainerChanged.LAUNCHED: "TOTAL_CONTAINER_LAUNCH_COUNT",
    pb.ContainerChanged.RELEASED: "TOTAL_CONTAINER_RELEASE_COUNT",
}


def _dag_counter(name: str) -> str:
    return DAG_COUNTER + SEPARATOR + name


@dataclass(slots=True)
class Attempt:
    """One try at a task. One that was killed while it waited has no node."""

    task: int
    number: int
    state: str = "RUNNING"
    cause: str | None = None
    node: str | None = None
    pid: int | None = None
    container: str | None = None
    locality: str | None = None  # DATA_LOCAL, RACK_LOCAL or OTHER_LOCAL, if the task had a hint.
    started_at: float | None = field(default=None, repr=False)
    ended_at: float | None = field(default=None, repr=False)
    diagnostics: str = field(default="", repr=False)
    reported: Mapping[str, int] = field(default_factory=dict, repr=False)
    dag: int = field(default=0, repr=False)
    vertex: int = field(default=0, repr=False)  # Its index in the plan.

    @property
    def key(self) -> tuple[int, int, int, int]:
        return self.dag, self.vertex, self.task, self.number

    @property
    def counters(self) -> Counters:
        return Counters(self.flat_counters())

    def flat_counters(self) -> dict[str, int]:
        place = {_dag_counter(f"{self.locality}_TASKS"): 1} if self.locality else {}
        return dict(self.reported.items()) | place


class VertexStatus(NamedTuple):
    state: str
    parallelism: int | None  # None until it is decided.
    succeeded: int  # Tasks.
    running: int  # This and the next two count attempts.
    failed: int
    killed: int


class DAGStatus(NamedTuple):
    state: str
    vertices: dict[str, VertexStatus]
    waiting: str  # Why no task can start, if none can.
    diagnostics: str


class VertexHistory:
    def __init__(self, name: str, parallelism: int | None) -> None:
        self.name = name
        self.state = "NEW"
        self.cause: str | None = None
        self.parallelism = parallelism
        self._attempts: dict[tuple[int, int], Attempt] = {}
        self._winners: dict[int, Attempt] = {}
        self._running = 0
        self._speculations = 0
        # An attempt whose output was lost counts as succeeded, and again as failed or killed.
        self._endings: Counter[str] = Counter()

    def __repr__(self) -> str:
        return f"<vertex {self.name!r}: {self.state}, {self.parallelism} tasks>"

    @property
    def attempts(self) -> list[Attempt]:
        """By task, then number."""
        return [self._attempts[key] for key in sorted(self._attempts)]

    @property
    def counters(self) -> Counters:
        return Counters(self.flat_counters())

    def status(self) -> VertexStatus:
        failed, killed = self._endings["FAILED"], self._endings["KILLED"]
        done = len(self._winners)
        return VertexStatus(self.state, self.parallelism, done, self._running, failed, killed)

    def flat_counters(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for attempt in self._winners.values():
            totals.update(attempt.flat_counters())
        derived = {_dag_counter(f"NUM_{state}_TASKS"): n for state, n in self._endings.items()}
        launched = sum(attempt.node is not None for attempt in self._attempts.values())
        derived[_dag_counter("TOTAL_LAUNCHED_TASKS")] = launched
        derived[TASK_COUNTER + SEPARATOR + "NUM_SPECULATIONS"] = self._speculations
        totals.update({key: n for key, n in derived.items() if n})
        return totals

    def _start(self, event: pb.AttemptStarted, time: float, dag: int) -> None:
        task, number = event.id.task, event.id.number
        self._attempts[task, number] = Attempt(
            task,
            number,
            node=event.node,
            pid=event.pid,
            container=event.container,
            locality=_LOCALITY_NAMES.get(event.locality),
            started_at=time,
            dag=dag,
            vertex=event.id.vertex,
        )
        self._running += 1

    def _take_back(self, event: pb.AttemptReturned) -> None:
        if self._attempts.pop((event.id.task, event.id.number), None):
            self._running -= 1

    def _end(self, event: pb.AttemptEnded, time: float) -> None:
        task, number = event.id.task, event.id.number
        attempt = self._attempts.get((task, number))
        if attempt is None:
            attempt = self._attempts[task, number] = Attempt(task, number, "START_WAIT")
        if attempt.state == "RUNNING":
            self._running -= 1
        if attempt.ended_at is None:
            attempt.ended_at, attempt.reported = time, event.counters
        attempt.state = STATE_NAMES[event.state]
        attempt.cause = _CAUSE_NAMES.get(event.cause)
        attempt.diagnostics = event.diagnostics
        self._endings[attempt.state] += 1
        if event.state == pb.SUCCEEDED:
            self._winners[task] = attempt
        elif self._winners.get(task) is attempt:
            del self._winners[task]


class DagHistory:
    """One DAG, as far as the records applied so far go."""

    def __init__(self) -> None:
        self.name = ""
        self.state = "NEW"
        self.cause: str | None = None
        self.diagnostics = ""
        self.waiting = ""
        self.submitted_at: float | None = None
        self.finished_at: float | None = None
        self.vertices: dict[str, VertexHistory] = {}
        self._by_index: list[VertexHistory] = []
        self._container_counts: Counter[str] = Counter()
        self._launched_containers: set[str] = set()

    def status(self) -> DAGStatus:
        vertices = {name: vertex.status() for name, vertex in self.vertices.items()}
        return DAGStatus(self.state, vertices, self.waiting, self.diagnostics)

    @property
    def counters(self) -> Counters:
        totals: Counter[str] = Counter()
        for vertex in self._by_index:
            totals.update(vertex.flat_counters())
        placed = [a for vertex in self._by_index for a in vertex._attempts.values() if a.node]
        containers = {attempt.container for attempt in placed}
        first_uses = len(containers & self._launched_containers)
        derived = {
            **self._container_counts,
            "TOTAL_CONTAINERS_USED": len(containers),
            "TOTAL_CONTAINER_REUSE_COUNT": len(placed) - first_uses,
            "NODE_USED_COUNT": len({attempt.node for attempt in placed}),
        }
        totals.update({_dag_counter(name): n for name, n in derived.items() if n})
        return Counters(totals)

    def apply(self, record: pb.Record) -> None:
        kind = record.WhichOneof("event")
        match getattr(record, kind) if kind else None:
            case pb.AttemptStarted() as event:
                self._by_index[event.id.vertex]._start(event, record.time, record.dag)
            case pb.AttemptEnded() as event:
                self._by_index[event.id.vertex]._end(event, record.time)
            case pb.AttemptReturned() as event:
                self._by_index[event.id.vertex]._take_back(event)
            case pb.TaskSpeculated(vertex=index):
                self._by_index[index]._speculations += 1
            case pb.VertexConfigured(vertex=index, parallelism=parallelism):
                self._by_index[index].parallelism = parallelism
            case pb.VertexChanged(vertex=index, state=state, cause=cause):
                vertex = self._by_index[index]
                vertex.state, vertex.cause = STATE_NAMES[state], _CAUSE_NAMES.get(cause)
            case pb.ContainerChanged(change=change) as event if change in _CONTAINER_COUNTERS:
                self._container_counts[_CONTAINER_COUNTERS[change]] += 1
                if change == pb.ContainerChanged.LAUNCHED:
                    self._launched_containers.add(event.container)
            case pb.Waiting(reason=reason):
                self.waiting = reason
            case pb.DagSubmitted(plan=plan):
                self.name, self.submitted_at = plan.name, record.time
                self._by_index = [
                    VertexHistory(v.name, None if v.parallelism < 0 else v.parallelism)
                    for v in plan.vertices
                ]
                self.vertices = {vertex.name: vertex for vertex in self._by_index}
            case pb.DagStarted(held_containers=held):
                self.state = "RUNNING"
                self._container_counts["INITIAL_HELD_CONTAINERS"] = held
            case pb.CommitStarted() if self.state == "RUNNING":
                if all(v.state in ("SUCCEEDED", "COMMITTING") for v in self._by_index):
                    self.state = "COMMITTING"
            case pb.DagTerminating(diagnostics=diagnostics):
                self.state, self.diagnostics = "TERMINATING", diagnostics
            case pb.DagFinished() as event:
                self._finish(event, record.time)

    def _finish(self, event: pb.DagFinished, time: float) -> None:
        self.state, self.cause = STATE_NAMES[event.state], _CAUSE_NAMES.get(event.cause)
        self.diagnostics, self.waiting, self.finished_at = event.diagnostics, "", time
        # A master that died could not record the end of what was still running.
        for vertex in self._by_index:
            if vertex.state not in FINAL_STATES and event.state != pb.SUCCEEDED:
                vertex.state, vertex.cause = "KILLED", "DAG_TERMINATED"
            for attempt in vertex.attempts if vertex._running else ():
                if attempt.state == "RUNNING":
                    ended = pb.AttemptEnded(
                        id=pb.AttemptId(task=attempt.task, number=attempt.number),
                        state=pb.KILLED,
                        cause=pb.TERMINATED_AT_SHUTDOWN,
                    )
                    vertex._end(ended, time)


def dag_histories(records: Iterable[bytes]) -> dict[int, DagHistory]:
    """The DAGs in an application's journal, by number."""
    histories: dict[int, DagHistory] = {}
    for record in map(pb.Record.FromString, records):
        if record.dag:
            if record.dag not in histories:
                histories[record.dag] = DagHistory()
            histories[record.dag].apply(record)
    return histories
