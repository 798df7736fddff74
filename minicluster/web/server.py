"""The web service: the page and its data, and for a running cluster its REST API and metrics."""

from __future__ import annotations

import asyncio
import gc
import json
import socket
import time
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from minicluster.api.errors import MiniClusterError, Refused
from minicluster.journal.history import DagHistory
from minicluster.journal.logs import attempt_output
from minicluster.journal.words import gist
from minicluster.launch import state
from minicluster.launch.layout import StateDir
from minicluster.web import attempts, guard, views, yarn
from minicluster.web.applications import Application, Applications
from minicluster.web.cluster import Cluster, live_view, nodes_view
from minicluster.web.page import page

if TYPE_CHECKING:
    from minicluster.launch.services import ClusterServiceContext

_DAG = r"/api/apps/{app}/dags/{dag:\d{1,9}}"
_ATTEMPT = _DAG + r"/attempts/{vertex:\d{1,9}}/{task:\d{1,9}}/{number:\d{1,9}}"
# Cookies of all the clusters that ran on this host today come with each request.
_HEADER_LIMIT_BYTES = 64 * 1024
# A journal becomes many long-lived objects and no cycles. Looking for some doubles the time.
_GC_THRESHOLD = 500_000

_json = partial(web.json_response, dumps=partial(json.dumps, separators=(",", ":")))


async def serve(ctx: ClusterServiceContext) -> None:
    applications = Applications(ctx.run.state)
    cluster = Cluster(ctx.address, ctx.run.stamp, applications)
    await _serve(_Pages(applications, cluster), ctx.listener, ctx.address.token)


async def serve_history(state_dir: StateDir, listener: socket.socket, token: str) -> None:
    """The applications kept in a state directory, with no cluster."""
    await _serve(_Pages(Applications(state_dir), None), listener, token)


async def _serve(pages: _Pages, listener: socket.socket, token: str) -> None:
    gc.set_threshold(_GC_THRESHOLD)
    app = web.Application(middlewares=[_errors_in_words, _tell_cost])
    guard.protect(app, token, listener.getsockname()[1])
    app.add_routes(pages.routes())
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=0.1, max_field_size=_HEADER_LIMIT_BYTES
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


@web.middleware
async def _tell_cost(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The page paces itself by this. Elapsed time would mostly tell how busy the machine is."""
    began = time.process_time()
    response = await handler(request)
    response.headers["Server-Timing"] = f"cpu;dur={1000 * (time.process_time() - began):.1f}"
    return response


@web.middleware
async def _errors_in_words(request: web.Request, handler: Handler) -> web.StreamResponse:
    """In the shape of Hadoop's, which the page reads too."""
    try:
        return await handler(request)
    except yarn.BadRequest as error:
        status, name, message = 400, "BadRequestException", str(error)
    except Refused as error:
        status, name, message = 404, "NotFoundException", str(error)
    except (MiniClusterError, OSError) as error:
        status, name, message = 503, "WebAppException", str(error)
    java_name = f"org.apache.hadoop.yarn.webapp.{name}"
    body = {"exception": name, "javaClassName": java_name, "message": message}
    return _json({"RemoteException": body}, status=status)


class _Pages:
    def __init__(self, applications: Applications, cluster: Cluster | None) -> None:
        self._applications = applications
        self._cluster = cluster

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.get("/", self._page),
            web.get("/api/racing", self._racing),
            web.get("/api/cluster", self._overview),
            web.get("/api/apps/{app}", self._application),
            web.get(_DAG, self._dag),
            web.get(_DAG + "/attempts", self._attempts),
            web.get(_ATTEMPT, self._attempt),
            web.get(_DAG + "/logs", self._logs),
        ]
        if self._cluster:
            # YARN's clients probe /cluster before their first call.
            routes += [web.get("/cluster", self._page), web.get("/metrics", self._metrics)]
            routes += yarn.routes(self._cluster)
        return routes

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=page(), content_type="text/html")

    async def _metrics(self, request: web.Request) -> web.Response:
        from minicluster.web import metrics

        assert self._cluster
        return metrics.response(await self._cluster.snapshot(), request.headers.get("Accept", ""))

    async def _racing(self, request: web.Request) -> web.Response:
        return _json(self._applications.racing())

    async def _overview(self, request: web.Request) -> web.Response:
        cluster, live = None, {}
        if self._cluster:
            snapshot = await self._cluster.snapshot()
            cluster = {"name": self._cluster.address.name, "nodes": nodes_view(snapshot)}
            live = live_view(snapshot)
        names = "id", "name", "cluster", "state", "submitted_at", "finished_at"
        records = state.kept_applications(self._applications.state_dir)
        first_dags = self._applications.first_dags(records)
        apps: list[views.View] = [
            {name: getattr(record, name) for name in names}
            | {"note": gist(record.diagnostics), "first_dag": first_dags.get(record.id, "")}
            | live.get(record.id, {})
            for record in records
        ]
        apps.sort(key=lambda app: -app["submitted_at"])
        return _json({"cluster": cluster, "apps": apps, "now": time.time()})

    async def _application(self, request: web.Request) -> web.Response:
        application = self._applications.get(request.match_info["app"])
        is_ours = self._cluster and f"_{self._cluster.started_at_ms}_" in application.record.id
        can_be_killed = bool(is_ours) and not application.is_over
        return _json(views.application_view(application) | {"can_be_killed": can_be_killed})

    def _find_dag(self, request: web.Request) -> tuple[Application, DagHistory]:
        application = self._applications.get(request.match_info["app"])
        return application, application.dag(int(request.match_info["dag"]))

    async def _dag(self, request: web.Request) -> web.Response:
        return _json(views.dag_view(*self._find_dag(request)))

    async def _attempts(self, request: web.Request) -> web.Response:
        return _json(attempts.attempts_view(*self._find_dag(request)))

    async def _attempt(self, request: web.Request) -> web.Response:
        application, dag = self._find_dag(request)
        place = (int(request.match_info[name]) for name in ("vertex", "task", "number"))
        attempt = attempts.find_attempt(dag, *place)
        output = attempt_output(application.history_dir, attempt, attempts.LOG_LIMIT_BYTES)
        return _json(attempts.attempt_view(application, dag, attempt, output))

    async def _logs(self, request: web.Request) -> web.Response:
        application, dag = self._find_dag(request)
        spans = attempts.spans_by_dag(application)
        return _json(attempts.logs_view(application, spans[0] + spans[dag.number]))
