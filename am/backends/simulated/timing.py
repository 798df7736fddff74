"""Tasks that take as long as their work and their reads do, at the size of a large cluster.

Telling each of R consumers of each of M outputs would take M x R steps. So a container here is
told only that an input is complete, and reads once from each node.
"""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence

from am.backends.simulated.clock import Clock
from am.backends.simulated.container import SimulatedAttempt, SimulatedContainer
from am.backends.simulated.hardware import FILE_SERVER, Hardware
from am.backends.simulated.workload import EdgeLoad, Job, TaskLoad
from am.core.commands import SendInputs
from am.shell.wire import ContainerWire
from minicluster.api.ports import SourceOutput
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.announcements import News
from minicluster.rpc.plan_pb2 import EdgePlan

# What a reused container spends on a task that does nothing.
_TASK_OVERHEAD_S = 0.0002


class CompleteInputsWire(ContainerWire):
    def send_inputs(self, command: SendInputs) -> None:
        container, attempt, edge, _ = command
        if edge.source.state == journal.SUCCEEDED or (
            edge.plan.movement == EdgePlan.ONE_TO_ONE and edge.outputs[attempt.task.index]
        ):
            self._message(container.id).updates.add(id=attempt.id, input=edge.input)


class CompleteInputsContainer(SimulatedContainer):
    def awaited(self, route: journal.Route) -> set[int]:
        return {0} if route.reads else set()

    def note(self, attempt: SimulatedAttempt, input: int, news: News) -> None:
        attempt.missing[input].clear()


class _Stored:
    """Where the outputs on one edge lie."""

    def __init__(self) -> None:
        self.by_task: dict[int, tuple[str, float]] = {}
        self.by_node: defaultdict[str, float] = defaultdict(float)

    def put(self, task: int, node: str, size: float) -> None:
        if task in self.by_task:
            self.by_node[self.by_task[task][0]] -= size
        self.by_task[task] = node, size
        self.by_node[node] += size


class TimedTasks:
    def __init__(
        self, clock: Clock, hardware: Hardware, failure_share: float, rng: random.Random
    ) -> None:
        self.lost_nodes: set[str] = set()
        self.started = 0
        self._clock = clock
        self._hardware = hardware
        self._failure_share = failure_share
        self._rng = rng

    def begin(self, job: Job) -> None:
        self._job = job
        self._stored = [_Stored() for _ in job.edges]
        self._into: defaultdict[int, list[tuple[EdgeLoad, _Stored]]] = defaultdict(list)
        for edge, stored in zip(job.edges, self._stored, strict=True):
            self._into[edge.destination].append((edge, stored))

    def fetch(self, reader: SimulatedAttempt, output: SourceOutput) -> None:
        """No single output is ever announced."""

    def work(self, attempt: SimulatedAttempt) -> journal.AttemptEnded:
        id, now = attempt.assignment.id, self._clock.now
        load = self._job.vertices[attempt.spec.name][id.task]
        self.started += 1
        arrived = now
        for holder, size in self._reads(attempt, load):
            arrived = max(arrived, self._hardware.read(now, holder, attempt.node, size))
        seconds = arrived - now + load.seconds + _TASK_OVERHEAD_S
        ended = journal.AttemptEnded(id=id, state=journal.SUCCEEDED, run_seconds=seconds)
        if self._failure_share and self._rng.random() < self._failure_share:
            ended.state, ended.cause = journal.FAILED, journal.APPLICATION_ERROR
            ended.diagnostics = "A simulated failure."
            return ended
        for output, size in zip(attempt.spec.outputs, load.output_bytes, strict=False):
            self._stored[output.edge].put(id.task, attempt.node, size)
            ended.outputs.add(size_bytes=int(size))
        return ended

    def _reads(self, attempt: SimulatedAttempt, load: TaskLoad) -> list[tuple[str, float]]:
        id = attempt.assignment.id
        reads = [(self._nearest(load.hosts, attempt.node), load.input_bytes)]
        for edge, stored in self._into[id.vertex]:
            if edge.movement == EdgePlan.ONE_TO_ONE:
                reads.append(stored.by_task[id.task])
            else:
                sharers = 1 if edge.movement == EdgePlan.BROADCAST else attempt.spec.parallelism
                reads += [(node, size / sharers) for node, size in stored.by_node.items()]
        return reads

    def _nearest(self, hosts: Sequence[str], reader: str) -> str:
        if not hosts or reader in hosts:
            return reader
        racks = self._hardware.racks
        alive = [host for host in hosts if host not in self.lost_nodes] or [FILE_SERVER]
        return self._rng.choice([host for host in alive if racks[host] == racks[reader]] or alive)
