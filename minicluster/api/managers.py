"""VertexManager and EdgeManager: the plugins that shape a DAG while it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from minicluster.api.config import Config
    from minicluster.api.ports import Read

Movement = Literal["SCATTER_GATHER", "BROADCAST", "ONE_TO_ONE", "CUSTOM"]
MAX_TASKS = 1_000_000


class EdgeShape(NamedTuple):
    source_tasks: int
    partitions: int
    destination_tasks: int


class EdgeManagerContext(NamedTuple):
    source: str
    destination: str
    conf: Config  # The destination's.
    edges: Mapping[str, InEdge]  # All edges into the destination, by source vertex.


class EdgeManager:
    """Says which data goes where. It must be pure: the master asks once and keeps the answers."""

    def initialize(self, ctx: EdgeManagerContext) -> None:
        """Called first. Each member of a group has an edge, and a copy of the manager."""

    def partitions(self, destination_tasks: int) -> int:
        """How many partitions each source task writes.

        `destination_tasks` is the parallelism so far: a vertex manager may change it later.
        """
        return destination_tasks

    def reads(self, task: int, shape: EdgeShape) -> Sequence[Read]:
        """What destination task `task` reads."""
        raise NotImplementedError


@dataclass
class InEdge:
    """An edge into a managed vertex, and what its source has reported so far.

    Each source task counts once, at its first success.
    """

    movement: Movement
    concurrent: bool
    tasks: int
    input: str = ""  # What the processor calls it. The members of a group share one.
    partitions: int | None = None  # Fixed when the first source task is released.
    completed: set[int] = field(default_factory=set)
    reports: int = 0  # How many of those reported their size.
    output_bytes: int = 0
    output_records: int = 0
    # Summed over completed tasks, as `tez.runtime.report.partition.stats` rounds them.
    partition_bytes: list[int] = field(default_factory=list)
    ranged: bool = False  # Its partitioner is a RangePartitioner.


class VertexManagerContext(Protocol):
    @property
    def vertex(self) -> str: ...

    @property
    def conf(self) -> Config: ...

    @property
    def sources(self) -> Mapping[str, int]:
        """The task count of each source vertex."""

    @property
    def edges(self) -> Mapping[str, InEdge]:
        """The edge from each source vertex."""

    @property
    def parallelism(self) -> int:
        """-1 while it is undecided."""

    @property
    def task_slots(self) -> int:
        """How many tasks of this vertex the cluster can run at once."""

    def set_parallelism(self, n: int, edges: Mapping[str, EdgeManager] | None = None) -> None:
        """Only before `schedule`. `edges` replaces the routing of the named sources' edges."""

    def schedule(self, tasks: Iterable[int]) -> None:
        """Let these tasks run. The first call, even with none, makes the parallelism final."""

    def send_event(self, task: int, event: Any) -> None:
        """Pass `event` to the `handle_events` of every attempt of the task."""


class VertexManager:
    """Decides how many tasks a vertex has, and when they run. Its hooks must not block."""

    def on_start(self, ctx: VertexManagerContext) -> None:
        """Called first, once the splits and the task count of every source vertex are known."""

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        """Called once for each task of each source vertex."""

    def on_event(self, ctx: VertexManagerContext, event: Any) -> None:
        """Called with what a task gave to `ctx.send_event`. A retry sends it again."""
