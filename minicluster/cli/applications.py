"""apps and kill."""

from __future__ import annotations

import time
from typing import Any

import click

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.cli import completion
from minicluster.cli.options import json_option, name_option
from minicluster.cli.output import say, show, show_json, show_table
from minicluster.journal.words import gist
from minicluster.launch import state

_FIELDS = ("id", "name", "state", "submitted_at", "finished_at", "diagnostics", "history_dir")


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
    return [
        app["id"],
        app["name"],
        app["state"],
        submitted,
        f"{seconds:.1f} s",
        gist(app["diagnostics"]),
    ]


@click.command("kill")
@name_option
@click.argument("app", shell_complete=completion.applications)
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
