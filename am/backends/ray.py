"""The backend on Ray: the master is an actor, and owns the actors that run its containers."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Callable, Collection, Coroutine, Sequence
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from am.backends.base import session_conf
from am.backends.ray_slots import Slot, Slots
from am.backends.server import MasterServer
from am.shell.loop import ThreadLoop
from am.shell.master import Master
from minicluster.api.hosting import ContainerContext
from minicluster.fs.code import JobCode
from minicluster.journal.shared import SharedJournalWriter
from minicluster.on_ray import helpers
from minicluster.on_ray.container_actor import ContainerActor
from minicluster.on_ray.facts import NodeTable, node_selector
from minicluster.rpc import resource_manager_pb2 as yarn
from minicluster.rpc.shuffle_admin import delete_dag
from minicluster.rpc.sizes import Size

_TICK_S = 0.5
# A node's loss, which costs its tasks no attempt, is known this soon after that of its actors.
_NODE_NEWS_S = 1.0
_MAX_FAILED_STARTS = 8


def _container_prefix(host: ContainerContext) -> str:
    return f"{host.app_id.replace('application', 'container')}_{host.epoch:02}_"


class MasterActor:
    _backend: RayBackend

    async def start(
        self, application: ContainerContext, nodes: NodeTable, journal_dir: str
    ) -> tuple[str, str]:
        """Returns the master's address and node."""
        node = nodes.running[ray.get_runtime_context().get_node_id()]
        host = node.hosting(application, f"{_container_prefix(application)}000001")
        helpers.occupy(host.local_dir)
        for folder in (host.work_dir, host.log_dir):
            os.makedirs(folder)
        os.chdir(host.work_dir)
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            with open(os.path.join(host.log_dir, name), "ab") as log:
                os.dup2(log.fileno(), descriptor)
        self._loop = loop = ThreadLoop()
        self._server = MasterServer(host, loop)
        self._backend = backend = RayBackend(host, self._server.address)
        journal = SharedJournalWriter(journal_dir, host.history_dir, host.epoch)
        self._master = Master(host, backend, journal, loop, loop.now(), backend.set_nodes(nodes))
        self._deliver = partial(loop.post, self._master.application.on_resources)
        self._server.serve(self._master)
        return self._server.address, node.id

    async def run(self) -> tuple[str, str]:
        """Returns the application's last state and diagnostics."""
        master = asyncio.ensure_future(asyncio.to_thread(self._loop.run, self._master))
        placing = asyncio.ensure_future(self._backend.place(self._deliver))
        for ended in (await asyncio.wait([master, placing], return_when="FIRST_COMPLETED"))[0]:
            ended.result()
        await asyncio.to_thread(self._server.wait_until_client_has_heard)
        assert self._master.outcome
        state = yarn.ApplicationReport.State.Name(self._master.outcome.state)
        return state, self._master.outcome.diagnostics

    async def set_nodes(self, nodes: NodeTable) -> None:
        self._deliver(self._backend.set_nodes(nodes))


