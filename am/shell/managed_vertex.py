"""The `ctx` of a vertex manager. It collects the manager's decisions for the planner."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from am.core.dag import DagRun
from am.core.model import Completion, Vertex
from am.shell.plugins import load_plugin
from minicluster.api.config import master
from minicluster.api.errors import InvalidDAG
from minicluster.api.events import encode_event
from minicluster.api.loading import load
from minicluster.api.managers import MAX_TASKS, EdgeManager, VertexManager
from minicluster.rpc.journal_pb2 import TaskEventSent


class ManagedVertex:
    def __init__(self, run: DagRun, vertex: Vertex) -> None:
        self._run = run
        self.model = vertex
        self.vertex = vertex.name
        self.conf = vertex.conf
        self.edges = {edge.source.name: edge.totals for edge in vertex.in_edges}
        self.parallelism = len(vertex.tasks) if vertex.configured else vertex.plan.parallelism
        # How many partitions its sources write. The same for all, so that equal keys meet.
        self.partition_basis = vertex.plan.parallelism
        self.manager: VertexManager | None = None
        self.is_final = bool(vertex.configured)
        self.edge_managers: dict[str, EdgeManager] = {}
        self.scheduled: list[int] = []
        self.outgoing_events: list[TaskEventSent] = []
        self.unconfigured_sources = sum(not edge.source.configured for edge in vertex.in_edges)
        # What its manager has yet to hear.
        self.events: list[bytes] = []
        self.completions: list[Completion] = []

    @cached_property
    def sources(self) -> Mapping[str, int]:
        return {name: edge.tasks for name, edge in self.edges.items()}

    @property
    def task_slots(self) -> int:
        return self._run.scheduler.nodes.slots(self.model.size)

    def set_parallelism(self, n: int, edges: Mapping[str, EdgeManager] | None = None) -> None:
        n = operator.index(n)
        if self.is_final:
            if n == self.parallelism and not edges:
                return
            raise RuntimeError("set_parallelism must be called before the first schedule.")
        if not 0 <= n <= MAX_TASKS:
            raise ValueError(f"A vertex has 0 to {MAX_TASKS:,} tasks, not {n:,}.")
        if unknown := set(edges or ()) - self.edges.keys():
            raise ValueError(f"No edge leads from {sorted(unknown)} to {self.vertex!r}.")
        self.parallelism = n
        self.is_final = n == 0
        self.edge_managers.update(edges or {})
        keyed = (e for e in self.edges.values() if e.movement in ("SCATTER_GATHER", "CUSTOM"))
        partitioned = any(edge.partitions is not None for edge in keyed)
        if not (edges or partitioned):
            self.partition_basis = n

    def schedule(self, tasks: Iterable[int]) -> None:
        if self.parallelism < 0:
            raise InvalidDAG(
                f"Nothing has decided how many tasks vertex {self.vertex!r} has. Give it a "
                "parallelism, or a manager that calls set_parallelism before schedule."
            )
        self.is_final = True
        if not isinstance(tasks, Iterable):
            raise TypeError(f"schedule takes a list or range of task indices, not {tasks!r}.")
        self.scheduled += map(self._checked, tasks)

    def send_event(self, task: int, event: Any) -> None:
        task, payload = self._checked(task), encode_event(event)
        self.outgoing_events.append(
            TaskEventSent(vertex=self.model.index, task=task, payload=payload)
        )

    def _checked(self, task: int) -> int:
        if not 0 <= task < self.parallelism:
            raise IndexError(
                f"Vertex {self.vertex!r} has {self.parallelism} tasks: no task {task}."
            )
        return operator.index(task)

    def choose_manager(self) -> VertexManager:
        given = load_plugin(self.model.plan.manager)
        chosen: VertexManager = load(self._default())() if given is None else given
        return chosen

    def _default(self) -> str:
        """Tez's order of choice. With a given parallelism, a concurrent edge is not waited for."""
        if any(source.initializer.WhichOneof("place") for source in self.model.plan.sources):
            return "am.plugins.slow_start:RootInputVertexManager"
        undecided = self.parallelism < 0
        awaited = {e.movement for e in self.edges.values() if undecided or not e.concurrent}
        if "ONE_TO_ONE" in awaited and "CUSTOM" not in awaited:
            return "am.plugins.input_ready:InputReadyVertexManager"
        if "SCATTER_GATHER" in awaited and (undecided or "CUSTOM" not in awaited):
            fair = self.conf[master.FAIR_PARALLEL] != "none"
            return f"am.plugins.shuffle:{'Fair' * fair}ShuffleVertexManager"
        return "am.plugins.input_ready:ImmediateStartVertexManager"
