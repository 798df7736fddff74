"""The actor that holds a container's CPUs and memory, and runs containers in them one at a time.

A container is a process forked on the actor's behalf, just as on the mini cluster, with the same
logs, exit status and memory limit. A released container has to be killed, and a new Ray worker
with its imports costs about a hundred times as much as a fork.
"""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

import ray

from minicluster.api.config import Config, cluster
from minicluster.api.hosting import ContainerContext
from minicluster.launch.conditions import Conditions
from minicluster.launch.layout import remove_tree
from minicluster.nm.containers import Container
from minicluster.nm.forking import ForkServers
from minicluster.nm.localizer import Localizer
from minicluster.on_ray import helpers
from minicluster.rpc.resource_manager_pb2 import LaunchSpec


class ContainerActor:
    def __init__(self, conf: Config) -> None:
        self._conf = conf
        self._tools: tuple[Localizer, ForkServers] | None = None
        self._running: dict[str, Container] = {}
        self._stopped = ""  # A stop may overtake its launch.

    async def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    async def watch(self) -> None:
        """Never returns, so its failure is the news that this actor is gone."""
        await asyncio.Event().wait()

    async def run(self, context: ContainerContext, spec: bytes) -> bytes:
        """Takes a LaunchSpec, and returns a ContainerExit."""
        self._tools = self._tools or self._set_up(context.local_dir)
        no_faults = Conditions(Path(context.local_dir, "conditions"))
        container = Container(context, LaunchSpec.FromString(spec), no_faults)
        self._running = {context.id: container}
        if self._stopped == context.id:
            container.stop()
        end = await container.run(*self._tools, lambda pid: None)
        await asyncio.to_thread(remove_tree, container.folder)
        return end.SerializeToString()

    async def stop(self, container: str) -> None:
        self._stopped = container
        if container in self._running:
            self._running[container].stop()

    def _set_up(self, application_dir: str) -> tuple[Localizer, ForkServers]:
        cache = Path(application_dir, f"cache-{os.urandom(4).hex()}")
        lock = helpers.occupy(application_dir)
        arguments = helpers.node_settings(self._conf), str(cache)
        link = helpers.start(helpers.make_fork_servers, *arguments, keep=[lock])
        localizer = Localizer(cache, self._conf[cluster.RESOURCE_CACHE_MB] * 2**20)
        return localizer, ForkServers(link, on_loss=lambda: os._exit(1))
