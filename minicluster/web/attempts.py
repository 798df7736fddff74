"""Attempts as plain data: all of a DAG in columns, one in detail, and what they printed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from minicluster.api.errors import Refused
from minicluster.journal import logs
from minicluster.journal.findings import task_counter_key
from minicluster.journal.history import Attempt, DagHistory
from minicluster.journal.timing import run_interval
from minicluster.web.applications import Application
from minicluster.web.views import View, counters_view

LOG_LIMIT_BYTES = 256 * 1024
_LISTED_LOGS = 200
_LISTED_LOG_LIMIT_BYTES = 16 * 1024
_COLUMNS = (
    *("vertex", "task", "number", "outcome", "container"),
    *("queued", "began", "ended", "input_wait", "fetched_bytes", "records_in", "records_out"),
)
_FETCHED, _READ, _GROUPED, _WRITTEN = map(
    task_counter_key,
    ("SHUFFLE_BYTES", "INPUT_RECORDS_PROCESSED", "REDUCE_INPUT_RECORDS", "OUTPUT_RECORDS"),
)
_OUTCOME = "state", "cause", "locality", "speculative", "output_lost"


def attempts_view(application: Application, dag: DagHistory) -> View:
    """Times are whole microseconds since the DAG's submission.

    `outcome` and `container` index the lists of those; a container of -1 is none.
    """
    origin, now = dag.submitted_at or 0, application.now
    end = dag.finished_at or now
    containers = [
        container
        for container in application.history.containers.values()
        if container.allocated_at <= end and (container.ended_at or now) >= origin
    ]
    places: dict[str | None, int] = {c.id: index for index, c in enumerate(containers)}
    outcomes: dict[tuple[object, ...], int] = {}
    rows = []
    for vertex in dag.by_index:
        for a in vertex:
            began, ended = run_interval(a, now)
            outcome = a.state, a.cause, a.locality, a.speculative, a.retracted_at is not None
            counters = a.reported
            rows.append(
                (
                    *(a.vertex, a.task, a.number),
                    outcomes.setdefault(outcome, len(outcomes)),
                    places.get(a.container, -1),
                    int(((a.queued_at or began) - origin) * 1e6),
                    int((began - origin) * 1e6),
                    int((ended - origin) * 1e6),
                    0 if a.report is None else int(a.report.input_wait_seconds * 1e6),
                    counters.get(_FETCHED, 0),
                    counters.get(_READ, 0) + counters.get(_GROUPED, 0),
                    counters.get(_WRITTEN, 0),
                )
            )
    return {
        "columns": dict(zip(_COLUMNS, _transposed(rows), strict=True)),
        "outcomes": [dict(zip(_OUTCOME, outcome, strict=True)) for outcome in outcomes],
        "containers": [
            {
                "id": container.id,
                "node": container.node,
                "is_master": container.is_master,
                "began": int((container.allocated_at - origin) * 1e6),
                "ended": int(((container.ended_at or now) - origin) * 1e6),
            }
            for container in containers
        ],
        "still_queued": [int((t - origin) * 1e6) for v in dag.by_index for t in v.queued.values()],
        "racks": application.history.racks,
    }


def _transposed(rows: Sequence[Sequence[int]]) -> Iterable[Sequence[int]]:
    return zip(*rows, strict=True) if rows else [()] * len(_COLUMNS)


def find_attempt(dag: DagHistory, vertex: int, task: int, number: int) -> Attempt:
    attempts = dag.by_index[vertex].attempts_of(task) if vertex < len(dag.by_index) else []
    if number >= len(attempts):
        raise Refused(f"DAG {dag.number} has no such attempt.")
    return attempts[number]


def attempt_view(
    application: Application, dag: DagHistory, attempt: Attempt, output: dict[str, str]
) -> View:
    vertex = dag.by_index[attempt.vertex]
    began, ended = run_interval(attempt, application.now)
    sources = vertex.configured.sources if vertex.configured else ()
    names = "state", "cause", "node", "container", "pid", "locality", "speculative", "diagnostics"
    return {name: getattr(attempt, name) for name in names} | {
        "queued_seconds": began - (attempt.queued_at or began),
        "run_seconds": ended - began,
        "input_wait_seconds": attempt.report.input_wait_seconds if attempt.report else 0,
        "output_lost": attempt.retracted_at is not None,
        "splits": [source.tasks[attempt.task].description for source in sources],
        "counters": counters_view(attempt.counters),
        "siblings": [sibling.state for sibling in vertex.attempts_of(attempt.task)],
        "output": output,
    }


def spans_by_dag(application: Application) -> defaultdict[int, list[logs.Span]]:
    """Under 0 is what containers printed outside any attempt."""
    spans = defaultdict(list)
    for span in logs.all_spans(application.history_dir):
        spans[span.attempt[0] if span.attempt else 0].append(span)
    return spans


def logs_view(application: Application, spans: Sequence[logs.Span]) -> View:
    """Of too many, those of retried tasks come first."""
    highest: dict[object, int] = defaultdict(int)
    for key in filter(None, (span.attempt for span in spans)):
        highest[key[:3]] = max(highest[key[:3]], key[3])
    ordered = sorted(
        spans, key=lambda s: (not highest[s.attempt[:3]], s.attempt) if s.attempt else (False, ())
    )
    containers = application.history.containers
    return {
        "total": len(spans),
        "logs": [
            {
                "container": span.container,
                "is_master": span.container in containers and containers[span.container].is_master,
                "stream": span.stream,
                "attempt": span.attempt and span.attempt[1:],
                "text": span.text(_LISTED_LOG_LIMIT_BYTES),
            }
            for span in ordered[:_LISTED_LOGS]
        ],
    }
