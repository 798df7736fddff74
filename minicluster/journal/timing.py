"""Where a DAG's time went: when each attempt really ran, and the critical path."""

from __future__ import annotations

from typing import NamedTuple

from minicluster.journal.history import Attempt, DagHistory

# What the time on the critical path is spent on.
PLANNING = "planning"
CONTAINER = "waiting for a container"
RUNNING = "running"
LOST = "failed and lost work"
COMMITTING = "committing"
QUEUED = "behind an earlier DAG"


def run_interval(attempt: Attempt, now: float) -> tuple[float, float]:
    """Tiny attempts are handed out and reported in batches, so the container's times are finer."""
    end = now if attempt.ended_at is None else attempt.ended_at
    start = end if attempt.started_at is None else attempt.started_at
    report = attempt.report
    if report is None or not (began := report.began_at):
        return start, max(start, end)
    seconds = report.run_seconds
    # The master's clock never jumps and the container's may, so the master's has the last word.
    if began + seconds > end:
        began = end - seconds
    if began < start:
        began = start
    return began, min(end, began + seconds)


def work_seconds(attempt: Attempt) -> float:
    """How long it ran, less the time in which it could only wait for its producers."""
    report = attempt.report
    return 0 if report is None else max(0, report.run_seconds - report.input_wait_seconds)


class Stretch(NamedTuple):
    kind: str
    start: float
    end: float
    attempt: Attempt | None = None


def critical_path(dag: DagHistory, now: float) -> list[Stretch]:
    """What the DAG's end had to wait for, in stretches that cover its life without a gap.

    It leads back from the last attempt to end: to the task's previous attempt, or to the last of
    its producers, whichever ended later.
    """
    cursor = dag.submitted_at or 0
    end = max(cursor, dag.finished_at or now)
    path: list[Stretch] = []

    def reach(kind: str, time: float, attempt: Attempt | None = None) -> None:
        nonlocal cursor
        if (time := min(time, end)) > cursor:
            path.append(Stretch(kind, cursor, time, attempt))
            cursor = time

    reach(QUEUED, end if dag.started_at is None else dag.started_at)
    previous = None
    for attempt in reversed(_chain(dag, now)):
        began, ended = run_interval(attempt, now)
        is_rerun = previous and previous.key[:3] == attempt.key[:3] and not attempt.speculative
        reach(LOST if is_rerun else PLANNING, attempt.queued_at or 0, attempt)
        reach(CONTAINER, began, attempt)
        reach(LOST if attempt.state in ("FAILED", "KILLED") else RUNNING, ended, attempt)
        previous = attempt
    is_done = dag.state in ("SUCCEEDED", "COMMITTING")
    is_queued = any(vertex.queued for vertex in dag.by_index)
    reach(COMMITTING if is_done else CONTAINER if is_queued else PLANNING, end)
    return path


def _chain(dag: DagHistory, now: float) -> list[Attempt]:
    """Last first."""
    placed = [attempt for vertex in dag.by_index for attempt in vertex if attempt.node]
    # What is killed because the DAG has ended, or because a rival has won, delays nothing.
    deciding = [a for a in placed if a.state != "KILLED"] if dag.state != "KILLED" else placed
    attempt = max(deciding or placed, key=lambda a: (a.ended_at or now, a.key), default=None)
    chain = []
    while attempt:
        chain.append(attempt)
        attempt = _awaited(dag, attempt, now)
    return chain


def _awaited(dag: DagHistory, attempt: Attempt, now: float) -> Attempt | None:
    vertex, end = dag.by_index[attempt.vertex], attempt.ended_at or now
    start = end if attempt.started_at is None else attempt.started_at
    earlier = vertex.attempts_of(attempt.task)[: attempt.number]
    # A speculative attempt is started because of one that still runs.
    candidates = [a for a in earlier if a.node and a.ended_at is not None and a.ended_at <= start]
    for edge, producer in dag.producers(vertex).items():
        reads = dag.routes[edge].routes[attempt.task].reads
        sources = {task for read in reads for task in range(read.first_source, read.end_source)}
        candidates += [
            a
            for a in producer
            if a.task in sources
            and (a.state == "SUCCEEDED" or a.retracted_at)
            and (a.ended_at or now) <= end
        ]
    return max(candidates, key=lambda a: (a.ended_at, a.key), default=None)
