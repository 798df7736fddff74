"""A client's one actor on a node: it hosts the shuffle handler, and owns the scratch folder."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Sequence
from functools import partial

from minicluster.api.config import Config, cluster
from minicluster.api.errors import Refused
from minicluster.api.hosting import HostedApplication, ServiceContext
from minicluster.fs import is_url
from minicluster.fs.inputs import InputPath, list_files
from minicluster.launch.layout import remove_tree, tail
from minicluster.launch.settings import AUXILIARY_SERVICES
from minicluster.nm.services import HostedService
from minicluster.on_ray import helpers
from minicluster.on_ray.facts import NodeFacts
from minicluster.rpc import tokens

_LOG_LIMIT_BYTES = 2**20


def view_of(path: InputPath) -> str:
    """Equal wherever the same files are seen. A URL means the same wherever it can be read."""
    if is_url(path.path):
        path.matches()
        return ""
    files = [(file.path, file.size_bytes) for file in list_files([path])]
    return hashlib.sha256(repr(files).encode()).hexdigest()


class NodeActor:
    async def start(
        self, node: NodeFacts, conf: Config, token: str, tls: str, mark: str
    ) -> NodeFacts:
        """`mark` exists if this node sees the client's state directory."""
        self._token = token
        self._folder, self._janitor = helpers.new_node_folder(conf[cluster.LOCAL_DIR])
        self._own_history = self._folder / "history"
        context = partial(ServiceContext, node.id, conf, application=self._application, tls=tls)
        self._shuffle = HostedService(AUXILIARY_SERVICES["shuffle"], context, node.ip)
        self._shuffle.want()
        return node._replace(
            folder=str(self._folder),
            history=node.history if os.path.exists(mark) else str(self._own_history),
            shuffle_url=self._shuffle.url,
        )

    def _application(self, app_id: str) -> HostedApplication:
        secret = tokens.application_secret(self._token, app_id)
        return HostedApplication(str(self._folder / app_id), secret)

    async def serve(self) -> None:
        """Never returns, so its failure is the news that this actor or its node is gone."""
        await self._shuffle.run()

    async def find_unseen(self, views: Sequence[tuple[InputPath, str]]) -> tuple[int, str] | None:
        """The first path that looks different from here, and the error, if there was one."""
        for index, (path, expected) in enumerate(views):
            try:
                if await asyncio.to_thread(view_of, path) != expected:
                    return index, "it holds other files there"
            except FileNotFoundError:
                return index, "it is not there"
            except (OSError, Refused) as error:
                return index, str(error).rstrip(".")
        return None

    async def clear(self, app_id: str) -> dict[str, str]:
        """Waits for the application's processes to go. Returns the logs that only this node has."""
        await asyncio.to_thread(helpers.remove_when_vacant, self._folder / app_id)
        folder = self._own_history / app_id
        logs = {
            str(file.relative_to(folder)): tail(file, _LOG_LIMIT_BYTES)
            for file in folder.glob("logs/*/*")
        }
        remove_tree(folder)
        return logs

    async def stop(self) -> None:
        await asyncio.to_thread(helpers.finish, self._janitor)
