"""An application as a trace in the Trace Event format, which Perfetto and Chrome open.

A node is a process, and each of its containers a thread. DAGs have a process of their own.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from minicluster.journal.application import ApplicationHistory
from minicluster.journal.history import DagHistory
from minicluster.journal.timing import critical_path, run_interval

_DAGS = "DAGs"


class _Trace:
    def __init__(self, origin: float) -> None:
        self.events: list[dict[str, Any]] = []
        self._origin = origin
        self._pids: dict[str, int] = {}
        self._tracks: dict[tuple[str, str], dict[str, int]] = {}

    def _track(self, process: str, thread: str) -> dict[str, int]:
        if track := self._tracks.get((process, thread)):
            return track
        pid = self._pids.setdefault(process, len(self._pids) + 1)
        # No thread shares a process's number, or it would be taken for that one's main thread.
        track = self._tracks[process, thread] = {"pid": pid, "tid": 10**6 + len(self._tracks)}
        for kind, name in (("process_name", process), ("thread_name", thread)):
            self.events.append({"ph": "M", "name": kind, "args": {"name": name}, **track})
        return track

    def _microseconds(self, time: float) -> int:
        return round((time - self._origin) * 1e6)

    def slice(self, track: tuple[str, str], name: str, start: float, end: float, args: Any) -> None:
        began, ended = self._microseconds(start), self._microseconds(end)
        event = {"ph": "X", "name": name, "ts": began, "dur": ended - began, "args": args}
        self.events.append(event | self._track(*track))

    def instant(self, name: str, time: float) -> None:
        event = {"ph": "i", "s": "t", "name": name, "ts": self._microseconds(time)}
        self.events.append(event | self._track(_DAGS, "events"))


def trace_of(
    application: ApplicationHistory, dags: Iterable[DagHistory], now: float
) -> dict[str, Any]:
    out = _Trace(min((master.allocated_at for master in application.masters.values()), default=0))
    for event in application.events:
        out.instant(event.text, event.time)
    for dag in dags:
        if dag.started_at is None:
            continue
        facts = {"state": dag.state, "diagnostics": dag.diagnostics}
        out.slice((_DAGS, "DAG"), dag.name, dag.started_at, dag.finished_at or now, facts)
        for fault in dag.faults:
            out.instant(fault.description, fault.time)
        for kind, start, end, attempt in critical_path(dag, now):
            if start >= dag.started_at:
                who = f": {dag.by_index[attempt.vertex].name} {attempt.task}" if attempt else ""
                out.slice((_DAGS, "critical path"), kind + who, start, end, {})
        _add_attempts(out, dag, now)
    return {"traceEvents": out.events, "displayTimeUnit": "ms"}


def _add_attempts(out: _Trace, dag: DagHistory, now: float) -> None:
    busy_until: dict[str, float] = {}
    ran = [(run_interval(a, now), a) for vertex in dag.by_index for a in vertex]
    for (start, end), attempt in sorted(ran, key=lambda pair: pair[0]):
        if not (attempt.node and attempt.container):
            continue
        # A viewer drops slices that overlap, as those of a batch that was killed would.
        start = max(start, busy_until.get(attempt.container, 0))
        end = busy_until[attempt.container] = max(start, end)
        facts = {"task": attempt.task, "attempt": attempt.number, "state": attempt.state}
        if attempt.cause:
            facts |= {"cause": attempt.cause, "diagnostics": attempt.diagnostics}
        name = dag.by_index[attempt.vertex].name
        name += "" if attempt.state == "SUCCEEDED" else f" ({attempt.state.lower()})"
        out.slice((attempt.node, attempt.container), name, start, end, facts)
