"""What an edge input still needs, where that is, and when it may be tried again. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from minicluster.api.ports import Read, SourceOutput
from task_runtime.fetch.publishing import Location
from task_runtime.fetch.store import Segment

_FIRST_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 4.0


@dataclass(slots=True, eq=False)
class Want:
    """Adjacent partitions of one source task."""

    source: int
    partitions: range
    segments: Sequence[Segment] | None = None


@dataclass(slots=True, eq=False)
class Try:
    """A want, and one version of the output that can meet it."""

    want: Want
    output: SourceOutput
    location: Location
    failures: int = 0
    not_before: float = 0.0

    def back_off(self, now: float) -> None:
        delay = _FIRST_BACKOFF_SECONDS * 2 ** min(self.failures, 16)
        self.not_before = now + min(delay, _MAX_BACKOFF_SECONDS)
        self.failures += 1


class Wants:
    def __init__(self) -> None:
        self.outputs: dict[int, tuple[SourceOutput, Location]] = {}  # By source, unless retracted.
        self.tries: dict[Want, Try] = {}
        self._by_source: dict[int, list[Want]] = {}

    def begin(self, reads: Iterable[Read]) -> list[Want]:
        """The wants of these reads, in the order of delivery."""
        self._by_source = {}
        self.tries = {}
        for sources, partitions in sorted(reads, key=lambda read: read.partitions.start):
            runs = [partitions] if partitions.step == 1 else [range(p, p + 1) for p in partitions]
            for run in filter(None, runs):
                for source in sources:
                    self._by_source.setdefault(source, []).append(Want(source, run))
        for source, (output, location) in self.outputs.items():
            self._offer(source, output, location)
        return [want for source in sorted(self._by_source) for want in self._by_source[source]]

    def hear(self, news: Iterable[SourceOutput]) -> None:
        """What has been fetched is kept, retracted or not: the master knows who has read what."""
        for output in news:
            source = output.source
            if not output.retracted:
                location = Location.from_payload(output.payload)
                self.outputs[source] = output, location
                self._offer(source, output, location)
            elif source in self.outputs and self.outputs[source][0].attempt == output.attempt:
                del self.outputs[source]
                for want in self._by_source.get(source, ()):
                    self.tries.pop(want, None)

    def is_current(self, attempt: Try) -> bool:
        return self.tries.get(attempt.want) is attempt

    def meet(self, attempt: Try, segments: Sequence[Segment]) -> None:
        attempt.want.segments = segments
        self.tries.pop(attempt.want, None)

    def _offer(self, source: int, output: SourceOutput, location: Location) -> None:
        for want in self._by_source.get(source, ()):
            if want.segments is None:
                self.tries[want] = Try(want, output, location)
