"""A container that speaks the umbilical's protocol, and leaves what tasks do to a model."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from am.backends.simulated.clock import Clock
from minicluster.api.ports import SourceOutput
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc import umbilical_pb2 as umbilical
from minicluster.rpc.announcements import Announcements, News

_FETCH_RETRY_S = 0.5


@dataclass(eq=False)
class SimulatedAttempt:
    assignment: umbilical.Assignment
    spec: umbilical.VertexSpec
    node: str
    # The rest are by input, then source task.
    missing: list[set[int]]
    announced: dict[tuple[int, int], SourceOutput] = field(default_factory=dict)
    fetched: dict[tuple[int, int], SourceOutput] = field(default_factory=dict)
    working: bool = False
    retry_planned: bool = False


class FetchFailure(NamedTuple):
    damaged: bool


class TaskModel(Protocol):
    def fetch(self, reader: SimulatedAttempt, output: SourceOutput) -> FetchFailure | None:
        """Whether the output can be read now."""

    def work(self, attempt: SimulatedAttempt) -> journal.AttemptEnded:
        """How the attempt ends, `run_seconds` after it has all its inputs."""


class SimulatedContainer:
    def __init__(
        self,
        node: str,
        clock: Clock,
        model: TaskModel,
        report: Callable[[umbilical.FromContainer], None],
    ) -> None:
        self.node = node
        self.alive = True
        self.attempts: deque[SimulatedAttempt] = deque()  # The first is running.
        self._clock = clock
        self._model = model
        self._report = report
        self._specs: dict[int, umbilical.VertexSpec] = {}
        self._announcements = Announcements()

    def deliver(self, message: umbilical.ToContainer) -> None:
        self._specs.update({spec.vertex: spec for spec in message.vertices})
        for assignment in message.assignments:
            missing = [self.awaited(route) for route in assignment.routes]
            spec = self._specs[assignment.id.vertex]
            self.attempts.append(SimulatedAttempt(assignment, spec, self.node, missing))
        for update, news in self._announcements.read(message):
            for attempt in self.attempts:
                if attempt.assignment.id == update.id:
                    self.note(attempt, update.input, news)
        if message.reclaim and len(self.attempts) > 1:
            self._tell(returned=self._give_back(keep=1))
        self._proceed()

    def awaited(self, route: journal.Route) -> set[int]:
        return {s for read in route.reads for s in range(read.first_source, read.end_source)}

    def note(self, attempt: SimulatedAttempt, input: int, news: News) -> None:
        for output in news:
            if output.retracted:
                attempt.announced.pop((input, output.source), None)
            elif output.source in attempt.missing[input]:
                attempt.announced[input, output.source] = output

    def _tell(self, **fields: Any) -> None:
        if self.alive:
            self._report(umbilical.FromContainer(**fields))

    def _give_back(self, keep: int) -> list[journal.AttemptId]:
        return [self.attempts.pop().assignment.id for _ in range(len(self.attempts) - keep)]

    def _proceed(self) -> None:
        if not (self.alive and self.attempts) or (attempt := self.attempts[0]).working:
            return
        for (input, source), output in list(attempt.announced.items()):
            del attempt.announced[input, source]
            self._fetch(attempt, input, output)
        if not any(attempt.missing):
            attempt.working = True
            ended = self._model.work(attempt)
            self._clock.after(ended.run_seconds, self._end, ended)

    def _fetch(self, attempt: SimulatedAttempt, input: int, output: SourceOutput) -> None:
        failure = self._model.fetch(attempt, output) if output.payload else None
        if failure is None:
            attempt.missing[input].remove(output.source)
            attempt.fetched[input, output.source] = output
            return
        error = umbilical.ReadError(
            id=attempt.assignment.id,
            input=input,
            source=output.source,
            source_attempt=output.attempt,
            damaged=failure.damaged,
        )
        self._tell(read_errors=[error])
        attempt.announced[input, output.source] = output
        if not attempt.retry_planned:
            attempt.retry_planned = True
            self._clock.after(_FETCH_RETRY_S, self._retry, attempt)

    def _retry(self, attempt: SimulatedAttempt) -> None:
        attempt.retry_planned = False
        self._proceed()

    def _end(self, ended: journal.AttemptEnded) -> None:
        self.attempts.popleft()
        returned = self._give_back(keep=0) if ended.state != journal.SUCCEEDED else []
        self._tell(ended=[ended], returned=returned)
        self._proceed()
