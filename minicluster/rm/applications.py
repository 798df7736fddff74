"""The life of applications and their containers. Synchronous: all I/O is the `Shell`'s.

An application ends in three steps: its containers are stopped, its nodes remove its files, and
the shell clears its staging folder. Only then is its final state shown.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from minicluster.api.errors import Unschedulable
from minicluster.rm.model import Application, Container, Shell
from minicluster.rm.scheduler import Placement, Scheduler
from minicluster.rpc import resource_manager_pb2 as pb
from minicluster.rpc.sizes import Size

Report = pb.ApplicationReport
FINAL_STATES = (Report.SUCCEEDED, Report.FAILED, Report.KILLED)
# Container numbers are reserved in blocks, so that a successor repeats none.
_NUMBERS_RESERVED = 1000
_ADOPTED = -1  # Stands for the ask of a container that an earlier resource manager placed.


def size_of(resources: pb.Resources) -> Size:
    """Every task container takes something, or a node could be given any number of them."""
    return Size(max(1, resources.memory_mb), max(1, resources.vcores))


class Applications:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._scheduler = Scheduler()
        self._nodes: dict[str, pb.NodeReport] = {}
        self._containers: dict[str, Container] = {}
        self._news: defaultdict[Application, pb.ToMaster] = defaultdict(pb.ToMaster)
        self.live: dict[str, Application] = {}

    def node_reports(self) -> list[pb.NodeReport]:
        return [self._node_report(node) for node in self._nodes]

    def _node_report(self, node_id: str) -> pb.NodeReport:
        node, report = self._scheduler.nodes[node_id], self._nodes[node_id]
        report.state = pb.NodeReport.RUNNING if node.running else pb.NodeReport.LOST
        report.used.CopyFrom(node.capacity.plus(node.free, -1).message())
        report.containers = node.containers
        return report

    def restore(
        self, nodes: list[pb.NodeReport], returned: list[pb.FromNode], apps: list[Application]
    ) -> None:
        """Take over what an earlier resource manager saved, and what `returned` nodes hold."""
        for report in nodes:
            self._nodes[report.id] = report
            self._scheduler.add_node(report.id, size_of(report.capacity))
        for node in self._nodes.keys() - {holdings.register.id for holdings in returned}:
            self._scheduler.lose_node(node)
            self._announce(node)
        for app in apps:
            self.live[app.id] = app
            self._scheduler.add_application(app.id, *_needs(app.spec))
        for holdings in returned:
            self._adopt(holdings.register.id, holdings)
        for app in apps:
            if app.ending is not None:
                self._stop_all(app)
            elif app.report.master_container not in app.containers:
                self._begin_epoch(app)
        self._settle()

    def _adopt(self, node: str, holdings: pb.FromNode) -> None:
        for held in holdings.held_containers:
            if (app := self.live.get(held.application)) is None:
                self._shell.tell_node(node, pb.ToNode(stops=[held.container]))
                continue
            size = Size.of(held.resources)
            placement = Placement(app.id, _ADOPTED if size.vcores else None, node, size)
            self._scheduler.adopt(placement)
            container = Container(held.container, app, held.epoch, placement, launched=True)
            self._containers[container.id] = app.containers[container.id] = container
            if container.id == app.report.master_container:
                app.report.master_pid = held.pid
            elif held.epoch != app.report.epoch:
                self._stop(container)
        for app_id in holdings.held_applications:
            if app := self.live.get(app_id):
                app.nodes_with_files.add(node)
            else:
                self._shell.tell_node(node, pb.ToNode(ended_applications=[app_id]))

    def node_joined(self, report: pb.NodeReport) -> None:
        self._nodes[report.id] = report
        self._scheduler.add_node(report.id, size_of(report.capacity))
        self._announce(report.id)
        self._settle()

    def node_lost(self, node: str, what_happened: str) -> None:
        self._scheduler.lose_node(node)
        self._announce(node)
        for container in [c for c in self._containers.values() if c.placement.node == node]:
            why = f"Container {container.id} was lost: the node manager of {node} {what_happened}."
            reason = pb.ContainerExit.NODE_LOST
            self._exited(pb.ContainerExit(container=container.id, reason=reason, diagnostics=why))
        for app in self.live.values():
            app.nodes_with_files.discard(node)
        self._settle()

    def _announce(self, node: str) -> None:
        self._shell.save_node(self._node_report(node))
        for app in self.live.values():
            if app.report.master_address and app.ending is None:
                self._news[app].nodes.append(self._node_report(node))

    def node_said(self, node: str, message: pb.FromNode) -> None:
        for start in message.starts:
            container = self._containers.get(start.container)
            if container and container.id == container.app.report.master_container:
                container.app.report.master_pid = start.pid
        for end in message.exits:
            self._exited(end)
        for app_id in message.cleared_applications:
            if app := self.live.get(app_id):
                app.nodes_with_files.discard(node)
        self._settle()

    def check(self, spec: pb.ApplicationSpec) -> None:
        """Raises Unschedulable."""
        self._scheduler.check_application(*_needs(spec))

    def submit(self, app: Application) -> None:
        self.live[app.id] = app
        self._scheduler.add_application(app.id, *_needs(app.spec))
        self._begin_epoch(app)
        self._settle()

    def kill(self, app: Application, diagnostics: str) -> None:
        self._end(app, pb.Finish(state=Report.KILLED, diagnostics=diagnostics))
        self._settle()

    def time_passed(self, seconds: float) -> None:
        """Stop each master that hangs before it has registered."""
        for app in self.live.values():
            if app.report.master_pid and not app.report.master_address and app.ending is None:
                app.unregistered_s += seconds
                if app.is_overdue:
                    self._stop(app.containers[app.report.master_container])

    def master_said(self, app: Application, message: pb.FromMaster) -> None:
        """From the master of the current epoch."""
        if app.ending is not None:
            return
        if message.register_address:
            app.report.master_address = message.register_address
            self._news[app].nodes.extend(self.node_reports())
        if message.HasField("resumption"):
            self._reconcile(app, set(message.resumption.containers))
        for ask in message.asks:
            self._ask(app, ask)
        for ask_id in message.cancelled_asks:
            self._scheduler.cancel(app.id, ask_id)
        for launch in message.launches:
            container = app.containers.get(launch.container)
            if container and not container.launched:
                self._launch(container, launch.spec)
        for container_id in message.releases:
            if container := app.containers.get(container_id):
                self._stop(container)
        if message.HasField("finish"):
            if message.finish.state not in FINAL_STATES:
                message.finish.state = Report.FAILED
            self._end(app, message.finish)
        self._settle()

    def _reconcile(self, app: Application, believed: Collection[str]) -> None:
        """Messages in both directions were lost with the master's last stream."""
        app.headroom = None
        for container in list(app.containers.values()):
            if container.id not in believed and container.id != app.report.master_container:
                self._stop(container)
        for gone in sorted(id for id in believed if id not in app.containers):
            why = f"Container {gone} was lost while the resource manager restarted."
            self._news[app].exits.add(
                container=gone, reason=pb.ContainerExit.STOPPED, diagnostics=why
            )

    def _ask(self, app: Application, ask: pb.Ask) -> None:
        size, preferred = size_of(ask.resources), tuple(ask.preferred_nodes)
        try:
            self._scheduler.ask(app.id, ask.id, size, ask.priority, preferred, ask.avoided_nodes)
        except Unschedulable as refusal:
            self._news[app].refusals.add(ask=ask.id, diagnostics=str(refusal))

    def _begin_epoch(self, app: Application) -> None:
        report = app.report
        report.epoch += 1
        report.master_address = report.master_node = report.master_container = ""
        report.master_pid = app.containers_made = 0
        app.unregistered_s = 0
        app.headroom = pb.Headroom()
        self._stop_all(app)
        self._scheduler.ask_for_master(app.id)

    def _end(self, app: Application, ending: pb.Finish) -> None:
        if app.ending is None:
            app.ending = ending
            self._stop_all(app)

    def _stop_all(self, app: Application) -> None:
        self._scheduler.withdraw(app.id)
        for container in list(app.containers.values()):
            self._stop(container)
        self._news.pop(app, None)
        self._shell.dismiss_master(app)

    def _stop(self, container: Container) -> None:
        if not container.launched:
            why = f"Container {container.id} was released before it was launched."
            reason = pb.ContainerExit.STOPPED
            self._exited(pb.ContainerExit(container=container.id, reason=reason, diagnostics=why))
        elif self._scheduler.nodes[container.placement.node].running:
            self._shell.tell_node(container.placement.node, pb.ToNode(stops=[container.id]))

    def _launch(self, container: Container, spec: pb.LaunchSpec) -> None:
        app, node = container.app, container.placement.node
        container.launched = True
        app.nodes_with_files.add(node)
        start = pb.StartContainer(
            container=container.id,
            application=app.id,
            epoch=container.epoch,
            resources=container.placement.size.message(),
            spec=spec,
            app_secret=app.secret,
            staging_dir=app.report.staging_dir,
            history_dir=app.report.history_dir,
        )
        self._shell.tell_node(node, pb.ToNode(starts=[start]))

    def _exited(self, end: pb.ContainerExit) -> None:
        if (container := self._containers.pop(end.container, None)) is None:
            return
        app = container.app
        del app.containers[container.id]
        self._scheduler.release(container.placement)
        if app.ending is not None or container.epoch != app.report.epoch:
            return
        if container.id != app.report.master_container:
            self._news[app].exits.append(end)
            return
        if app.is_overdue:
            end.diagnostics = f"It hung before it could register. {end.diagnostics}"
        if end.reason != pb.ContainerExit.NODE_LOST:  # That is not the master's fault.
            app.failures.append(end.diagnostics)
        if (count := len(app.failures)) < max(1, app.spec.max_attempts):
            self._begin_epoch(app)
        else:
            times = "" if count == 1 else f" {count} times"
            why = f"The application master failed{times}. {end.diagnostics}"
            self._end(app, pb.Finish(state=Report.FAILED, diagnostics=why))

    def _allocate(self, placement: Placement) -> None:
        app = self.live[placement.app]
        report = app.report
        app.containers_made += 1
        prefix = app.id.replace("application", "container")
        container_id = f"{prefix}_{report.epoch:02}_{app.containers_made:06}"
        container = Container(container_id, app, report.epoch, placement)
        self._containers[container_id] = app.containers[container_id] = container
        if placement.ask is None:
            report.master_container, report.master_node = container_id, placement.node
            self._launch(container, app.spec.master)
        else:
            self._news[app].allocations.add(
                ask=placement.ask,
                container=container_id,
                node=placement.node,
                resources=placement.size.message(),
            )

    def _settle(self) -> None:
        """Draw the consequences of whatever has just changed, and tell those concerned."""
        for placement in self._scheduler.schedule():
            self._allocate(placement)
        for app in list(self.live.values()):
            self._save(app)
            if app.ending is None:
                self._update(app)
            elif not app.containers:
                self._clear(app)
        while self._news:
            self._shell.tell_master(*self._news.popitem())

    def _save(self, app: Application) -> None:
        report = app.report
        reserved = (app.containers_made // _NUMBERS_RESERVED + 1) * _NUMBERS_RESERVED
        essence = report.epoch, report.master_container, report.master_address, app.ending, reserved
        if essence != app.saved_as:
            app.saved_as = essence
            saved = pb.SavedApplication(
                spec=app.spec,
                report=report,
                ending=app.ending,
                failures=app.failures,
                containers_reserved=reserved,
            )
            self._shell.save_application(saved)

    def _update(self, app: Application) -> None:
        report = app.report
        reason = self._scheduler.waiting_reason(app.id)
        if report.master_address:
            contended = self._scheduler.is_contended(app.id)
            headroom = pb.Headroom(contended=contended, waiting_reason=reason, blocked=bool(reason))
            if headroom != app.headroom:
                app.headroom = headroom
                self._news[app].headroom.CopyFrom(headroom)
        is_running = report.master_address and report.master_pid
        report.state = Report.RUNNING if is_running else Report.ACCEPTED
        used = self._scheduler.used_by(app.id)
        report.used.CopyFrom(used.message())
        # While some task runs, asks that queue behind it are no news.
        report.diagnostics = "" if used.vcores else reason
        self._shell.show(report)

    def _clear(self, app: Application) -> None:
        if not app.clearing:
            app.clearing = True
            for node in app.nodes_with_files:
                self._shell.tell_node(node, pb.ToNode(ended_applications=[app.id]))
        if not app.nodes_with_files:
            self._scheduler.remove_application(app.id)
            del self.live[app.id]
            self._shell.conclude(app)


def _needs(spec: pb.ApplicationSpec) -> tuple[int, Size]:
    return size_of(spec.master_resources).memory_mb, size_of(spec.task_resources)
