"""Fire a DAG's faults when their events come.

The master's loop waits while the supervisor acts, and that is the gate: nothing starts or
succeeds meanwhile. A fault is journalled first, and the supervisor ignores a repeat, so each is
carried out once whenever a master dies. `task_runtime.sabotage` has the container's part.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator

from am.core.dag import DagRun
from am.core.model import Attempt, Task
from minicluster.api.errors import MiniClusterError
from minicluster.api.hosting import ContainerContext
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc import supervisor
from minicluster.rpc.plan_pb2 import FaultPlan, Place
from minicluster.rpc.umbilical_pb2 import ArmedFault


class Injector:
    def __init__(
        self, run: DagRun, host: ContainerContext, write_journal: Callable[[], None]
    ) -> None:
        self._run = run
        self._host = host
        self._write_journal = write_journal
        self._faults = list(run.plan.faults)
        self._seen = 0  # Of the run's injected faults.
        self._times_fired: Counter[int] = Counter()
        # In a batch, the trigger would be reported together with the successes after it.
        for fault in self._faults:
            for place in (fault.victim, fault.after, *fault.nodes):
                if place.HasField("vertex"):
                    run.vertices[place.vertex].batchable = False

    def armed_for(self, attempt: Attempt) -> Iterator[ArmedFault]:
        task = attempt.task.vertex.index, attempt.task.index
        for index, fault in enumerate(self._faults):
            aims_here = fault.attempts and (fault.victim.vertex, fault.victim.number) == task
            if aims_here and self._times_fired[index] < fault.attempts:
                yield ArmedFault(index=index, fault=fault)

    def advance(self) -> None:
        """Call after each piece of news, and before the core acts on it."""
        run = self._run
        self._carry_out_new()
        for index, fault in enumerate(self._faults):
            is_waiting = not (fault.attempts or self._times_fired[index])
            if is_waiting and self._is_live and self._is_due(fault):
                self._fire(index, fault)
        if self._is_live and not run.unfinished_vertices:
            for index, fault in enumerate(self._faults):
                if not (self._times_fired[index] or fault.optional):
                    self._fail(fault, f"never fired: {self._why_not_fired(fault)}")

    @property
    def _is_live(self) -> bool:
        return self._run.state in (journal.RUNNING, journal.COMMITTING)

    def _is_due(self, fault: FaultPlan) -> bool:
        if not fault.HasField("after"):
            tasks = [self._task(place) for place in fault.nodes if not place.node]
            return all(task and task.winner for task in tasks)
        succeeded = self._run.vertices[fault.after.vertex].succeeded
        return succeeded >= fault.after.number and all(map(self._node, fault.nodes))

    def _task(self, place: Place) -> Task | None:
        tasks = self._run.vertices[place.vertex].tasks
        return tasks[place.number] if place.number < len(tasks) else None

    def _node(self, place: Place) -> str:
        """Empty while it names a task that has not started."""
        if place.node or not (task := self._task(place)):
            return place.node
        latest_first = [task.winner] if task.winner else reversed(task.attempts)
        return next((attempt.node for attempt in latest_first if attempt.node), "")

    def _fire(self, index: int, fault: FaultPlan) -> None:
        nodes = [self._node(place) for place in fault.nodes]
        if len(set(nodes)) < len(nodes):
            return
        injected = journal.FaultInjected(fault=index, description=fault.description, nodes=nodes)
        if fault.kind == "KillAM":
            injected.nodes.append(self._host.node)
            injected.pid = os.getpid()
        self._run.fault_injected(injected)
        self._carry_out_new()

    def _carry_out_new(self) -> None:
        run = self._run
        while self._seen < len(run.faults):
            injected = run.faults[self._seen]
            self._seen += 1
            self._times_fired[injected.fault] += 1
            if (fault := self._faults[injected.fault]).supervisor:
                self._write_journal()
                self._ask_supervisor(fault, injected)

    def _ask_supervisor(self, fault: FaultPlan, injected: journal.FaultInjected) -> None:
        host = self._host
        order = {
            "app": host.app_id,
            "dag": self._run.number,
            "number": self._seen,
            "kind": fault.kind,
            "nodes": list(injected.nodes),
            "seconds": fault.seconds,
            "pid": injected.pid,
        }
        token = supervisor.injection_token(host.app_id, host.app_secret)
        try:
            # No timeout: the fault may be a pause of this very process.
            supervisor.call(fault.supervisor, token, supervisor.INJECT, order, None)
        except MiniClusterError as error:
            self._fail(fault, f"could not be carried out: {error}")

    def _why_not_fired(self, fault: FaultPlan) -> str:
        vertices = self._run.vertices
        if fault.HasField("after") and (v := vertices[fault.after.vertex]).succeeded < (
            fault.after.number
        ):
            return f"only {v.succeeded} task(s) of vertex {v.name!r} succeeded."
        for place in (fault.victim, *fault.nodes):
            if place.HasField("vertex") and not self._task(place):
                vertex = vertices[place.vertex]
                return f"vertex {vertex.name!r} has only {len(vertex.tasks)} task(s)."
        if fault.kind == "CutLink":
            return "both its ends are on one node."
        return "no attempt of the task got that far, or it left no file for an edge."

    def _fail(self, fault: FaultPlan, what: str) -> None:
        self._run.fail(journal.FAULT_NOT_INJECTED, f"The fault {fault.description} {what}")
