"""A cluster in virtual time: the production scheduler and master, and the faults they can meet."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from am.backends.simulated.clock import Clock, Stream
from am.backends.simulated.container import SimulatedContainer, TaskModel
from am.backends.simulated.master_process import MasterProcess
from am.shell.wire import ContainerWire
from minicluster.api.config import Config
from minicluster.api.hosting import ContainerContext
from minicluster.api.loading import load
from minicluster.rpc import resource_manager_pb2 as yarn
from minicluster.rpc.plan_pb2 import DagPlan
from minicluster.rpc.session_pb2 import FromClient, MasterSpec, Submit, ToClient
from minicluster.rpc.sizes import Size
from minicluster.rpc.umbilical_pb2 import FromContainer, ToContainer

_SCHEDULER = "minicluster.rm.scheduler:Scheduler"
_APP = "simulated"


@dataclass
class _Allocated:
    placement: Any
    process: SimulatedContainer | None = None
    hang_up: Callable[[], None] = lambda: None


class SimulatedCluster:
    """It runs one application, and stands in for its client too."""

    def __init__(
        self,
        clock: Clock,
        racks: Mapping[str, str],
        capacity: yarn.Resources,
        conf: Config,
        model: TaskModel,
        latency: Callable[[], float],
        launch_seconds: float,
        wire: type[ContainerWire] = ContainerWire,
        container: type[SimulatedContainer] = SimulatedContainer,
    ) -> None:
        """`racks` names each node's rack. `latency` is asked for the delay of each message."""
        self.clock = clock
        self.journal: list[bytes] = []
        self.finished_dags: set[int] = set()
        self.outcome: yarn.Finish | None = None
        self.containers: dict[str, _Allocated] = {}
        self.nodes = {
            id: yarn.NodeReport(id=id, rack=rack, capacity=capacity) for id, rack in racks.items()
        }
        self._conf = conf
        self._model = model
        self._latency = latency
        self._launch_seconds = launch_seconds
        self._wire = wire
        self._container = container
        self._scheduler = load(_SCHEDULER)()
        self._scheduler.add_application(_APP, 0, Size(0, 0))
        self._numbers = itertools.count(1)
        self._plans: dict[int, DagPlan] = {}
        self._blocked = False
        for node in self.nodes.values():
            self._add_node(node)
        self._start_master(epoch=1)

    # The client.

    def submit(self, plan: DagPlan) -> int:
        number = len(self._plans) + 1
        self._plans[number] = plan
        self.ask(FromClient(submit=Submit(dag=number, plan=plan)))
        return number

    def ask(self, request: FromClient) -> None:
        self.process.post(self.process.master.session.on_request, request)

    def _on_reply(self, reply: ToClient | None) -> None:
        if reply and reply.records.finished:
            self.finished_dags.add(reply.records.dag)

    # Faults.

    def kill_master(self) -> None:
        self.process.alive = False
        self._remove_containers()
        self._start_master(self.process.epoch + 1)

    def kill_container(self, id: str) -> None:
        self._tell(yarn.ToMaster(exits=[self._remove(id, yarn.ContainerExit.EXITED)]))

    def lose_node(self, id: str) -> None:
        self.nodes[id].state = yarn.NodeReport.LOST
        self._scheduler.lose_node(id)
        gone = [c for c, allocated in self.containers.items() if allocated.placement.node == id]
        exits = [self._remove(container, yarn.ContainerExit.NODE_LOST) for container in gone]
        self._tell(yarn.ToMaster(nodes=[self.nodes[id]], exits=exits))

    def restore_node(self, id: str) -> None:
        self._add_node(self.nodes[id])
        self._tell(yarn.ToMaster(nodes=[self.nodes[id]]))

    # The resource manager and the nodes.

    def _add_node(self, node: yarn.NodeReport) -> None:
        node.state = yarn.NodeReport.RUNNING
        self._scheduler.add_node(node.id, Size.of(node.capacity))

    def _start_master(self, epoch: int) -> None:
        spec = MasterSpec(name=_APP, conf_json=self._conf.to_json()).SerializeToString()
        host = ContainerContext("master", _APP, epoch, "", 0, 0, "", "", "", "", "", {}, "", spec)
        nodes = yarn.ToMaster(nodes=self.nodes.values())
        self._blocked = False
        self.process = MasterProcess(
            host, self.clock, self._latency, self.journal, nodes, self._wire(), self._on_request
        )
        self.process.post(self.process.master.session.attach, self._on_reply)
        for number, plan in self._plans.items():
            if number not in self.finished_dags:
                self.ask(FromClient(submit=Submit(dag=number, plan=plan)))

    def _on_request(self, sender: MasterProcess, request: yarn.FromMaster) -> None:
        if sender is not self.process:
            return
        for ask in request.asks:
            size = Size.of(ask.resources)
            self._scheduler.ask(
                _APP, ask.id, size, ask.priority, ask.preferred_nodes, ask.avoided_nodes
            )
        for ask_id in request.cancelled_asks:
            self._scheduler.cancel(_APP, ask_id)
        for launch in request.launches:
            self.clock.after(self._launch_seconds, self._launch, launch.container)
        if request.HasField("finish"):
            self.outcome = request.finish
            self._remove_containers()
        released = [id for id in request.releases if id in self.containers]
        exits = [self._remove(id, yarn.ContainerExit.STOPPED) for id in released]
        self._tell(yarn.ToMaster(exits=exits))

    def _tell(self, news: yarn.ToMaster) -> None:
        for placement in self._scheduler.schedule():
            id = f"container-{next(self._numbers)}"
            self.containers[id] = _Allocated(placement)
            size = placement.size.message()
            news.allocations.add(
                ask=placement.ask, container=id, node=placement.node, resources=size
            )
        if self._blocked != bool(self._scheduler.waiting_reason(_APP)):
            self._blocked = news.headroom.blocked = not self._blocked
        if news.ListFields():
            self.process.tell(news)

    def _launch(self, id: str) -> None:
        if not (allocated := self.containers.get(id)):
            return
        process, master = self.process, self.process.master
        up, down = Stream(self.clock, self._latency), Stream(self.clock, self._latency)
        report = partial(up.send, process.post, master.application.on_container, id)
        container = self._container(allocated.placement.node, self.clock, self._model, report)

        def send(message: ToContainer | None) -> None:
            if message is not None:
                down.send(container.deliver, message)

        allocated.process = container
        allocated.hang_up = partial(up.send, process.post, master.container_disconnected, id)
        up.send(process.post, master.container_connected, id, send)
        report(FromContainer())

    def _remove(self, id: str, reason: yarn.ContainerExit.Reason) -> yarn.ContainerExit:
        allocated = self.containers.pop(id)
        if allocated.process:
            allocated.process.alive = False
        allocated.hang_up()
        self._scheduler.release(allocated.placement)
        return yarn.ContainerExit(container=id, reason=reason)

    def _remove_containers(self) -> None:
        self._scheduler.withdraw(_APP)
        for id in list(self.containers):
            self._remove(id, yarn.ContainerExit.STOPPED)
