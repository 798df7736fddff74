"""Rebuild an application from its journal, through the methods that wrote it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from am.core import attempts
from am.core.application import Application
from am.core.commands import PlanDag
from am.core.dag import DagRun
from minicluster.rpc import journal_pb2 as journal


def _attempt_started(run: DagRun, started: journal.AttemptStarted) -> None:
    attempt = run.attempt(started.id)
    run.scheduler.dequeue(attempt)
    attempts.start(run, attempt, started)


def _node_changed(run: DagRun, changed: journal.NodeChanged) -> None:
    if changed.change == journal.NodeChanged.LOST:
        run.node_lost(changed.node)


# The other records follow from these, or concern containers, which do not outlive their master.
_APPLY: dict[str, Callable[[DagRun, Any], None]] = {
    "edge_partitioned": DagRun.partition_edge,
    "edge_routed": DagRun.route_edge,
    "vertex_configured": DagRun.configure_vertex,
    "tasks_released": DagRun.release_tasks,
    "task_event_sent": DagRun.send_task_event,
    "task_speculated": DagRun.speculate,
    "event_sent": DagRun.event_sent,
    "fault_injected": DagRun.fault_injected,
    "attempt_started": _attempt_started,
    "attempt_returned": lambda run, record: attempts.take_back(run, run.attempt(record.id)),
    "attempt_ended": lambda run, record: attempts.end(run, run.attempt(record.id), record),
    "node_changed": _node_changed,
    "dag_terminating": DagRun.terminate,
    "commit_started": DagRun.start_commit,
    "commit_finished": DagRun.finish_commit,
}


def replay(application: Application, records: Iterable[journal.Record]) -> None:
    """Calls no plugin, and leaves no record or command in the outbox."""
    out = application.out
    pending = out.records[:], out.commands[:]
    for record in records:
        kind = record.WhichOneof("event") or ""
        if kind == "dag_submitted":
            application.submit(record.dag, record.dag_submitted.plan)
        elif run := application.unfinished.get(record.dag):
            if kind == "dag_started":
                application.begin(run, record.dag_started)
            elif kind == "dag_finished":
                application.retire(run)
            elif kind in _APPLY:
                _APPLY[kind](run, getattr(record, kind))
                run.commit_if_complete()
    out.records[:], out.commands[:] = pending


def resume(application: Application) -> None:
    """Carry on after `replay`: what was running died with the old master."""
    for queued in list(application.unfinished.values()):
        if queued is not application.run and queued.state == journal.TERMINATING:
            application.kill(queued.number, "")
    if run := application.run:
        for vertex in run.vertices:
            for attempt in list(vertex.running):
                attempts.stop(run, attempt, journal.KILLED, journal.TERMINATED_AT_RECOVERY)
        for node in sorted(run.nodes_used - application.scheduler.nodes.running.keys()):
            application.lose_node(node)
        application.out.commands.append(PlanDag(run))