class RayBackend:
    """It lives on the actor's event loop. The master calls it from a thread of its own."""

    def __init__(self, host: ContainerContext, address: str) -> None:
        self.address = address
        self._host = host
        self._conf = session_conf(host)
        self._code = JobCode(host.work_dir)
        self._loop = asyncio.get_running_loop()
        self._actor_class = ray.remote(ContainerActor)
        self._nodes = NodeTable(-1, {}, frozenset())
        self._slots = Slots(_container_prefix(host))
        self._actors: dict[Slot, Any] = {}
        self._launched: set[str] = set()
        self._news = yarn.ToMaster()
        self._changed = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failed_starts = 0

    # For the master.

    def request(self, message: yarn.FromMaster) -> None:
        self._loop.call_soon_threadsafe(self._obey, message)

    def install_code(self, archives: Sequence[str]) -> None:
        self._code.install(archives)

    def discard_dag(self, dag: int, nodes: Collection[str]) -> None:
        def discard(url: str) -> None:
            # A node that does not answer drops them when the application ends.
            with contextlib.suppress(OSError):
                delete_dag(url, self._host.app_id, self._host.app_secret, dag, self._host.tls)

        for node in filter(None, map(self._nodes.running.get, nodes)):
            self._loop.call_soon_threadsafe(
                self._loop.run_in_executor, None, discard, node.shuffle_url
            )

    # For the actor.

    def set_nodes(self, table: NodeTable) -> yarn.ToMaster:
        """Returns what has changed."""
        news, before = yarn.ToMaster(), self._nodes.running
        if table.version <= self._nodes.version:
            return news
        self._nodes = table
        lost = {id for id, node in before.items() if table.running.get(id) != node}
        news.nodes.extend(yarn.NodeReport(id=id, state=yarn.NodeReport.LOST) for id in lost)
        for slot in [slot for slot in self._actors if slot.node in lost]:
            self._end(slot, yarn.ContainerExit.NODE_LOST, "was lost with its node.")
        capacity = {}
        for id, node in table.running.items():
            master_mb = self._host.memory_mb if id == self._host.node else 0
            capacity[id] = Size(node.memory_mb - master_mb, node.vcores)
            if before.get(id) != node:
                size = yarn.Resources(memory_mb=node.memory_mb, vcores=node.vcores)
                news.nodes.add(id=id, rack=node.rack, state=yarn.NodeReport.RUNNING, capacity=size)
        self._slots.set_nodes(capacity, table.unusable)
        self._changed.set()
        return news

    async def place(self, deliver: Callable[[yarn.ToMaster], None]) -> None:
        """Runs until the actor is killed, which ends the container actors too."""
        while True:
            decisions = self._slots.decide(self._loop.time())
            for slot in decisions.kill:
                ray.kill(self._actors.pop(slot))
            for slot in decisions.create:
                self._actors[slot] = self._create(slot)
                self._in_background(self._follow(slot, self._actors[slot]))
            decisions.news.MergeFrom(self._news)
            self._news = yarn.ToMaster()
            if decisions.news.ListFields():
                deliver(decisions.news)
            for task in [task for task in self._tasks if task.done()]:
                self._tasks.remove(task)
                task.result()  # A master that half works would hang its job.
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _TICK_S)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(asyncio.create_task(work))

    def _create(self, slot: Slot) -> Any:
        size, preferred, avoided = slot.wish
        strategy: Any = "SPREAD"
        if preferred:
            strategy = NodeAffinitySchedulingStrategy(
                preferred, soft=True, _spill_on_unavailable=True
            )
        return self._actor_class.options(
            num_cpus=size.vcores,
            memory=size.memory_mb * 2**20,
            scheduling_strategy=strategy,
            label_selector=node_selector(avoided, inside=False),
        ).remote(self._conf)

    async def _follow(self, slot: Slot, actor: Any) -> None:
        try:
            slot.node = await actor.node.remote()
            self._failed_starts = 0
            self._changed.set()
            await actor.watch.remote()
        except RayError as error:
            if slot in self._actors and not slot.node:
                self._failed_starts += 1
                if self._failed_starts >= _MAX_FAILED_STARTS and slot.ask in self._slots.asks:
                    why = f"Ray cannot start a container's actor: {error}"
                    self._news.refusals.add(ask=self._slots.asks.pop(slot.ask).id, diagnostics=why)
            await self._died(slot, error)

    async def _died(self, slot: Slot, error: RayError) -> None:
        if slot.container:
            await asyncio.sleep(_NODE_NEWS_S)
        self._end(slot, yarn.ContainerExit.EXITED, f"lost its Ray actor: {error}")

    def _end(self, slot: Slot, reason: yarn.ContainerExit.Reason, what: str) -> None:
        if actor := self._actors.pop(slot, None):
            ray.kill(actor)
            self._slots.slots.remove(slot)
            self._changed.set()
            if id := slot.container:
                why = f"Container {id} on {slot.node} {what}"
                self._exited(yarn.ContainerExit(container=id, reason=reason, diagnostics=why))

    def _exited(self, end: yarn.ContainerExit) -> None:
        self._launched.discard(end.container)
        self._slots.vacate(end.container)
        self._news.exits.append(end)
        self._changed.set()

    def _obey(self, message: yarn.FromMaster) -> None:
        slots = self._slots
        slots.asks.update({ask.id: ask for ask in message.asks})
        for ask in message.cancelled_asks:
            slots.asks.pop(ask, None)
        for launch in message.launches:
            if slot := slots.by_container.get(launch.container):
                self._launch(slot, launch)
        for id in message.releases:
            if id in self._launched:
                self._actors[slots.by_container[id]].stop.remote(id)
            elif id in slots.by_container:
                self._exited(yarn.ContainerExit(container=id, reason=yarn.ContainerExit.STOPPED))
        self._changed.set()

    def _launch(self, slot: Slot, launch: yarn.Launch) -> None:
        context = dataclasses.replace(
            self._nodes.running[slot.node].hosting(self._host, launch.container),
            memory_mb=slot.wish.size.memory_mb,
            vcores=slot.wish.size.vcores,
            payload=launch.spec.payload,
        )
        self._launched.add(launch.container)
        running = self._actors[slot].run.remote(context, launch.spec.SerializeToString())
        self._in_background(self._await_exit(slot, running))

    async def _await_exit(self, slot: Slot, running: Any) -> None:
        try:
            end = yarn.ContainerExit.FromString(await running)
        except RayError as error:
            await self._died(slot, error)
        else:
            if slot.container == end.container:
                self._exited(end)
