"""logs: what an application's attempts printed, and why they failed."""

from __future__ import annotations

import codecs
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from minicluster.api.errors import Refused
from minicluster.cli.history import app_argument, dag_option, open_application
from minicluster.cli.options import json_option, name_option
from minicluster.cli.output import one_line, printable, say, show, show_json
from minicluster.journal import logs
from minicluster.journal.history import Attempt, DagHistory
from minicluster.web.applications import Application

_FOLLOW_INTERVAL_S = 0.25
_index = click.IntRange(min=0)


@dataclass(frozen=True)
class _Filter:
    dag: int | None
    vertex: str | None
    task: int | None
    attempt: int | None

    @property
    def is_set(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def admits(self, dag: DagHistory, key: logs.AttemptKey) -> bool:
        facts = key[0], dag.by_index[key[1]].name, key[2], key[3]
        pairs = zip(vars(self).values(), facts, strict=True)
        return all(wanted is None or wanted == fact for wanted, fact in pairs)

    def attempts(self, application: Application) -> Iterator[Attempt]:
        for dag in application.history.dags.values():
            yield from (a for vertex in dag.by_index for a in vertex if self.admits(dag, a.key))

    def check(self, application: Application) -> None:
        dags = application.dags(self.dag)
        names = dict.fromkeys(name for dag in dags for name in dag.vertices)
        if self.vertex is not None and self.vertex not in names:
            raise Refused(f"There is no vertex {self.vertex!r}. The vertices are {list(names)}.")
        if self.is_set and not any(self.attempts(application)):
            raise Refused("No such attempt has run. Tasks and attempts count from 0.")


@click.command("logs")
@name_option
@dag_option
@click.option("--vertex", metavar="NAME", help="Only this vertex's attempts.")
@click.option("--task", type=_index, metavar="N", help="Only attempts of this task, from 0.")
@click.option("--attempt", type=_index, metavar="N", help="Only each task's Nth attempt, from 0.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the application ends.")
@json_option
@app_argument
def logs_command(name: str, follow: bool, as_json: bool, app: str | None, **wanted: Any) -> None:
    """Print what an application's attempts wrote, and why they or their DAGs failed.

    APP is an application's id or its history folder; by default the latest application. This
    works after the cluster has stopped, too.
    """
    if follow and as_json:
        raise click.UsageError("--json prints one document, so it cannot --follow.")
    application, only = open_application(app, name), _Filter(**wanted)
    if application.is_over or not follow:
        only.check(application)
    if as_json:
        files = [
            _facts(application, span) | {"text": span.text()} for span in _spans(application, only)
        ]
        diagnostics = "\n\n".join(text for _, text in _failures(application, only))
        show_json({"app_id": application.record.id, "diagnostics": diagnostics, "logs": files})
    else:
        _print(application, only, follow)
    if application.notice:
        say(f"Warning: {application.notice}")


def _print(application: Application, only: _Filter, follow: bool) -> None:
    printer = _Printer(application)
    printer.catch_up(only)
    while follow and not application.is_over:
        time.sleep(_FOLLOW_INTERVAL_S)
        application.refresh()
        printer.catch_up(only)
        if application.is_over:
            only.check(application)
    printer.end_section()
    for title, text in _failures(application, only):
        show(f"==> {one_line(title)} <==\n{text}\n")
    if not printer.printed_to:
        who = "Those attempts" if only.is_set else f"The containers of {application.record.id}"
        say(f"{who} have printed nothing.")


def _spans(application: Application, only: _Filter) -> list[logs.Span]:
    spans = logs.all_spans(application.history_dir)
    # Read after the logs, the journal knows every attempt that they hold.
    if not application.is_over:
        application.history.refresh()
    dags = application.history.dags
    kept = [
        span
        for span in spans
        if not only.is_set
        or (
            span.attempt
            and span.attempt[0] in dags
            and only.admits(dags[span.attempt[0]], span.attempt)
        )
    ]
    return sorted(kept, key=lambda span: span.attempt or ())


def _facts(application: Application, span: logs.Span) -> dict[str, Any]:
    history = application.history
    container = history.containers.get(span.container)
    dag, vertex, task, number = span.attempt or (None, 0, None, None)
    return {
        "container": span.container,
        "node": container and container.node,
        "name": span.stream,
        "dag": dag,
        "vertex": history.dags[dag].by_index[vertex].name if dag in history.dags else None,
        "task": task,
        "attempt": number,
    }


def _title(application: Application, key: logs.AttemptKey) -> str:
    dags = application.history.dags
    dag, vertex, task, number = key
    name = dags[dag].by_index[vertex].name if dag in dags else f"vertex {vertex}"
    return f"DAG {dag}, " * (len(dags) != 1) + f"{name}, task {task}, attempt {number}"


def _failures(application: Application, only: _Filter) -> list[tuple[str, str]]:
    if only.is_set:
        # An attempt that raised has printed its own traceback.
        return [
            (f"{_title(application, a.key)}: {a.state} ({a.cause})", a.diagnostics)
            for a in only.attempts(application)
            if a.diagnostics and a.cause != "APPLICATION_ERROR"
        ]
    texts = [dag.diagnostics for dag in application.history.dags.values() if dag.diagnostics]
    return [("diagnostics", text) for text in texts or [application.record.diagnostics] if text]


class _Printer:
    """Prints each byte once, under the heading of its attempt."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self.printed_to: dict[tuple[Path, int], int] = {}  # By a span's file and start.
        self._decoders: dict[tuple[Path, int], codecs.IncrementalDecoder] = {}
        self._section: tuple[Path, int] | None = None
        self._is_mid_line = False

    def catch_up(self, only: _Filter) -> None:
        for span in _spans(self._application, only):
            key = span.path, span.start
            start = self.printed_to.get(key, span.start)
            if start >= span.end:
                continue
            if key != self._section:
                self.end_section()
                self._section = key
                show(f"==> {one_line(self._heading(span))} <==")
            decoder = self._decoders.setdefault(
                key, codecs.getincrementaldecoder("utf-8")("replace")
            )
            for chunk in span._replace(start=start).chunks():
                click.echo(printable(decoder.decode(chunk)), nl=False)
                self._is_mid_line = not chunk.endswith(b"\n")
            self.printed_to[key] = span.end

    def end_section(self) -> None:
        if self._section:
            show("\n" * self._is_mid_line)

    def _heading(self, span: logs.Span) -> str:
        container = self._application.history.containers.get(span.container)
        who = "application master" if container and container.is_master else span.container
        if span.attempt:
            who = _title(self._application, span.attempt)
        return f"{who}{f' on {container.node}' if container else ''}: {span.stream}"
