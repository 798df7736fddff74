"""The shuffle handler: a node's HTTP service for the outputs that tasks left on it.

    POST   /apps/<app>/dags/<n>   fetch; see `protocol`
    DELETE /apps/<app>/dags/<n>   remove a finished DAG's files
    GET    /apps/<app>            {"bytes_served": n}

Every call needs that application's shuffle token, and reaches only that application's folder.
"""

from __future__ import annotations

import asyncio
import re
import shutil

from aiohttp import web

from minicluster.api.config import shuffle
from minicluster.api.hosting import HostedApplication, ServiceContext
from minicluster.rpc import shuffle_admin, tls, tokens
from shuffle_handler import protocol
from shuffle_handler.index import IndexCache
from shuffle_handler.replies import Reply

_PATH = re.compile(r"/apps/(?P<app>[\w-]{1,100})(?:/dags/(?P<dag>[0-9]{1,10}))?", re.ASCII)


async def serve(ctx: ServiceContext) -> None:
    server = web.Server(_Handler(ctx).handle, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=0.05)
    await runner.setup()
    try:
        context = tls.server_context(ctx.tls) if ctx.tls else None
        await web.SockSite(runner, ctx.listener, backlog=1024, ssl_context=context).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


class _Handler:
    def __init__(self, ctx: ServiceContext) -> None:
        self._application = ctx.application
        self._is_cut_off = ctx.is_cut_off
        self._indexes = IndexCache(ctx.conf[shuffle.INDEX_CACHE_MB] << 20)
        self._bytes_served: dict[str, int] = {}

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        path = _PATH.fullmatch(http.path)
        app = self._application(path["app"]) if path else None
        # One answer for a wrong path, application or token, so that none can be probed for.
        if path is None or app is None or not _is_authorized(http, app):
            text = "This needs the shuffle token of an application that is running on this node."
            return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
        if http.transport and self._is_cut_off(http.headers.get("From", "")):
            http.transport.abort()
            return web.Response(status=503)  # It goes nowhere.
        if path["dag"] is None:
            if http.method != "GET":
                raise web.HTTPMethodNotAllowed(http.method, ["GET"])
            return web.json_response({"bytes_served": self._bytes_served.get(path["app"], 0)})
        folder = protocol.dag_folder(app.local_dir, int(path["dag"]))
        if http.method == "POST":
            return await self._fetch(http, path["app"], folder)
        if http.method == "DELETE":
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            return web.Response(status=204)
        raise web.HTTPMethodNotAllowed(http.method, ["POST", "DELETE"])

    async def _fetch(self, http: web.BaseRequest, app_id: str, folder: str) -> web.StreamResponse:
        try:
            request = protocol.Request.from_json(await http.read())
        except (ValueError, ConnectionError) as error:
            return web.Response(status=400, text=str(error))
        reply = Reply(folder, request, self._indexes)
        try:
            await reply.look_up()
        except OSError as error:
            return web.Response(status=503, text=f"The node cannot open files: {error.strerror}.")
        self._count(app_id, reply.block_bytes)
        return await reply.send(http)

    def _count(self, app_id: str, size: int) -> None:
        if app_id not in self._bytes_served:
            running = {app: n for app, n in self._bytes_served.items() if self._application(app)}
            self._bytes_served = running | {app_id: 0}
        self._bytes_served[app_id] += size


def _is_authorized(http: web.BaseRequest, app: HostedApplication) -> bool:
    given = http.headers.get("Authorization", "")
    return tokens.same(shuffle_admin.authorization(app.secret), given)
