"""The name node: a service of the cluster that answers our own clients and WebHDFS.

    POST /rpc              {"name", "arguments", "fresh", "request"}: see `operations`
    POST /append?path=     the bytes to append
         /webhdfs/v1/...   see `webhdfs`

Each call needs the cluster's token, or the file system token of a running application.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import threading

from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.dfs import webhdfs
from minicluster.dfs.block_map import DataNode
from minicluster.dfs.client import Dfs
from minicluster.dfs.operations import Operations
from minicluster.dfs.replicas import Site
from minicluster.dfs.serving import Exchange, serve_http
from minicluster.fs import hdfs, scratch
from minicluster.launch.processes import run_and_exit
from minicluster.launch.services import ClusterServiceContext
from minicluster.rm.server import node_subject
from minicluster.rpc import tokens

_DATA_NODE_SERVICE = "data"


async def serve(ctx: ClusterServiceContext) -> None:
    await serve_http(ctx.listener, NameNode(ctx).handle)


class NameNode:
    def __init__(self, ctx: ClusterServiceContext) -> None:
        self._ctx = ctx
        self._manager = ResourceManagerClient(ctx.address)
        self._opening = threading.Lock()
        self._opened: tuple[Operations, Dfs] | None = None

    def handle(self, http: Exchange) -> None:
        admitted = any(map(self._admits, (http.bearer, http.query.get("delegation", ""))))
        if admitted:
            http.trust()
        if http.route not in ("/rpc", "/append"):
            webhdfs.handle(http, self._open if admitted else None, self._ctx.address.webhdfs_url)
        elif not admitted:
            problem = "This needs the token of the cluster, or of an application that is running"
            http.reply_json({"errno": errno.EACCES, "message": problem}, 401)
        elif http.route == "/rpc":
            call = http.read_json()
            http.reply_json(self._open()[0].call(call.pop("name"), *call.pop("arguments"), **call))
        else:
            with self._open()[0].appending(http.query["path"]) as writer:
                writer.writelines(http.body)
            http.reply_json(None)

    def _admits(self, token: str) -> bool:
        cluster_token = self._ctx.address.token
        if tokens.same(cluster_token, token):
            return True
        app_id = tokens.claimed_subject(token).rpartition("/")[2]
        secret = tokens.application_secret(cluster_token, app_id)
        is_signed = tokens.same(tokens.for_file_system(app_id, secret), token)
        return is_signed and (self._ctx.run.staging / app_id).is_dir()

    def _open(self) -> tuple[Operations, Dfs]:
        """Not before a request, which can then be told why the database cannot be opened."""
        with self._opening:
            if self._opened is None:
                run, settings = self._ctx.run, self._ctx.settings
                database = run.dfs_dir(settings.name) / "names.db"
                operations = Operations(database, run.stamp, settings.conf, self._survey)
                dfs = Dfs(operations.call, Site(settings.conf))
                # What jobs left when the cluster last stopped.
                with hdfs.using(lambda: dfs):
                    for folder, destination in operations.call("stale_claims"):
                        with contextlib.suppress(OSError):
                            scratch.undo(folder, destination)
                healing = functools.partial(run_and_exit, operations.healer.run)
                threading.Thread(target=healing, daemon=True).start()
                self._opened = operations, dfs
            return self._opened

    def _survey(self) -> dict[str, DataNode]:
        ctx = self._ctx
        return {
            node.id: DataNode(
                node.rack,
                node.services[_DATA_NODE_SERVICE] if node.state == node.RUNNING else "",
                tokens.issue(ctx.address.token, node_subject(node.id)),
                str(ctx.run.dfs_dir(ctx.settings.name) / node.id),
            )
            for node in self._manager.describe().nodes
            if node.state != node.NEW
        }
