"""An application's pages as one self-contained HTML file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from minicluster.journal import logs
from minicluster.journal.history import Attempt, DagHistory
from minicluster.web import attempts, views
from minicluster.web.applications import Application
from minicluster.web.page import page

# Every attempt is on the timeline and in the table. This bounds how many can be opened.
_DETAILED_PER_DAG = 2000
_OUTPUT_BUDGET_BYTES = 16 * 2**20
_LEAST_OUTPUT_BYTES = 1024


def report_of(application: Application, only_dag: int | None = None) -> str:
    dags = application.dags(only_dag)
    whole = views.application_view(application)
    whole["dags"] = [outline for outline in whole["dags"] if only_dag in (None, outline["number"])]
    root = f"apps/{whole['id']}"
    embedded = {root: whole}
    spans = attempts.spans_by_dag(application)
    budget_bytes = _OUTPUT_BUDGET_BYTES
    for dag in dags:
        path = f"{root}/dags/{dag.number}"
        view = embedded[path] = views.dag_view(application, dag)
        embedded[f"{path}/attempts"] = attempts.attempts_view(application, dag)
        embedded[f"{path}/logs"] = attempts.logs_view(application, spans[0] + spans[dag.number])
        printed = defaultdict(list)
        for span in spans[dag.number]:
            printed[span.attempt].append(span)
        for attempt in _by_interest(dag, view, printed)[:_DETAILED_PER_DAG]:
            limit = max(_LEAST_OUTPUT_BYTES, min(budget_bytes, attempts.LOG_LIMIT_BYTES))
            output = logs.joined(printed[attempt.key], limit)
            budget_bytes -= sum(map(len, output.values()))
            name = "/".join(map(str, attempt.key[1:]))
            detail = attempts.attempt_view(application, dag, attempt, output)
            embedded[f"{path}/attempts/{name}"] = detail
    return page(embedded)


def _by_interest(dag: DagHistory, view: views.View, printed: Iterable[object]) -> list[Attempt]:
    parts = view["findings"] + view["slowest"] + view["critical_path"]
    named, talkative = {part["attempt"] for part in parts}, set(printed)
    return sorted(
        (attempt for vertex in dag.by_index for attempt in vertex),
        key=lambda a: (
            views.reference(a) not in named,
            a.state != "FAILED",
            a.state == "SUCCEEDED" and not a.number,
            a.key not in talkative,
        ),
    )
