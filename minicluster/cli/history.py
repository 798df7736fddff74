"""history and ui: what an application did, as text, as a file or in a browser."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.cli import completion
from minicluster.cli.options import DEFAULT_CLUSTER, json_option, name_option
from minicluster.cli.output import say, show, show_json
from minicluster.launch import state

if TYPE_CHECKING:
    from minicluster.web.applications import Application

app_argument = click.argument("app", required=False, shell_complete=completion.histories)
dag_option = click.option("--dag", type=int, metavar="N", help="Only this DAG of a session.")
_OUTPUT_FILE = click.Path(dir_okay=False, writable=True, allow_dash=True)


def open_application(app: str | None, cluster: str) -> Application:
    """`app` is an id or a history folder. Without it, the latest application."""
    from minicluster.web.applications import Application

    gc.disable()  # A journal becomes many objects and no cycles.
    if app is None:
        kept = [a for a in state.kept_applications() if cluster in (DEFAULT_CLUSTER, a.cluster)]
        if not kept:
            raise Refused(f"No application is kept in {state.home()}. Submit one first.")
        return Application(max(kept, key=lambda record: record.submitted_at).history_dir)
    if os.path.isdir(app):
        return Application(os.path.abspath(app))
    return Application(state.find_application(app).history_dir)


@click.command("history")
@name_option
@dag_option
@json_option
@click.option("--html", type=_OUTPUT_FILE, help="Write the web pages as one self-contained file.")
@click.option("--trace", type=_OUTPUT_FILE, help="Write a trace that Perfetto opens.")
@app_argument
def history_command(
    name: str, dag: int | None, as_json: bool, html: str | None, trace: str | None, app: str | None
) -> None:
    """Tell what an application did: failures, slow tasks, skew, spills and the critical path.

    APP is an application's id or its history folder; by default the latest application. This
    works while it runs, and after its cluster has stopped.
    """
    from minicluster.cli.telling import tell
    from minicluster.journal.trace import trace_of
    from minicluster.web import views
    from minicluster.web.report import report_of

    for path in filter(None, (html, trace)):
        if Path(path).name.startswith("application_") and not Path(path).suffix:
            raise click.UsageError(f"{path} is not a file to write. Give APP and then --html FILE.")
    application = open_application(app, name)
    dags = application.dags(dag)
    if application.notice:
        say(f"Warning: {application.notice}")
    if html:
        _write(html, report_of(application, dag))
    if trace:
        _write(trace, json.dumps(trace_of(application.history, dags, application.now)))
    if as_json or not (html or trace):
        whole = views.application_view(application)
        whole["dags"] = [views.dag_view(application, each) for each in dags]
        (show_json if as_json else tell)(whole)


def _write(path: str, text: str) -> None:
    from minicluster.fs.copying import replacing
    from minicluster.fs.local import base_of

    is_stream = path == "-" or (os.path.exists(path) and not os.path.isfile(path))
    place = path if is_stream else os.path.realpath(os.path.join(base_of(path), path))
    try:
        with click.open_file(place, "wb") if is_stream else replacing(place) as file:
            if os.path.isfile(place) and not is_stream:
                os.fchmod(file.fileno(), os.stat(place).st_mode)
            file.write(text.encode())
    except OSError as error:
        error.filename = path
        raise
    if path != "-":
        say(f"Wrote {path}.")


@click.command("ui")
@name_option
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="To serve on, if no cluster runs."
)
@app_argument
def ui_command(name: str, no_browser: bool, port: int, app: str | None) -> None:
    """Open the web UI, at the application APP if one is given.

    The link that it prints lets one browser in. With no cluster running, it serves the kept
    history itself, until Ctrl-C.
    """
    if app:
        state.find_application(app)
    try:
        address = state.find_cluster(name)
    except ClusterUnreachable:
        _serve_history(name, port, app, no_browser)
    else:
        _invite(address.web_url, address.token, app, no_browser)


def _serve_history(name: str, port: int, app: str | None, no_browser: bool) -> None:
    import asyncio
    import socket

    from minicluster.launch.layout import StateDir
    from minicluster.rpc.tokens import new_secret
    from minicluster.web.server import serve_history

    token = new_secret()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise Refused(
            f"Cannot listen on port {port}: {why}. Give another --port, or none."
        ) from None
    with listener:
        say(f"No cluster named {name!r} is running. Serving the kept history until Ctrl-C.")
        with contextlib.suppress(KeyboardInterrupt):
            _invite(f"http://127.0.0.1:{listener.getsockname()[1]}", token, app, no_browser)
            asyncio.run(serve_history(StateDir(), listener, token))


def _invite(web_url: str, token: str, app: str | None, no_browser: bool) -> None:
    import threading
    import webbrowser

    from minicluster.web.tickets import link

    show(link(web_url, token, app))
    # With no display, it would be a text browser that takes over the terminal.
    has_screen = {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
    if not no_browser and (has_screen or sys.platform != "linux"):
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[link(web_url, token, app)]).start()
