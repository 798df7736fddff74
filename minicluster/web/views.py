"""An application as plain data: what the pages, the HTML report and the terminal all show."""

from __future__ import annotations

import heapq
import statistics
from typing import Any

from minicluster.api.counters import TASK_COUNTER, Counters
from minicluster.journal.findings import findings, spills
from minicluster.journal.history import Attempt, DagHistory, VertexHistory
from minicluster.journal.timing import critical_path, work_seconds
from minicluster.journal.waits import waits
from minicluster.rpc.plan_pb2 import EdgePlan
from minicluster.web.applications import Application

View = dict[str, Any]

_SLOWEST = 5
_URGENCY = ["failure", "rerun", "skew", "slow", "spill", "speculation"]


def application_view(application: Application) -> View:
    record = application.record
    return {
        "id": record.id,
        "name": record.name,
        "state": record.state,
        "diagnostics": record.diagnostics,
        "submitted_at": record.submitted_at,
        "finished_at": application.now if application.is_over else None,
        "now": application.now,
        "notice": application.notice,
        "dags": [_outline(dag) for dag in application.history.dags.values()],
    }


def _outline(dag: DagHistory) -> View:
    names = "number", "name", "state", "submitted_at", "finished_at"
    return {name: getattr(dag, name) for name in names}


def dag_view(application: Application, dag: DagHistory) -> View:
    flat = [vertex.flat_counters() for vertex in dag.by_index]
    counters = [Counters(own) for own in flat]
    found = [
        finding
        for vertex, own in zip(dag.by_index, counters, strict=True)
        for finding in findings(dag, vertex, own[TASK_COUNTER], application.now)
    ]
    winners = (attempt for vertex in dag.by_index for attempt in vertex.winners.values())
    return _outline(dag) | {
        "now": application.now,
        "cause": dag.cause,
        "diagnostics": dag.diagnostics,
        "vertices": [_vertex(dag, *pair) for pair in zip(dag.by_index, counters, strict=True)],
        "edges": [_edge(dag, index) for index in range(len(dag.plan.edges))],
        "counters": counters_view(dag.sum_counters(flat)),
        "waits": [wait._asdict() for wait in waits(application.history, dag)],
        "findings": [
            finding._asdict() | {"attempt": reference(finding.attempt)}
            for finding in sorted(found, key=lambda finding: _URGENCY.index(finding.kind))
        ],
        "slowest": [
            {"attempt": reference(attempt), "node": attempt.node, "seconds": work_seconds(attempt)}
            for attempt in heapq.nlargest(_SLOWEST, winners, key=work_seconds)
        ],
        "critical_path": [
            stretch._asdict() | {"attempt": reference(stretch.attempt)}
            for stretch in critical_path(dag, application.now)
        ],
        "events": _events(application, dag),
    }


def reference(attempt: Attempt | None) -> tuple[int, int, int] | None:
    """Vertex index, task and number."""
    return attempt.key[1:] if attempt else None


def counters_view(counters: Counters) -> dict[str, dict[str, int | str]]:
    """What JavaScript would round is text."""
    return {
        group: {name: n if abs(n) < 2**53 else str(n) for name, n in values.items()}
        for group, values in counters.items()
    }


def _vertex(dag: DagHistory, vertex: VertexHistory, counters: Counters) -> View:
    seconds = sorted(map(work_seconds, vertex.winners.values()))
    spread = (seconds[0], statistics.median(seconds), seconds[-1]) if seconds else None
    return vertex.status()._asdict() | {
        "name": vertex.name,
        "cause": vertex.cause,
        "sources": [source.name for source in dag.plan.vertices[vertex.index].sources],
        "sinks": [sink.name for sink in dag.plan.sinks if vertex.index in sink.vertices],
        "task_seconds": spread and dict(zip(("min", "median", "max"), spread, strict=True)),
        "spilled_bytes": sum(s.size_bytes for s in spills(dag, vertex, counters[TASK_COUNTER])),
        "counters": counters_view(counters),
    }


def _edge(dag: DagHistory, index: int) -> View:
    edge, load = dag.plan.edges[index], dag.carried(index)
    return {
        "source": edge.source,
        "destination": edge.destination,
        "movement": EdgePlan.Movement.Name(edge.movement),
        "bytes": load.size_bytes,
        "records": load.records,
    }


def _events(application: Application, dag: DagHistory) -> list[View]:
    start, end = dag.submitted_at or 0, dag.finished_at or application.now
    events: list[View] = [
        {"time": event.time, "kind": event.kind, "nodes": [event.node], "text": event.text}
        for event in application.history.events
        if start <= event.time <= end
    ]
    events += [
        {"time": fault.time, "kind": "fault", "nodes": list(fault.nodes), "text": fault.description}
        for fault in dag.faults
    ]
    return sorted(events, key=lambda event: event["time"])
