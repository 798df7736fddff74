"""The life of one DAG and its vertices, from configuration to commit or abort.

Each public method that takes a journal message logs it and applies it. Recovery feeds the logged
messages through the same methods. Only rare events walk all vertices.
"""

from __future__ import annotations

import heapq
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from am.core import attempts, diagnostics, routing
from am.core.commands import AbortSinks, CommitSink, ForgetDag, PlanDag, SendEvent
from am.core.graph import build_graph
from am.core.model import Attempt, Commit, Completion, Edge, Task, Vertex
from am.core.order import Order
from am.core.outbox import Outbox
from am.core.transitions import DAG, VERTEX, Event
from minicluster.api.config import Config, master
from minicluster.api.counters import check_limits
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.journal_pb2 import COMMITTING, FAILED, RUNNING, SUCCEEDED, TERMINATING
from minicluster.rpc.plan_pb2 import DagPlan

if TYPE_CHECKING:
    from am.core.scheduler import Scheduler


class DagRun:
    def __init__(
        self, number: int, plan: DagPlan, session_conf: Config, out: Outbox, scheduler: Scheduler
    ) -> None:
        self.number = number
        self.plan = plan
        self.conf = session_conf | Config.from_json(plan.conf_json)
        self.out = out
        self.scheduler = scheduler
        self.state = journal.NEW
        self.vertices, self.edges, self.sinks = build_graph(plan, self.conf)
        self.vertex_named = {vertex.name: vertex for vertex in self.vertices}
        # What every container is told.
        self.preload = sorted({name for given in plan.vertices for name in given.preload})
        self.event_receivers = [
            *self.vertex_named,
            *(f"{v.name}\t{source.name}" for v in plan.vertices for source in v.sources),
        ]
        self.order = Order(self.vertices, self.conf)
        self.unfinished_vertices = len(self.vertices)
        # The unfinished ones whose sources have all succeeded.
        self.frontier = OrderedDict.fromkeys(v for v in self.vertices if not v.in_edges)
        self.busy: dict[Vertex, None] = {}  # Those with a running attempt.
        # What plugins are told. They read these by cursor.
        self.completions: list[Completion] = []
        self.events: list[journal.EventSent] = []
        self.faults: list[journal.FaultInjected] = []
        self.nodes_used: set[str] = set()
        self.edges_with_news: dict[Edge, None] = {}
        # No attempt starts and no sink commits until the shell has set up the committers.
        self.sinks_ready = False
        self.aborting = False
        self._ending = journal.DagTerminating()
        self._written_sinks: list[int] = []  # A heap. One may have been reopened since.
        self._sink_is_committing = False
        self._counter_keys: set[str] = set()
        self._step = 0

    def __repr__(self) -> str:
        return f"DAG {self.number}"

    @property
    def has_ended(self) -> bool:
        return self.state in (SUCCEEDED, FAILED, journal.KILLED)

    def log(self, **event: Any) -> None:
        self.out.log(self.number, **event)

    def next_step(self) -> int:
        """Orders starts, successes and retractions, where times could tie."""
        self._step += 1
        return self._step

    def attempt(self, id: journal.AttemptId) -> Attempt:
        return self.vertices[id.vertex].tasks[id.task].attempts[id.number]

    def start(self, started: journal.DagStarted) -> None:
        DAG.advance(self, Event.START)
        self.log(dag_started=started)
        for vertex in self.vertices:
            self.log(vertex_changed=journal.VertexChanged(vertex=vertex.index, state=vertex.state))
        self.out.commands.append(PlanDag(self))

    # The decisions of plugins.

    def partition_edge(self, decision: journal.EdgePartitioned) -> None:
        self.log(edge_partitioned=decision)
        self.edges[decision.edge].totals.partitions = decision.partitions

    def route_edge(self, decision: journal.EdgeRouted) -> None:
        """Comes just before its destination is configured, and after all its sources are."""
        self.log(edge_routed=decision)
        edge = self.edges[decision.edge]
        edge.routes = [
            [(r.first_source, r.end_source, r.first_partition, r.end_partition) for r in t.reads]
            for t in decision.routes
        ]
        if previous := edge.previous_member:
            edge.source_offset = previous.source_offset + previous.totals.tasks

    def configure_vertex(self, decision: journal.VertexConfigured) -> None:
        self.log(vertex_configured=decision)
        vertex, count = self.vertices[decision.vertex], decision.parallelism
        vertex.configured = decision
        vertex.tasks = [Task(vertex, index) for index in range(count)]
        for edge in vertex.out_edges:
            edge.totals.tasks = count
            edge.outputs, edge.digests = [b""] * count, [b""] * count
        self._move_vertex(vertex, Event.START)
        self.order.note_releases(vertex)
        self._finish_vertex_if_done(vertex)

    def release_tasks(self, decision: journal.TasksReleased) -> None:
        self.log(tasks_released=decision)
        vertex = self.vertices[decision.vertex]
        for index in decision.tasks:
            attempts.release(self, vertex.tasks[index])
        self.order.note_releases(vertex)

    def send_task_event(self, sent: journal.TaskEventSent) -> None:
        self.log(task_event_sent=sent)
        vertex = self.vertices[sent.vertex]
        vertex.task_events.setdefault(sent.task, []).append(sent.payload)
        for attempt in vertex.tasks[sent.task].attempts:
            if attempt.state == RUNNING and attempt.container:
                self.out.commands.append(SendEvent(attempt.container, attempt, sent.payload))

    def speculate(self, decision: journal.TaskSpeculated) -> None:
        self.log(task_speculated=decision)
        attempts.add_attempt(self, self.vertices[decision.vertex].tasks[decision.task])

    # News from tasks and nodes.

    def event_sent(self, event: journal.EventSent) -> None:
        self.log(event_sent=event)
        self.events.append(event)

    def fault_injected(self, injected: journal.FaultInjected) -> None:
        self.log(fault_injected=injected)
        self.faults.append(injected)

    def task_succeeded(self, task: Task, ended: journal.AttemptEnded) -> None:
        task.vertex.succeeded += 1
        known = len(self._counter_keys)
        self._counter_keys.update(ended.counters)
        if len(self._counter_keys) > known and (why := check_limits(self._counter_keys, self.conf)):
            self.fail(journal.COUNTER_LIMITS_EXCEEDED, why, task.vertex)
        self._finish_vertex_if_done(task.vertex)

    def task_failed(self, task: Task) -> None:
        vertex = task.vertex
        vertex.failed += 1
        if vertex.failed * 100 > vertex.conf[master.TOLERATED_FAILURES] * len(vertex.tasks):
            self.fail(journal.OWN_TASK_FAILURE, diagnostics.task_failure(task), vertex)
        self._finish_vertex_if_done(vertex)

    def task_reopened(self, task: Task) -> None:
        task.vertex.succeeded -= 1
        if self._move_vertex(task.vertex, Event.REOPEN):
            self._count_unfinished(task.vertex, 1)

    def node_lost(self, node: str) -> None:
        if self.state != RUNNING or not self.unfinished_vertices:
            return
        for vertex in self.vertices:
            for task in vertex.tasks if vertex.out_edges else ():
                if task.winner and task.winner.node == node:
                    vertex.stranded[task.index] = task
        for vertex in self.vertices:
            unfinished = [task for task in vertex.tasks if task.state not in (SUCCEEDED, FAILED)]
            attempts.rerun_stranded_inputs(self, vertex, unfinished)

    def _finish_vertex_if_done(self, vertex: Vertex) -> None:
        if vertex.succeeded + vertex.failed < len(vertex.tasks) or vertex.state != RUNNING:
            return
        self._move_vertex(vertex, Event.SUCCEED)
        self._count_unfinished(vertex, -1)
        for task in vertex.tasks if vertex.failed else ():
            if task.state == FAILED:
                attempts.publish_nothing(self, task)

    def _count_unfinished(self, vertex: Vertex, change: int) -> None:
        self.unfinished_vertices += change
        self._place_frontier(vertex)
        for edge in vertex.out_edges:
            edge.destination.unfinished_sources += change
            self._place_frontier(edge.destination)
        for sink in vertex.sinks:
            sink.unfinished_vertices += change
            if not sink.unfinished_vertices:
                heapq.heappush(self._written_sinks, sink.index)

    def _place_frontier(self, vertex: Vertex) -> None:
        if vertex.unfinished_sources or vertex.state == SUCCEEDED:
            self.frontier.pop(vertex, None)
        else:
            self.frontier[vertex] = None

    def _move_vertex(
        self, vertex: Vertex, event: Event, cause: journal.Cause = journal.NO_CAUSE
    ) -> bool:
        moved = VERTEX.advance(vertex, event)
        if moved:
            change = journal.VertexChanged(vertex=vertex.index, state=vertex.state, cause=cause)
            self.log(vertex_changed=change)
        return moved

    # The end.

    def fail(self, cause: journal.Cause, why: str, vertex: Vertex | None = None) -> None:
        index = vertex.index if vertex else None
        self.terminate(journal.DagTerminating(cause=cause, diagnostics=why, vertex=index))

    def kill(self, why: str) -> None:
        """A commit is left to finish: stopping it could publish some sinks and not others."""
        if self.state != COMMITTING:
            self.fail(journal.DAG_KILL, why)

    def terminate(self, decision: journal.DagTerminating) -> None:
        if not DAG.advance(self, Event.TERMINATE):
            return
        self.log(dag_terminating=decision)
        self._ending = decision
        if decision.HasField("vertex"):
            self._move_vertex(self.vertices[decision.vertex], Event.FAIL, decision.cause)
        killed = decision.cause == journal.DAG_KILL
        vertex_cause = journal.DAG_TERMINATED if killed else journal.OTHER_VERTEX_FAILURE
        attempt_cause = journal.TERMINATED_BY_CLIENT if killed else journal.TERMINATED_AT_SHUTDOWN
        for vertex in self.vertices:
            self._move_vertex(vertex, Event.KILL, vertex_cause)
            for task in vertex.tasks:
                attempts.kill_task(self, task, attempt_cause)

    def start_commit(self, started: journal.CommitStarted) -> None:
        self.log(commit_started=started)
        sink = self.sinks[started.sink]
        sink.commit, self._sink_is_committing = Commit.STARTED, True
        self.out.commands.append(CommitSink(sink))

    def finish_commit(self, finished: journal.CommitFinished) -> None:
        self.log(commit_finished=finished)
        self.sinks[finished.sink].commit, self._sink_is_committing = Commit.FINISHED, False

    def aborted(self, problems: str = "") -> None:
        cause = self._ending.cause
        if cause == journal.DAG_KILL:
            DAG.advance(self, Event.KILL)
        else:
            DAG.advance(self, Event.FAIL)
            if self._ending.HasField("vertex") and cause != journal.COMMIT_FAILURE:
                cause = journal.VERTEX_FAILURE
        self._finish(cause, f"{self._ending.diagnostics}\n\n{problems}".rstrip())

    def _finish(self, cause: journal.Cause = journal.NO_CAUSE, why: str = "") -> None:
        self.log(dag_finished=journal.DagFinished(state=self.state, cause=cause, diagnostics=why))
        self.out.commands.append(ForgetDag(self))

    def send_news(self) -> None:
        while self.edges_with_news:
            edge, _ = self.edges_with_news.popitem()
            self.out.commands.extend(routing.take_news(edge))

    def commit_if_complete(self) -> None:
        if self.state == RUNNING and not self.unfinished_vertices:
            DAG.advance(self, Event.COMMIT)

    def wind_up(self) -> None:
        """Take the next step towards the end, if one is due."""
        self.commit_if_complete()
        # A killed attempt may write beside the destination until its process is gone.
        if self.scheduler.pool.dying or self.has_ended:
            return
        if self.state == TERMINATING:
            if not self.aborting:
                self.aborting = True
                self.out.commands.append(AbortSinks())
        elif self.sinks_ready and (
            self.state == COMMITTING or not self.conf[master.COMMIT_ON_DAG_SUCCESS]
        ):
            self._commit_next_sink()

    def _commit_next_sink(self) -> None:
        """One at a time, so that a failed commit keeps the later sinks from being published."""
        if self._sink_is_committing:
            return
        while self._written_sinks:
            sink = self.sinks[heapq.heappop(self._written_sinks)]
            if sink.commit is Commit.NOT_STARTED and not sink.unfinished_vertices:
                self.start_commit(journal.CommitStarted(sink=sink.index))
                return
        if self.state == COMMITTING:
            DAG.advance(self, Event.SUCCEED)
            self._finish()
