"""apps, kill and logs."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.cli.options import json_option, name_option
from minicluster.cli.output import printable, say, show, show_json, show_table
from minicluster.launch import state

_FIELDS = ("id", "name", "state", "submitted_at", "finished_at", "diagnostics", "history_dir")
_NOTE_CHARACTERS = 160
_LOG_CHUNK_CHARACTERS = 2**20


@click.command("apps")
@name_option
@click.option(
    "--all", "everywhere", is_flag=True, help="Those kept from any cluster, even stopped."
)
@json_option
def apps_command(name: str, everywhere: bool, as_json: bool) -> None:
    """List a cluster's applications, oldest first."""
    apps = [_facts(app) for app in state.kept_applications()] if everywhere else _live(name)
    if as_json:
        show_json(apps)
    elif apps:
        show_table(["APPLICATION", "NAME", "STATE", "SUBMITTED", "TIME", "NOTE"], map(_row, apps))
    else:
        say("No applications.")


def _facts(app: object) -> dict[str, Any]:
    facts = {field: getattr(app, field) for field in _FIELDS}
    return facts | {"finished_at": facts["finished_at"] or None}


def _live(name: str) -> list[dict[str, Any]]:
    try:
        address = state.find_cluster(name)
    except ClusterUnreachable as error:
        raise ClusterUnreachable(f"{error} `apps --all` lists earlier applications.") from None

    from minicluster.client.resource_manager import ResourceManagerClient

    with ResourceManagerClient(address) as manager:
        return [_facts(a) | {"state": a.State.Name(a.state)} for a in manager.applications()]


def _row(app: dict[str, Any]) -> list[str]:
    submitted = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(app["submitted_at"]))
    seconds = (app["finished_at"] or time.time()) - app["submitted_at"]
    # Of a traceback, the line that names the error.
    lines = (line for line in app["diagnostics"].splitlines() if line[:1].strip())
    note = next((line for line in lines if not line.startswith("Traceback")), "")
    return [
        app["id"],
        app["name"],
        app["state"],
        submitted,
        f"{seconds:.1f} s",
        note[:_NOTE_CHARACTERS],
    ]


@click.command("kill")
@name_option
@click.argument("app")
def kill_command(name: str, app: str) -> None:
    """Kill the application APP, and wait until it has ended."""
    from minicluster.client.resource_manager import ResourceManagerClient

    try:
        record = state.find_application(app)
    except Refused:
        state.find_cluster(name)  # If none is running, that is the better explanation.
        raise
    if record.finished_at:
        say(f"{app} has already ended: {record.state}.")
        return
    with ResourceManagerClient(state.find_cluster(record.cluster or name)) as manager:
        report = manager.kill(app)
    show(f"{app} {report.State.Name(report.state)}")


@click.command("logs")
@name_option
@json_option
@click.argument("app")
def logs_command(name: str, as_json: bool, app: str) -> None:
    """Print what the containers of the application APP wrote, and why its DAGs failed.

    This works after the cluster has stopped, too.
    """
    from minicluster.journal.file import read_journal
    from minicluster.journal.history import dag_histories

    record = state.find_application(app)
    journal = read_journal(record.history_dir)
    dags = list(dag_histories(journal.records).values())
    ran: dict[str | None, dict[str, None]] = {}
    for vertex in (vertex for dag in dags for vertex in dag.vertices.values()):
        for attempt in vertex.attempts:
            ran.setdefault(attempt.container, {})[f"{vertex.name} on {attempt.node}"] = None
    logs = [p for p in sorted(Path(record.history_dir).glob("logs/*/*")) if p.stat().st_size]
    failures = [dag.diagnostics for dag in dags if dag.diagnostics] or [record.diagnostics]
    if as_json:
        files = [
            {"container": p.parent.name, "name": p.name, "text": "".join(_read(p))} for p in logs
        ]
        show_json({"app_id": app, "diagnostics": "\n\n".join(failures), "logs": files})
        return
    for path in logs:
        work = ", ".join(ran.get(path.parent.name, ()))
        show(f"==> {path.parent.name}/{path.name}{f' ({work})' if work else ''} <==")
        for chunk in _read(path):
            click.echo(printable(chunk), nl=False)
        show("")
    for diagnostics in filter(None, failures):
        show(f"==> diagnostics <==\n{diagnostics}\n")
    if not logs:
        say(f"The containers of {app} have printed nothing.")
    if journal.torn_bytes and record.finished_at:
        say(f"The last {journal.torn_bytes:,} bytes of its journal are damaged, and were skipped.")


def _read(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace") as file:
        yield from iter(lambda: file.read(_LOG_CHUNK_CHARACTERS), "")
