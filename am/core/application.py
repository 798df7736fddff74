"""The core's front door: news from the client, the resource manager and containers.

The shell calls any of these methods, then `settle`, then empties the outbox.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from am.core import attempts, read_errors
from am.core.dag import DagRun
from am.core.model import Attempt, Container, ContainerState, Setup
from am.core.nodes import Node
from am.core.outbox import Outbox
from am.core.scheduler import Scheduler
from minicluster.api.config import Config, master
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.journal_pb2 import FAILED, KILLED, NodeChanged
from minicluster.rpc.plan_pb2 import DagPlan
from minicluster.rpc.resource_manager_pb2 import Allocation, ContainerExit, NodeReport, ToMaster
from minicluster.rpc.sizes import Size
from minicluster.rpc.umbilical_pb2 import FromContainer

_EXIT_STATUS_WAIT_S = 3.0
# Looks are counted instead of seconds, so a master that was itself stalled blames no container.
_LOOKS_AT_A_LAUNCH = 10
# A wait shorter than this is ordinary scheduling, and not worth telling the user.
_REPORT_WAIT_AFTER_S = 0.3
_END_BY_EXIT = {
    ContainerExit.NODE_LOST: (KILLED, journal.NODE_FAILED),
    ContainerExit.STOPPED: (KILLED, journal.CONTAINER_EXITED),
    ContainerExit.SILENT: (FAILED, journal.TASK_HEARTBEAT_ERROR),
    ContainerExit.LAUNCH_FAILED: (FAILED, journal.CONTAINER_LAUNCH_FAILED),
}


class Application:
    def __init__(self, conf: Config, out: Outbox) -> None:
        self.conf = conf
        self.out = out
        self.scheduler = Scheduler(conf, out)
        self.unfinished: dict[int, DagRun] = {}  # In order of submission.
        self._no_room_reason = ""
        self._waiting_for_room = False
        self._reported_reason = ""

    @property
    def run(self) -> DagRun | None:
        return self.scheduler.run

    # The client.

    def submit(self, number: int, plan: DagPlan) -> None:
        self.out.log(number, dag_submitted=journal.DagSubmitted(plan=plan))
        self.unfinished[number] = DagRun(number, plan, self.conf, self.out, self.scheduler)

    def kill(self, number: int, why: str) -> None:
        if run := self.unfinished.get(number):
            run.kill(why)
            if run is not self.run:
                run.aborted()
                self.retire(run)

    def prewarm(self, containers: int) -> None:
        scheduler = self.scheduler
        size = Size(self.conf[master.TASK_MEMORY_MB], self.conf[master.TASK_VCORES])
        missing = min(containers, scheduler.nodes.slots(size)) - scheduler.pool.held
        scheduler.asks.prewarm(missing - len(scheduler.asks.prewarming), size)

    @property
    def is_prewarming(self) -> bool:
        return bool(self.scheduler.asks.prewarming) or any(
            container.prewarmed and container.state is ContainerState.LAUNCHING
            for container in self.scheduler.pool.containers.values()
        )

    # The resource manager.

    def on_resources(self, news: ToMaster) -> None:
        scheduler = self.scheduler
        for node in news.nodes:
            self._node_changed(node)
        for exit in news.exits:
            if container := scheduler.pool.containers.get(exit.container):
                self._container_exited(container, exit)
        if news.allocations:
            self._allocated(news.allocations)
        for refusal in news.refusals:
            if (attempt := scheduler.asks.answered(refusal.ask)) and self.run:
                self.run.fail(journal.INIT_FAILURE, refusal.diagnostics, attempt.task.vertex)
        if news.HasField("headroom"):
            scheduler.blocked = news.headroom.blocked
            scheduler.contended = news.headroom.contended
            self._no_room_reason = news.headroom.waiting_reason
            if scheduler.blocked:
                scheduler.asks.stop_prewarming()

    def _node_changed(self, report: NodeReport) -> None:
        nodes = self.scheduler.nodes
        if report.state == NodeReport.RUNNING and report.id not in nodes.running:
            nodes.join(report.id, Node(report.rack, Size.of(report.capacity)))
            self.scheduler.log_node(report.id, NodeChanged.JOINED, report.rack)
        elif report.state == NodeReport.LOST:
            self.lose_node(report.id)

    def lose_node(self, node: str) -> None:
        self.scheduler.log_node(node, NodeChanged.LOST)
        self.scheduler.nodes.lose(node)
        if self.run:
            self.run.node_lost(node)
        lost = ContainerExit(reason=ContainerExit.NODE_LOST, diagnostics=f"{node} was lost.")
        for container in list(self.scheduler.pool.containers.values()):
            if container.node == node:
                self._container_exited(container, lost)

    def _allocated(self, allocations: Iterable[Allocation]) -> None:
        scheduler = self.scheduler
        containers, unlaunched = [], []
        for given in allocations:
            container = Container(given.container, given.node, Size.of(given.resources))
            container.prewarmed = given.ask in scheduler.asks.prewarming
            if attempt := scheduler.asks.answered(given.ask):
                # The resource manager picks a node that we avoid only if no other would do.
                attempt.avoided -= {given.node}
                scheduler.readmit(given.node)
            scheduler.pool.add(container)
            containers.append(container)
            if container.prewarmed:
                container.setup = Setup(launch=self.conf[master.CONTAINER_LAUNCH])
                scheduler.pool.launch(container, None)
            else:
                unlaunched.append(container)
        for unmatched in scheduler.match_new(unlaunched):
            scheduler.pool.release(unmatched)
        for container in containers:
            self._watch_launch(container, _LOOKS_AT_A_LAUNCH)

    def _watch_launch(self, container: Container, looks_left: int) -> None:
        key = master.LAUNCH_TIMEOUT_MS
        conf = next((attempt.task.vertex.conf for attempt in container.attempts), self.conf)
        if container.state is not ContainerState.LAUNCHING or not conf[key]:
            return
        if looks_left:
            look = partial(self._watch_launch, container, looks_left - 1)
            self.out.after(conf[key] / 1000 / _LOOKS_AT_A_LAUNCH, container, look)
        else:
            what = (
                f"did not reach the master within {conf[key]} ms of its launch ({key.name}). "
                "Look in its log for what it was doing, or raise the limit"
            )
            self._give_up_on(container, journal.CONTAINER_LAUNCH_FAILED, what)

    def _container_exited(self, container: Container, exit: ContainerExit) -> None:
        launching = container.state is ContainerState.LAUNCHING
        crash = FAILED, journal.CONTAINER_LAUNCH_FAILED if launching else journal.CONTAINER_EXITED
        state, cause = _END_BY_EXIT.get(exit.reason, crash)
        asked_for = container.state is ContainerState.STOPPING
        self.out.cancel(container)
        self.scheduler.pool.remove(container, "" if asked_for else exit.diagnostics)
        self._end_attempts_in(container, state, cause, exit.diagnostics)

    def _end_attempts_in(
        self, container: Container, state: journal.State, cause: journal.Cause, why: str
    ) -> None:
        affected = list(container.attempts)
        if state == FAILED and len(affected) > 1:
            # Any of them may be the cause. Run one at a time, the culprit will show.
            state = KILLED
            affected[0].task.vertex.batchable = False
        for attempt in affected:
            assert self.run
            attempts.stop(self.run, attempt, state, cause, why)

    # Containers.

    def on_container(self, id: str, message: FromContainer) -> None:
        container = self.scheduler.pool.containers.get(id)
        if container is None or container.state is ContainerState.STOPPING:
            return
        if container.state is ContainerState.LAUNCHING:
            container.pid = message.pid
            self.scheduler.connected(container)
        if not (container.attempts and (run := self.run)):
            return
        for injected in message.faults:
            run.fault_injected(injected)
        for event in message.events:
            if _attempt_in(container, run, event.id):
                run.event_sent(event)
        for progress in message.progress:
            if attempt := _attempt_in(container, run, progress.id):
                attempt.progress = progress.fraction
        for error in message.read_errors:
            if consumer := _attempt_in(container, run, error.id):
                read_errors.report(run, consumer, error)
        for returned in message.returned:
            if attempt := _attempt_in(container, run, returned):
                attempts.take_back(run, attempt)
        for ended in message.ended:
            if attempt := _attempt_in(container, run, ended.id):
                attempts.end(run, attempt, ended)

    def on_disconnect(self, id: str) -> None:
        container = self.scheduler.pool.containers.get(id)
        if container and container.state is not ContainerState.STOPPING:
            container.state = ContainerState.DISCONNECTED
            self.scheduler.pool.idle.pop(container, None)
            what = "lost contact with the master"
            give_up = partial(self._give_up_on, container, journal.TASK_HEARTBEAT_ERROR, what)
            self.out.after(_EXIT_STATUS_WAIT_S, container, give_up)

    def _give_up_on(self, container: Container, cause: journal.Cause, what: str) -> None:
        why = f"Container {container.id} on {container.node} {what}."
        self._end_attempts_in(container, FAILED, cause, why)
        self.scheduler.pool.release(container)

    # The end of a turn.

    def begin(self, run: DagRun, started: journal.DagStarted) -> None:
        self.scheduler.run, self.scheduler.pool.dag = run, run.number
        run.start(started)

    def retire(self, run: DagRun) -> None:
        del self.unfinished[run.number]
        if run is self.run:
            self.scheduler.run, self.scheduler.pool.dag = None, 0
            for node in sorted(self.scheduler.shunned):
                self.scheduler.readmit(node)

    def settle(self) -> None:
        """Take the steps that the turn's news allows."""
        scheduler = self.scheduler
        if run := self.run:
            run.send_news()
            run.wind_up()
            if run.has_ended:
                self.retire(run)
        if self.unfinished and not self.run:
            started = journal.DagStarted(held_containers=scheduler.pool.held)
            self.begin(next(iter(self.unfinished.values())), started)
        scheduler.schedule()
        self._watch_for_lack_of_room()

    def _watch_for_lack_of_room(self) -> None:
        scheduler = self.scheduler
        waiting = bool(scheduler.blocked and scheduler.asks and not scheduler.pool.held)
        if waiting and not self._waiting_for_room:
            self.out.after(_REPORT_WAIT_AFTER_S, "room", self._report_wait)
        self._waiting_for_room = waiting
        if self._reported_reason and not waiting:
            self._report_wait()

    def _report_wait(self) -> None:
        reason = self._no_room_reason if self._waiting_for_room else ""
        if reason != self._reported_reason and self.run:
            self.run.log(waiting=journal.Waiting(reason=reason))
        self._reported_reason = reason


def _attempt_in(container: Container, run: DagRun, id: journal.AttemptId) -> Attempt | None:
    """None for a late report. A thread that a task left behind may send one in a later DAG."""
    try:
        attempt = run.attempt(id)
    except IndexError:
        return None
    return attempt if attempt.container is container else None
