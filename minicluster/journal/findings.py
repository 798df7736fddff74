"""What is worth pointing out in a DAG's history: failures, stragglers, skew and spills."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from minicluster.api.config import master, sorting
from minicluster.api.counters import SEPARATOR, TASK_COUNTER, CounterGroup
from minicluster.journal.history import Attempt, VertexHistory
from minicluster.journal.timing import work_seconds
from minicluster.journal.words import count, duration, gist, size

# A task stands out at this many times the median, and by a margin that someone could notice.
_OUTLIER_RATIO = 2
_SLOW_MARGIN_S = 0.25
_SKEW_MARGIN_BYTES = 256 * 1024
_MOST_KINDS_OF_FAILURE = 5
_NEEDS_NO_WORD = ("TERMINATED_AT_SHUTDOWN", "TERMINATED_BY_CLIENT", "OWN_TASK_FAILURE")
_RACE_LOST = ("TERMINATED_EFFECTIVE_SPECULATION", "TERMINATED_INEFFECTIVE_SPECULATION")
_IN_WORDS = {"TERMINATED_AT_RECOVERY": "The application master was lost."}


class Finding(NamedTuple):
    kind: str  # "failure", "rerun", "speculation", "slow", "skew" or "spill".
    text: str
    advice: str = ""
    attempt: Attempt | None = None  # The one to look at.


def task_counter_key(name: str) -> str:
    return TASK_COUNTER + SEPARATOR + name


def _counted(name: str) -> Callable[[Attempt], int]:
    key = task_counter_key(name)
    return lambda attempt: attempt.reported.get(key, 0)


def findings(vertex: VertexHistory, totals: CounterGroup) -> Iterator[Finding]:
    """`totals` is the vertex's TaskCounter group."""
    yield from _setbacks(vertex)
    if totals["NUM_SPECULATIONS"]:
        yield _speculation(vertex, totals["NUM_SPECULATIONS"])
    fetched = _counted("SHUFFLE_BYTES_DECOMPRESSED")
    skew = _outlier(vertex, fetched, _SKEW_MARGIN_BYTES) if totals["SHUFFLE_BYTES"] else None
    if slow := _outlier(vertex, work_seconds, _SLOW_MARGIN_S):
        attempt, seconds, median = slow
        is_skewed = skew and skew[0] is attempt
        yield Finding(
            "slow",
            f"Task {attempt.task} of {vertex.name!r} worked for {duration(seconds)} on "
            f"{attempt.node}; the median of the others is {duration(median)}.",
            "It had the most input."
            if is_skewed
            else f"If the node is to blame and not the data, {master.SPECULATION.name} helps.",
            attempt,
        )
    if skew:
        attempt, most, median = skew
        yield Finding(
            "skew",
            f"The partitions of {vertex.name!r} are skewed: task {attempt.task} read {size(most)}, "
            f"{most / totals['SHUFFLE_BYTES_DECOMPRESSED']:.0%} of all; the median of the others "
            f"is {size(median)}.",
            "Look for a hot key. Give the edge a combiner, or spread that key over several tasks.",
            attempt,
        )
    yield from _spills(vertex, totals)


def _setbacks(vertex: VertexHistory) -> Iterator[Finding]:
    alike: dict[tuple[str, str | None, str], list[Attempt]] = defaultdict(list)
    for attempt in vertex:
        if attempt.cause and attempt.cause not in _NEEDS_NO_WORD + _RACE_LOST:
            alike[attempt.state, attempt.cause, gist(attempt.diagnostics)].append(attempt)
    ranked = sorted(alike.items(), key=lambda item: (item[0][0] != "FAILED", -len(item[1])))
    for (state, cause, why), attempts in ranked[:_MOST_KINDS_OF_FAILURE]:
        first = attempts[0]
        who = count(len(attempts), "attempt") if attempts[1:] else f"Task {first.task}"
        what = "failed" if state == "FAILED" else "had to run again"
        yield Finding(
            "failure" if state == "FAILED" else "rerun",
            f"{who} of {vertex.name!r} {what}: {why or _IN_WORDS.get(cause or '', cause)}",
            attempt=first,
        )
    if rest := [a for _, attempts in ranked[_MOST_KINDS_OF_FAILURE:] for a in attempts]:
        text = f"{count(len(rest), 'more attempt')} of {vertex.name!r} ended for other reasons."
        yield Finding("failure", text, attempt=rest[0])


def _speculation(vertex: VertexHistory, speculations: int) -> Finding:
    won = [attempt for attempt in vertex.winners.values() if attempt.speculative]
    text = f"{vertex.name!r} had {count(speculations, 'speculative attempt')}; {len(won):,} won."
    return Finding("speculation", text, attempt=won[0] if won else None)


def _outlier(
    vertex: VertexHistory, measure: Callable[[Attempt], float], margin: float
) -> tuple[Attempt, float, float] | None:
    """The task with the most, if it stands out; its figure; and the median of the others."""
    attempts = list(vertex.winners.values())
    if len(attempts) < 2:
        return None
    values = list(map(measure, attempts))
    top = values.index(max(values))
    most = values.pop(top)
    median = statistics.median(values)
    stands_out = most >= max(_OUTLIER_RATIO * median, median + margin)
    return (attempts[top], most, median) if stands_out else None


def _spills(vertex: VertexHistory, totals: CounterGroup) -> Iterator[Finding]:
    for counter, what, advice in (
        (
            "ADDITIONAL_SPILLS_BYTES_WRITTEN",
            "spilled {} to disk while sorting",
            f"Raise {sorting.SORT_MB.name} and the vertex's memory_mb, or use more tasks.",
        ),
        (
            "SHUFFLE_BYTES_TO_DISK",
            "spilled {} of fetched input to disk",
            "Raise the vertex's memory_mb, or use more tasks.",
        ),
    ):
        if totals[counter]:
            measure = _counted(counter)
            spillers = list(filter(measure, vertex.winners.values()))
            who = f"{count(len(spillers), 'task')} of {vertex.name!r}"
            text = f"{who} {what.format(size(totals[counter]))}."
            yield Finding("spill", text, advice, max(spillers, key=measure))
