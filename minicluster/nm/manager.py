"""A node manager: one stream to the resource manager, whose orders it carries out.

When the stream breaks, the containers run on, and the next resource manager is told of them.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
import socket
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import grpc

from minicluster.api.config import Config, cluster
from minicluster.api.hosting import ContainerContext, HostedApplication, ServiceContext
from minicluster.launch.conditions import Conditions
from minicluster.launch.layout import remove_tree
from minicluster.launch.settings import AUXILIARY_SERVICES, COMMON_MODULES, HEARTBEATS_PER_EXPIRY
from minicluster.nm.containers import Container
from minicluster.nm.forking import ForkServers
from minicluster.nm.localizer import Localizer
from minicluster.nm.services import HostedService
from minicluster.rpc import channels
from minicluster.rpc import resource_manager_pb2 as pb
from minicluster.rpc.links import Network
from minicluster.rpc.resource_manager_pb2_grpc import ResourceManagerStub

log = logging.getLogger(__name__)

# Importing a service holds the GIL, so it lets a launch go first. One that takes longer than this
# is waiting for the supervisor's imports, which leave a core free.
_USUAL_LAUNCH_S = 0.01


class NodeSpec(NamedTuple):
    id: str
    rack: str
    folder: Path
    conf: Config
    conditions: Conditions
    resource_manager: str
    name_node: str
    network: Network
    block_dir: str
    token: str
    tls: str
    supervisor: socket.socket  # Takes orders for fork servers, and hears that this node is up.
    starter: socket.socket | None  # Waits for a line that says this node is up.


def main(spec: NodeSpec) -> None:
    # Importing aiohttp would parse the system's certificates, twice. This process trusts none of
    # them, and starts no other.
    os.environ["SSL_CERT_FILE"] = os.devnull
    asyncio.run(NodeManager(spec).run())


class NodeManager:
    def __init__(self, spec: NodeSpec) -> None:
        self._spec = spec
        self._applications: dict[str, HostedApplication] = {}
        self._containers: dict[str, Container] = {}
        context = partial(
            ServiceContext,
            spec.id,
            spec.conf,
            application=self._applications.get,
            is_cut_off=partial(spec.conditions.is_cut, spec.id),
            network=spec.network,
            block_dir=spec.block_dir,
            secret=spec.token,
        )
        # The data node speaks WebHDFS to other people's clients, which trust no such certificate.
        self._services = {
            name: HostedService(target, partial(context, tls=spec.tls if name == "shuffle" else ""))
            for name, target in AUXILIARY_SERVICES.items()
        }
        self._urls = {name: service.url for name, service in self._services.items()}
        cache_bytes = spec.conf[cluster.RESOURCE_CACHE_MB] * 2**20
        self._localizer = Localizer(spec.folder / "cache", cache_bytes)
        self._fork_servers = ForkServers(
            spec.supervisor, lambda: self._die("its fork server ended")
        )
        self._outbox: asyncio.Queue[pb.FromNode] = asyncio.Queue()
        self._container_runs: set[asyncio.Task[None]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(self) -> None:
        spec = self._spec
        channel = channels.connect(spec.resource_manager, spec.tls, grpc.aio)
        track = ResourceManagerStub(channel).Track
        self._in_background(self._beat())
        is_up = False
        while True:
            self._outbox = asyncio.Queue()
            self._outbox.put_nowait(self._registration())
            stream = track(metadata=channels.bearer(spec.token), wait_for_ready=True)
            sending = asyncio.create_task(_send(self._outbox, stream))
            with contextlib.suppress(grpc.RpcError):
                while (orders := await stream.read()) is not grpc.aio.EOF:
                    if not is_up:
                        await self._come_up()
                        is_up = True
                    self._obey(orders)
            sending.cancel()
            if (code := await stream.code()) == grpc.StatusCode.FAILED_PRECONDITION:
                await self._start_afresh()
            elif code == grpc.StatusCode.UNAUTHENTICATED:
                self._die("the resource manager refuses its token")

    def _registration(self) -> pb.FromNode:
        spec = self._spec
        capacity = pb.Resources(
            memory_mb=spec.conf[cluster.NODE_MEMORY_MB], vcores=spec.conf[cluster.NODE_VCORES]
        )
        return pb.FromNode(
            register=pb.NodeReport(
                id=spec.id, rack=spec.rack, pid=os.getpid(), capacity=capacity, services=self._urls
            ),
            held_containers=[container.held for container in self._containers.values()],
            held_applications=self._applications,
        )

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(
                self._spec.conf[cluster.NODE_EXPIRY_MS] / 1000 / HEARTBEATS_PER_EXPIRY
            )
            if self._outbox.empty():
                self._outbox.put_nowait(pb.FromNode())

    async def _start_afresh(self) -> None:
        """The cluster has given this node up, and may have run its work elsewhere."""
        for container in self._containers.values():
            container.stop()
        await asyncio.gather(*self._container_runs)
        while self._applications:
            await self._clear(self._applications.popitem()[0])

    async def _come_up(self) -> None:
        spec = self._spec
        spec.folder.mkdir()
        for service in self._services.values():
            self._in_background(service.run())
        await self._fork_servers.having(COMMON_MODULES)
        spec.supervisor.send(json.dumps(self._urls).encode())
        if spec.starter:
            with spec.starter:
                spec.starter.sendall(b"\n")

    def _obey(self, orders: pb.ToNode) -> None:
        for start in orders.starts:
            self._start(start)
        for container_id in orders.stops:
            if container := self._containers.get(container_id):
                container.stop()
        for app_id in orders.ended_applications:
            self._applications.pop(app_id, None)
            self._in_background(self._clear(app_id))

    def _start(self, start: pb.StartContainer) -> None:
        local_dir = str(self._application_dir(start.application))
        self._applications[start.application] = HostedApplication(local_dir, start.app_secret)
        context = ContainerContext(
            id=start.container,
            app_id=start.application,
            epoch=start.epoch,
            node=self._spec.id,
            memory_mb=start.resources.memory_mb,
            vcores=start.resources.vcores,
            work_dir=str(self._spec.folder / start.container / "work"),
            local_dir=local_dir,
            staging_dir=start.staging_dir,
            history_dir=start.history_dir,
            resource_manager=self._spec.resource_manager,
            services=self._urls,
            app_secret=start.app_secret,
            payload=start.spec.payload,
            name_node=self._spec.name_node,
            network=self._spec.network,
            tls=self._spec.tls,
        )
        self._containers[context.id] = Container(context, start.spec, self._spec.conditions)
        run = self._in_background(self._run_container(context.id, list(start.spec.services)))
        self._container_runs.add(run)
        run.add_done_callback(self._container_runs.discard)

    async def _run_container(self, container_id: str, services: list[str]) -> None:
        def on_start(pid: int) -> None:
            container.held.pid = pid
            started = pb.ContainerStart(container=container_id, pid=pid)
            self._outbox.put_nowait(pb.FromNode(starts=[started]))

        for name in self._services.keys() & services:
            asyncio.get_running_loop().call_later(_USUAL_LAUNCH_S, self._services[name].want)
        container = self._containers[container_id]
        end = await container.run(self._localizer, self._fork_servers, on_start)
        del self._containers[container_id]
        await asyncio.to_thread(remove_tree, container.folder)
        self._outbox.put_nowait(pb.FromNode(exits=[end]))

    def _application_dir(self, app_id: str) -> Path:
        return self._spec.folder / app_id

    async def _clear(self, app_id: str) -> None:
        await asyncio.to_thread(remove_tree, self._application_dir(app_id))
        self._outbox.put_nowait(pb.FromNode(cleared_applications=[app_id]))

    def _in_background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # A lost node is handled everywhere. One that half works would hang its jobs.
            log.error("Unexpected error", exc_info=error)
            self._die("of the error above")

    def _die(self, why: str) -> NoReturn:
        log.error("%s stops because %s.", self._spec.id, why)
        os._exit(1)


async def _send(outbox: asyncio.Queue[pb.FromNode], stream: Any) -> None:
    # A write fails only on a broken stream, and the reading side deals with that.
    with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
        while True:
            await stream.write(await outbox.get())
