"""The contracts of sources and sinks, from the client's checks to the master's commit."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from minicluster.api.config import Config
    from minicluster.api.loading import Deferred
    from minicluster.api.ports import Input, Output


class Split(NamedTuple):
    """A piece of a source's data. The master groups splits, in order, into tasks."""

    payload: Any  # Reaches the task's Input. Its str() names the split in error messages.
    size_bytes: int = 0
    hosts: tuple[str, ...] = ()
    is_block: bool = False  # One of a file's several blocks: by default, worth a task of its own.


@dataclass(frozen=True)
class InitializerContext:
    vertex: str
    name: str
    conf: Config
    parallelism: int | None  # If set, the splits are divided among exactly this many tasks.
    task_slots: int  # How many tasks of this vertex the cluster can run at once.
    # Blocks until every task of the named vertex has succeeded. Returns the events that those
    # tasks sent to this initializer, in task order.
    wait_for_events: Callable[[str], list[Any]]


class InputInitializer:
    """Decides a source's splits. It runs in the master, on a thread of its own."""

    def initialize(self, ctx: InitializerContext) -> Sequence[Split]:
        raise NotImplementedError


class TaskOutput(NamedTuple):
    """What the one winning attempt of a task wrote to a sink."""

    vertex: str
    task: int
    attempt: int
    payload: bytes


@dataclass(frozen=True)
class CommitContext:
    app_id: str
    dag: int
    epoch: int
    name: str
    conf: Config
    staging_dir: str


class OutputCommitter:
    """Makes a sink's output visible. It runs in the master, on a thread of its own."""

    # True if `commit` may be run again after a master died during it.
    idempotent = False

    def setup(self, ctx: CommitContext) -> None:
        """Runs before any task that writes to the sink, and again in a recovered master."""

    def prepare(self, ctx: CommitContext, outputs: Sequence[TaskOutput]) -> None:
        """Raise now if `commit` would. Runs, perhaps again, before another sink is committed."""

    def commit(self, ctx: CommitContext, outputs: Sequence[TaskOutput]) -> bytes | None:
        """Publish `outputs`, which are in vertex and task order.

        What it returns reaches the client, as `result.collected(name)` by way of `Sink.decode`.
        """
        raise NotImplementedError

    def abort(self, ctx: CommitContext) -> None:
        """The DAG did not succeed. Remove what its attempts wrote."""


@dataclass(frozen=True)
class SubmitContext:
    """What the client knows when it turns a source or sink into plugins."""

    conf: Config
    # Takes bulk data that tasks need, and returns the path where they will find it.
    stage: Callable[[bytes], str]
    # Pickles objects of the job, and sees to it that their code reaches the tasks too.
    dumps: Callable[[Any], bytes] = pickle.dumps


class Source:
    """An Input, and the initializer that gives each task its splits."""

    # Modules that the input needs, imported before containers are forked.
    preload: tuple[str, ...] = ()

    def __init__(
        self, input: Input | Deferred, initializer: InputInitializer | Deferred | None = None
    ) -> None:
        self.input = input
        self.initializer = initializer

    def resolve(self, ctx: SubmitContext) -> Source:
        """Runs in the client at submit. May raise Refused, or return another source to use."""
        return self


class Sink:
    """An Output, and the committer that publishes what the winning attempts wrote."""

    preload: tuple[str, ...] = ()

    def __init__(
        self, output: Output | Deferred, committer: OutputCommitter | Deferred | None = None
    ) -> None:
        self.output = output
        self.committer = committer

    def resolve(self, ctx: SubmitContext) -> Sink:
        """Runs in the client at submit. May raise Refused, or return another sink to use."""
        return self

    def gather(self, result: bytes) -> bytes:
        """Runs in the client as the DAG ends: take in any staged file that `result` names."""
        return result

    def decode(self, result: bytes) -> Any:
        """What `Result.collected` makes of the committer's result."""
        return result
