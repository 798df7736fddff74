"""What an edge input still needs, where that is, and when it may be tried again. No I/O."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple

from minicluster.api.ports import Read, SourceOutput
from task_runtime.fetch.segments import Arrival

_FIRST_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 4.0


class _Retry(NamedTuple):
    output: SourceOutput
    failures: int
    not_before: float


@dataclass(slots=True, eq=False)
class Want:
    """The same adjacent partitions of any number of source tasks."""

    partitions: range
    asked: range  # With those that are fetched for other attempts.
    unmet: set[int] = field(default_factory=set)
    arrived: dict[int, Arrival] = field(default_factory=dict)  # By source, until delivered.
    retries: dict[int, _Retry] = field(default_factory=dict)

    def failures(self, output: SourceOutput) -> int:
        retry = self.retries.get(output.source)
        return retry.failures if retry and retry.output is output else 0

    def back_off(self, output: SourceOutput, now: float) -> None:
        failures = self.failures(output)
        delay = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures, 16), _MAX_BACKOFF_SECONDS)
        self.retries[output.source] = _Retry(output, failures + 1, now + delay)

    def not_before(self, output: SourceOutput) -> float:
        return self.retries[output.source].not_before if self.failures(output) else 0.0


class Wants:
    def __init__(self) -> None:
        self.outputs: dict[int, SourceOutput] = {}  # By source, unless retracted.
        self.retracted: dict[int, SourceOutput] = {}  # The last of each source.
        self._wants: list[Want] = []

    def begin(self, reads: Iterable[Read]) -> list[tuple[int, Want]]:
        """Each source of each want of these reads, in the order of delivery."""
        by_run: defaultdict[range, list[Want]] = defaultdict(list)
        for sources, partitions in reads:
            runs = [partitions] if partitions.step == 1 else [range(p, p + 1) for p in partitions]
            for run in filter(None, runs):
                wants = by_run[run]
                # What is routed here twice is delivered twice.
                if not wants or not wants[-1].unmet.isdisjoint(sources):
                    wants.append(Want(run, run))
                wants[-1].unmet.update(sources)
        self._wants = sorted(chain(*by_run.values()), key=lambda want: want.partitions.start)
        pairs = chain(*(zip(want.unmet, repeat(want)) for want in self._wants))
        return sorted(pairs, key=itemgetter(0))

    def single(self) -> Want | None:
        """The want, if there is only one, and that of one partition."""
        is_single = len(self._wants) == 1 and len(self._wants[0].partitions) == 1
        return self._wants[0] if is_single else None

    def hear(self, news: Iterable[SourceOutput]) -> None:
        """What has been fetched is kept, retracted or not: the master knows who has read what."""
        outputs = self.outputs
        for output in news:
            if not output.retracted:
                outputs[output.source] = output
            elif output.source in outputs and outputs[output.source].attempt == output.attempt:
                self.retracted[output.source] = outputs.pop(output.source)

    def due(self, now: float) -> Iterator[tuple[Want, list[SourceOutput]]]:
        """The outputs to try now, lowest source first."""
        for want in self._wants:
            due = list(map(self.outputs.__getitem__, sorted(self.outputs.keys() & want.unmet)))
            if want.retries:
                due = [output for output in due if want.not_before(output) <= now]
            if due:
                yield want, due

    def next_due(self) -> float:
        """When there will be something to try, without further news."""
        soonest = math.inf
        self._wants = [want for want in self._wants if want.unmet]
        for want in self._wants:
            for source in self.outputs.keys() & want.unmet:
                if not (soonest := min(soonest, want.not_before(self.outputs[source]))):
                    return soonest
        return soonest

    def is_current(self, output: SourceOutput) -> bool:
        return self.outputs.get(output.source) is output
