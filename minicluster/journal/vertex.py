"""One vertex's part of the history: its tasks and their attempts."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from minicluster.api.counters import DAG_COUNTER, SEPARATOR, TASK_COUNTER, Counters
from minicluster.rpc import journal_pb2 as pb

STATE_NAMES = {number: name for name, number in pb.State.items()}
CAUSE_NAMES = {number: name for name, number in pb.Cause.items() if number}
_LOCALITY_NAMES = {number: name for name, number in pb.Locality.items() if number}


def dag_counter(name: str) -> str:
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
    dag: int = field(default=0, repr=False)
    vertex: int = field(default=0, repr=False)  # Its index in the plan.
    queued_at: float | None = field(default=None, repr=False)  # Since when it wanted a container.
    started_at: float | None = field(default=None, repr=False)
    ended_at: float | None = field(default=None, repr=False)
    retracted_at: float | None = field(default=None, repr=False)  # When its success was undone.
    speculative: bool = field(default=False, repr=False)
    diagnostics: str = field(default="", repr=False)
    report: pb.AttemptEnded | None = field(default=None, repr=False)  # Of its first ending.

    @property
    def key(self) -> tuple[int, int, int, int]:
        return self.dag, self.vertex, self.task, self.number

    @property
    def reported(self) -> Mapping[str, int]:
        return {} if self.report is None else self.report.counters

    @property
    def counters(self) -> Counters:
        return Counters(self.flat_counters())

    def flat_counters(self) -> dict[str, int]:
        place = {dag_counter(f"{self.locality}_TASKS"): 1} if self.locality else {}
        return dict(self.reported.items()) | place


class VertexStatus(NamedTuple):
    state: str
    parallelism: int | None  # None until it is decided.
    succeeded: int  # Tasks.
    running: int  # This and the next two count attempts.
    failed: int
    killed: int


class VertexHistory:
    def __init__(self, index: int, name: str, parallelism: int | None) -> None:
        self.index = index
        self.name = name
        self.state = "NEW"
        self.cause: str | None = None
        self.parallelism = parallelism
        self.configured: pb.VertexConfigured | None = None
        self.released = 0  # Tasks that its manager has let go.
        self.queued: dict[int, float] = {}  # Tasks that want a container, and since when.
        self.winners: dict[int, Attempt] = {}  # By task: the attempt whose output counts.
        self._attempts: dict[tuple[int, int], Attempt] = {}
        self._running = 0
        self._speculations = 0
        self._next_is_speculative: set[int] = set()
        # An attempt whose output was lost counts as succeeded, and again as failed or killed.
        self._endings: Counter[str] = Counter()

    def __repr__(self) -> str:
        return f"<vertex {self.name!r}: {self.state}, {self.parallelism} tasks>"

    @property
    def attempts(self) -> list[Attempt]:
        """By task, then number."""
        return [self._attempts[key] for key in sorted(self._attempts)]

    def __iter__(self) -> Iterator[Attempt]:
        """Its attempts, in the order in which they started."""
        return iter(self._attempts.values())

    def attempts_of(self, task: int) -> list[Attempt]:
        found = (self._attempts.get((task, number)) for number in itertools.count())
        return list(filter(None, itertools.takewhile(bool, found)))

    @property
    def counters(self) -> Counters:
        return Counters(self.flat_counters())

    def status(self) -> VertexStatus:
        failed, killed = self._endings["FAILED"], self._endings["KILLED"]
        done = len(self.winners)
        return VertexStatus(self.state, self.parallelism, done, self._running, failed, killed)

    def flat_counters(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for attempt in self.winners.values():
            reported = attempt.reported
            for key in reported:
                totals[key] += reported[key]
        places = Counter(attempt.locality for attempt in self.winners.values())
        derived = {dag_counter(f"{place}_TASKS"): n for place, n in places.items() if place}
        derived |= {dag_counter(f"NUM_{state}_TASKS"): n for state, n in self._endings.items()}
        derived[dag_counter("TOTAL_LAUNCHED_TASKS")] = sum(a.node is not None for a in self)
        derived[TASK_COUNTER + SEPARATOR + "NUM_SPECULATIONS"] = self._speculations
        totals.update({key: n for key, n in derived.items() if n})
        return totals

    # The fold, which is the DAG's to call.

    def _release(self, event: pb.TasksReleased, time: float) -> None:
        self.released += len(event.tasks)
        self.queued.update(dict.fromkeys(event.tasks, time))

    def _speculate(self, task: int, time: float) -> None:
        self._speculations += 1
        self._next_is_speculative.add(task)
        self.queued[task] = time

    def _start(self, event: pb.AttemptStarted, id: pb.AttemptId, time: float, dag: int) -> None:
        task, number = id.task, id.number
        attempt = self._attempts[task, number] = Attempt(
            task,
            number,
            "RUNNING",
            None,
            event.node,
            event.pid,
            event.container,
            _LOCALITY_NAMES.get(event.locality),
            dag,
            self.index,
            self.queued.pop(task, time),
            time,
        )
        self._running += 1
        if task in self._next_is_speculative:
            self._next_is_speculative.remove(task)
            attempt.speculative = True

    def _take_back(self, id: pb.AttemptId, time: float) -> None:
        if attempt := self._attempts.pop((id.task, id.number), None):
            self._running -= 1
            self.queued[id.task] = attempt.queued_at or time

    def _end(self, event: pb.AttemptEnded, id: pb.AttemptId, time: float, dag: int) -> None:
        task, number = id.task, id.number
        attempt = self._attempts.get((task, number))
        if attempt is None:
            attempt = self._attempts[task, number] = Attempt(task, number, "START_WAIT")
            attempt.dag, attempt.vertex = dag, self.index
            attempt.queued_at = self.queued.pop(task, time)
            self._next_is_speculative.discard(task)
        elif attempt.state == "RUNNING":
            self._running -= 1
        if attempt.ended_at is None:
            attempt.ended_at, attempt.report = time, event
        else:
            attempt.retracted_at = time
        state = attempt.state = STATE_NAMES[event.state]
        self._endings[state] += 1
        if state == "SUCCEEDED":
            self.winners[task] = attempt
            return
        attempt.cause, attempt.diagnostics = CAUSE_NAMES.get(event.cause), event.diagnostics
        if self.winners.get(task) is attempt:
            del self.winners[task]
        is_covered = any(a.state in ("RUNNING", "SUCCEEDED") for a in self.attempts_of(task))
        if self.state in ("RUNNING", "SUCCEEDED") and not (is_covered or event.fatal):
            self.queued.setdefault(task, time)

    def _change(self, state: str, cause: str | None) -> None:
        self.state, self.cause = state, cause
        if state == "SUCCEEDED":
            self.queued.clear()  # Of tasks whose failure is tolerated.

    def _end_running(self, time: float) -> None:
        for attempt in self.attempts if self._running else ():
            if attempt.state == "RUNNING":
                id = pb.AttemptId(task=attempt.task, number=attempt.number)
                ended = pb.AttemptEnded(state=pb.KILLED, cause=pb.TERMINATED_AT_SHUTDOWN)
                self._end(ended, id, time, attempt.dag)
        self.queued.clear()

    def _lose_track(self, time: float) -> None:
        for attempt in self:
            if attempt.state == "RUNNING":
                attempt.state, attempt.ended_at = "UNKNOWN", time
        self._running = 0
        self.queued.clear()
