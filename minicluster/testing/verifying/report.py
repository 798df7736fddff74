"""What `verify` tells its user."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from minicluster.api.recording import PAIR
from minicluster.cli.output import printable
from minicluster.journal.words import count
from minicluster.testing.job_code import Line
from minicluster.testing.verifying.comparing import Mismatch
from minicluster.testing.verifying.conditions import MEANINGS, Condition, Step, Trial
from minicluster.testing.verifying.outcomes import Record, VertexRun

_RECORDS_SHOWN = 4
_LINES_SHOWN = 4
_RECORD_WIDTH = 160
_WIDTH = 96


class Cause(NamedTuple):
    what: str
    cure: str
    lines: Sequence[Line] = ()


class Hazard(NamedTuple):
    """A bug that no run on one machine has to show."""

    vertex: VertexRun
    deed: str  # Follows the vertex's name.
    cause: Cause


@dataclass(frozen=True)
class Finding:
    """A difference, narrowed down and explained. Its `str` is the report."""

    dag: str
    conditions: list[str]  # As `only` takes them. Empty if the clean run shows it.
    seed: int
    vertex: str | None  # The first whose output differs, or that fails.
    missing: list[str]  # Some records of the clean run, and of the other.
    extra: list[str]
    cause: str
    cure: str
    lines: list[str]  # The suspects in the job's code.
    replay: str
    headline: str = field(repr=False)
    evidence: str = field(repr=False)

    def __str__(self) -> str:
        suspects = "".join(f"\n    {line}" for line in self.lines)
        parts = [
            self.headline,
            self.evidence,
            _wrap(f"Likely cause: {self.cause}") + suspects,
            _wrap(f"Cure: {self.cure}"),
            f"Replay: {self.replay}",
        ]
        return printable("\n\n".join(filter(None, parts)))


@dataclass
class Report:
    """What `verify` returns when nothing differs."""

    tried: list[str] = field(default_factory=list)  # A line for each varied run.
    cautions: list[str] = field(default_factory=list)  # Risks that need not be bugs.


def finding(
    dag: str, trial: Trial, mismatch: Mismatch, cause: Cause, replay: str, headline: str = ""
) -> Finding:
    verb = "fails" if mismatch.error else "gives another result"
    when = "".join(f"\n    {_meaning(step)}" for step in trial.steps)
    missing, extra = _samples(mismatch)
    return Finding(
        dag,
        [repr(step) for step in trial.steps],
        trial.seed,
        mismatch.vertex.name if mismatch.vertex else None,
        missing,
        extra,
        cause.what,
        cause.cure,
        [str(line) for line in dict.fromkeys(cause.lines)][:_LINES_SHOWN],
        replay,
        headline or f"DAG {dag!r} {verb} when{when}",
        "\n".join(_evidence(mismatch, missing, extra)),
    )


def _meaning(step: Step) -> str:
    if isinstance(step, Condition):
        return f"{MEANINGS[step.name]}  [{step!r}]"
    return f"this fault strikes: {step!r}"


def _evidence(mismatch: Mismatch, missing: list[str], extra: list[str]) -> Iterator[str]:
    place = f"vertex {mismatch.vertex.name!r}" if mismatch.vertex else "the job"
    if mismatch.error:
        yield f"First failure: {place}."
        yield textwrap.indent(str(mismatch.error).rstrip(), "    ")
    elif missing or extra:
        yield f"First difference: {place}, in {mismatch.what}."
        total = count(mismatch.total, "record")
        yield f"  Only in the clean run: {len(mismatch.missing):,} of {total}"
        yield from (f"    - {record}" for record in missing)
        yield f"  Only in this run: {count(len(mismatch.extra), 'record')}"
        yield from (f"    + {record}" for record in extra)
        if mismatch.reaches:
            yield f"  The difference goes on to {mismatch.reaches}."


def _samples(mismatch: Mismatch) -> tuple[list[str], list[str]]:
    """Records whose key is on both sides come first, so that the two lists can be compared."""
    sides = mismatch.missing, mismatch.extra
    ours, theirs = ({values[:1] for _, values in side} for side in sides)
    common = ours & theirs

    def rank(record: Record) -> tuple[Any, ...]:
        key = record[1][:1]
        is_number = bool(key) and isinstance(key[0], int | float)
        return key not in common, key[0] if is_number else 0, repr(record[1])

    missing, extra = (list(map(_show, sorted(side, key=rank)[:_RECORDS_SHOWN])) for side in sides)
    return missing, extra


def _show(record: Record) -> str:
    columns, values = record
    is_pair = columns in (PAIR, ("counter", "value"))
    text = repr(values if is_pair else dict(zip(columns, values, strict=True)))
    return text if len(text) <= _RECORD_WIDTH else text[:_RECORD_WIDTH] + "..."


def _wrap(text: str) -> str:
    return textwrap.fill(
        text, _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
