"""What is worth pointing out in a DAG's history: failures, stragglers, skew and spills."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from minicluster.api.config import master, sorting
from minicluster.api.counters import SEPARATOR, TASK_COUNTER, CounterGroup
from minicluster.journal.history import Attempt, DagHistory, VertexHistory
from minicluster.journal.timing import work_seconds
from minicluster.journal.words import count, duration, gist, size
from minicluster.rpc.plan_pb2 import EdgePlan

# A task stands out at this many times the median, and by a margin that someone could notice.
_OUTLIER_RATIO = 2
_SLOW_MARGIN_S = 0.25
_OVERDUE_MARGIN_S = 2
_SKEW_MARGIN_BYTES = 256 * 1024
_FRAMING_BYTES = 1024
_MOST_KINDS_OF_FAILURE = 5
_NEEDS_NO_WORD = ("TERMINATED_AT_SHUTDOWN", "TERMINATED_BY_CLIENT", "OWN_TASK_FAILURE")
_RACE_LOST = ("TERMINATED_EFFECTIVE_SPECULATION", "TERMINATED_INEFFECTIVE_SPECULATION")
_IN_WORDS = {"TERMINATED_AT_RECOVERY": "The application master was lost."}


class Finding(NamedTuple):
    kind: str  # "failure", "rerun", "speculation", "slow", "skew" or "spill".
    text: str
    advice: str = ""
    attempt: Attempt | None = None  # The one to look at.


class Spill(NamedTuple):
    size_bytes: int
    finding: Finding


def task_counter_key(name: str) -> str:
    return TASK_COUNTER + SEPARATOR + name


def _counted(name: str) -> Callable[[Attempt], int]:
    key = task_counter_key(name)
    return lambda attempt: attempt.reported.get(key, 0)


def findings(
    dag: DagHistory, vertex: VertexHistory, totals: CounterGroup, now: float
) -> Iterator[Finding]:
    """`totals` is the vertex's TaskCounter group."""
    yield from _setbacks(vertex)
    if totals["NUM_SPECULATIONS"]:
        yield _speculation(vertex, totals["NUM_SPECULATIONS"])
    fetched = _counted("SHUFFLE_BYTES_DECOMPRESSED")
    skew = (
        _outlier(vertex, fetched, _SKEW_MARGIN_BYTES)
        if totals["SHUFFLE_BYTES_DECOMPRESSED"]
        else None
    )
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
    # While its producers are at work, a task that takes long may only be waiting for them.
    if vertex.state != "SUCCEEDED" and all(
        producer.state == "SUCCEEDED" for producer in dag.producers(vertex).values()
    ):
        yield from _overdue(vertex, now)
    yield from (spill.finding for spill in spills(dag, vertex, totals))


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
    return (attempts[top], most, median) if _stands_out(most, median, margin) else None


def _stands_out(value: float, usual: float, margin: float) -> bool:
    return value >= max(_OUTLIER_RATIO * usual, usual + margin)


def _overdue(vertex: VertexHistory, now: float) -> Iterator[Finding]:
    """Attempts that still run, or that ran until the DAG was stopped, long after the others."""
    ages = [
        ((a.ended_at or now) - (a.started_at or now), a)
        for a in vertex
        if a.node and (a.state == "RUNNING" or a.cause in _NEEDS_NO_WORD)
    ]
    if not (ages and vertex.winners):
        return
    # With waits for input, since those of an attempt that has not ended are not known.
    usual = statistics.median(
        (a.ended_at or 0) - (a.started_at or 0) for a in vertex.winners.values()
    )
    if late := [pair for pair in ages if _stands_out(pair[0], usual, _OVERDUE_MARGIN_S)]:
        seconds, attempt = max(late, key=lambda pair: pair[0])
        verb = "has run" if attempt.state == "RUNNING" else "was stopped after running"
        others = f" {count(len(late) - 1, 'other')} ran long too." if late[1:] else ""
        yield Finding(
            "slow",
            f"Task {attempt.task} of {vertex.name!r} {verb} for {duration(seconds)} on "
            f"{attempt.node}; finished ones took {duration(usual)}.{others}",
            f"Set {master.STUCK_INTERVAL_MS.name} to fail a stuck attempt with its stack.",
            attempt,
        )


def spills(dag: DagHistory, vertex: VertexHistory, totals: CounterGroup) -> list[Spill]:
    found = []
    if totals["ADDITIONAL_SPILLS_BYTES_WRITTEN"]:
        advice = f"Raise {sorting.SORT_MB.name} and the vertex's memory_mb, or use more tasks."
        found.append(_spill(vertex, "ADDITIONAL_SPILLS_BYTES_WRITTEN", 0, "records", advice))
    if totals["SHUFFLE_BYTES_TO_DISK"]:
        # A broadcast goes to disk on purpose, for the node's other tasks to read, with framing.
        shared = sum(
            int(dag.carried(edge).size_bytes * 1.05) + _FRAMING_BYTES * len(producer.winners)
            for edge, producer in dag.producers(vertex).items()
            if dag.plan.edges[edge].movement == EdgePlan.BROADCAST
        )
        advice = "Raise the vertex's memory_mb, or use more tasks."
        found.append(_spill(vertex, "SHUFFLE_BYTES_TO_DISK", shared, "fetched input", advice))
    return [spill for spill in found if spill.size_bytes]


def _spill(vertex: VertexHistory, counter: str, allowed: int, what: str, advice: str) -> Spill:
    measure = _counted(counter)
    spillers = [attempt for attempt in vertex.winners.values() if measure(attempt) > allowed]
    total = sum(measure(attempt) - allowed for attempt in spillers)
    text = f"{count(len(spillers), 'task')} of {vertex.name!r} spilled {size(total)} of {what}."
    return Spill(total, Finding("spill", text, advice, max(spillers, key=measure, default=None)))
