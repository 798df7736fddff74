"""Duplicate the task that a second attempt would help most."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from am.core.model import Attempt, Vertex
from minicluster.api.config import Key, master
from minicluster.rpc import journal_pb2 as journal

if TYPE_CHECKING:
    from am.core.dag import DagRun

_MIN_COMPLETE_SHARE = 0.05


def watch(run: DagRun, vertex: Vertex) -> None:
    """Look for slow tasks from now on, for as long as any of the vertex's run."""
    if vertex.conf[master.SPECULATION] and not vertex.watched:
        vertex.watched = True
        _scan_after(master.SCAN_INTERVAL_MS, run, vertex)


def _scan_after(pause_ms: Key[int], run: DagRun, vertex: Vertex) -> None:
    run.out.after(vertex.conf[pause_ms] / 1000, vertex, partial(_scan, run, vertex))


def _scan(run: DagRun, vertex: Vertex) -> None:
    if run.state != journal.RUNNING or not vertex.running:
        vertex.watched = False
        return
    alone = [a for a in vertex.running if len(a.task.live_attempts) == 1]
    duplicates = len({attempt.task for attempt in vertex.running}) - len(alone)
    allowed = max(10, len(vertex.tasks) / 100, len(vertex.running) / 10)
    gains = {attempt: _gain(attempt, run.out.now) for attempt in alone}
    best = max(gains, key=gains.__getitem__, default=None)
    pause = master.SCAN_INTERVAL_MS
    if best and gains[best] > 0 and duplicates < allowed:
        run.speculate(journal.TaskSpeculated(vertex=vertex.index, task=best.task.index))
        pause = master.SCAN_PAUSE_MS
    _scan_after(pause, run, vertex)


def _gain(attempt: Attempt, now: float) -> float:
    """How many seconds sooner a fresh attempt is expected to finish."""
    vertex, elapsed = attempt.task.vertex, now - attempt.started_at
    conf, container = vertex.conf, attempt.container
    if len(vertex.tasks) == 1:
        timeout_ms = conf[master.SINGLE_TASK_TIMEOUT_MS]
        return elapsed - timeout_ms / 1000 if timeout_ms >= 0 else 0
    too_early = vertex.succeeded < max(1, _MIN_COMPLETE_SHARE * len(vertex.tasks))
    queued = container and next(iter(container.attempts)) is not attempt
    if too_early or queued or elapsed < conf[master.SCAN_INTERVAL_MS] / 1000:
        return 0
    mean = vertex.run_seconds / vertex.timed_runs
    if attempt.progress:
        return elapsed / attempt.progress - elapsed - mean
    # It reports no progress, so only its age can tell. Tez would duplicate any such task.
    deviation = math.sqrt(max(0, vertex.squared_run_seconds / vertex.timed_runs - mean**2))
    return elapsed - 2 * mean - conf[master.SLOW_TASK_DEVIATIONS] * deviation
