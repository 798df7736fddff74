"""The data of a running DAG and of the containers it runs in. The rules are elsewhere."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, cast

from minicluster.api.config import Config
from minicluster.api.managers import InEdge, Movement
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.plan_pb2 import EdgePlan, SinkPlan, VertexPlan
from minicluster.rpc.sizes import Size

# First source, end source, first partition, end partition.
Span = tuple[int, int, int, int]


class Setup(NamedTuple):
    """What a container is launched with. It is reused only for vertices with an equal one."""

    env: frozenset[tuple[str, str]] = frozenset()
    files: tuple[str, ...] = ()
    code: tuple[str, ...] = ()
    launch: str = "fork"


@dataclass(slots=True, eq=False)
class Vertex:
    index: int
    plan: VertexPlan = field(repr=False)
    name: str
    conf: Config = field(repr=False)
    size: Size = field(repr=False)
    setup: Setup = field(repr=False)
    concurrency: int = field(repr=False)  # The most attempts that may hold a container.
    state: journal.State = journal.INITIALIZING
    in_edges: list[Edge] = field(default_factory=list, repr=False)
    out_edges: list[Edge] = field(default_factory=list, repr=False)
    sinks: list[Sink] = field(default_factory=list, repr=False)
    depth: int = 0
    # Sets of vertices are ints, in which an earlier vertex has a higher bit.
    bit: int = field(default=0, repr=False)
    ancestors: int = field(default=0, repr=False)
    later_unrelated: int = field(default=0, repr=False)  # After it, but not downstream of it.
    unfinished_sources: int = 0
    configured: journal.VertexConfigured | None = field(default=None, repr=False)
    tasks: list[Task] = field(default_factory=list, repr=False)
    released: int = 0
    succeeded: int = 0
    failed: int = 0
    # By task: what its manager sent to it. Every attempt gets all.
    task_events: dict[int, list[bytes]] = field(default_factory=dict, repr=False)
    # Succeeded tasks whose node is gone, and whose output no consumer needs so far.
    stranded: dict[int, Task] = field(default_factory=dict, repr=False)
    placed: int = 0  # Attempts that hold a container.
    running: dict[Attempt, None] = field(default_factory=dict, repr=False)
    timed_runs: int = 0
    run_seconds: float = 0.0
    squared_run_seconds: float = 0.0
    batchable: bool = True
    watched: bool = False  # A look for slow tasks is planned.

    @property
    def room(self) -> int:
        """How many more of its attempts may hold a container."""
        return self.concurrency - self.placed


@dataclass(slots=True, eq=False)
class Task:
    vertex: Vertex
    index: int
    state: journal.State = journal.NEW
    attempts: list[Attempt] = field(default_factory=list, repr=False)
    winner: Attempt | None = field(default=None, repr=False)
    retracted_step: int = 0  # When its last output was taken back.

    @property
    def live_attempts(self) -> list[Attempt]:
        return [a for a in self.attempts if a.state in (journal.START_WAIT, journal.RUNNING)]


@dataclass(slots=True, eq=False)
class Attempt:
    task: Task
    number: int
    state: journal.State = journal.START_WAIT
    cause: journal.Cause = journal.NO_CAUSE
    diagnostics: str = field(default="", repr=False)
    hinted: tuple[str, ...] = ()  # Nodes that it waits a while for.
    # Where its one-to-one input was made. It likes that node and container, but does not wait.
    affinity: str = ""
    twin_container: str = ""
    avoided: frozenset[str] = frozenset()
    container: Container | None = field(default=None, repr=False)
    node: str = ""
    ran_in: str = ""  # The id of its container, which it keeps after its end.
    started_step: int = 0
    succeeded_step: int = 0
    started_at: float = 0.0
    progress: float = 0.0
    sink_payloads: tuple[bytes, ...] = field(default=(), repr=False)
    # Consumers that cannot reach its output, and since when.
    blamed_by: dict[Attempt, float] | None = field(default=None, repr=False)

    @property
    def id(self) -> journal.AttemptId:
        task = self.task
        return journal.AttemptId(vertex=task.vertex.index, task=task.index, number=self.number)


class Edge:
    """O(sources + destinations) in size, however many pairs it connects."""

    def __init__(
        self, index: int, plan: EdgePlan, source: Vertex, destination: Vertex, input: int
    ) -> None:
        self.index = index
        self.plan = plan
        self.source = source
        self.destination = destination
        self.input = input
        self.previous_member: Edge | None = None  # Of the same group.
        self.source_offset = 0  # Where its tasks begin among the sources of a group's input.
        movement = cast("Movement", EdgePlan.Movement.Name(plan.movement))
        name = destination.plan.inputs[input].name
        self.totals = InEdge(movement, plan.concurrent, 0, name, ranged=plan.ranged)
        self.routes: list[list[Span]] = []
        # By source task: its output as it goes on the wire, or b"" while there is none.
        self.outputs: list[bytes] = []
        self.snapshot: list[bytes] | None = None  # A copy of them, until one changes.
        self.digests: list[bytes] = []
        self.news: list[tuple[int, bytes]] = []  # What running consumers have not been told.

    def reads(self, task: int, source: int) -> bool:
        return any(first <= source < end for first, end, _, _ in self.routes[task])


class Completion(NamedTuple):
    """A source task's first success."""

    edge: Edge
    task: int
    size_bytes: int


class Commit(Enum):
    NOT_STARTED = auto()
    STARTED = auto()
    FINISHED = auto()


@dataclass(eq=False)
class Sink:
    index: int
    plan: SinkPlan
    vertices: list[Vertex]
    unfinished_vertices: int
    commit: Commit = Commit.NOT_STARTED


class ContainerState(Enum):
    LAUNCHING = auto()
    CONNECTED = auto()
    DISCONNECTED = auto()  # Its exit status, which says why, is on the way.
    STOPPING = auto()


@dataclass(slots=True, eq=False)
class Container:
    id: str
    node: str
    size: Size
    setup: Setup = field(default_factory=Setup)
    state: ContainerState = ContainerState.LAUNCHING
    pid: int = 0
    attempts: dict[Attempt, None] = field(default_factory=dict, repr=False)
    idle_since: float = 0.0
    prewarmed: bool = False  # It has run nothing, so it can still take any job's code.
