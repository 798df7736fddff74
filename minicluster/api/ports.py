"""Input and Output: the contracts through which a task reads and writes.

Sources, sinks and edges, built-in or not, are made of these. Each attempt gets its own unpickled
copy, which is opened before the processor runs and closed after it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from minicluster.api.errors import FatalError

if TYPE_CHECKING:
    import pyarrow as pa

    from minicluster.api.config import Config
    from minicluster.api.counters import TaskCounters
    from minicluster.api.hosting import ContainerContext
    from minicluster.api.registry import Registry

_NO_PAIRS = (str, bytes, bytearray, Mapping, Set)


class Read(NamedTuple):
    """These partitions of these source tasks."""

    sources: range
    partitions: range


class TaskInfo(Protocol):
    """The attempt that an input or output belongs to."""

    container: ContainerContext
    conf: Config
    registry: Registry
    dag: int  # Its number in the application, from 1.
    vertex: str
    vertex_index: int
    parallelism: int
    task_index: int
    attempt: int

    def keep_alive(self) -> None:
        """Call once per batch of work. Counts as progress; raises AttemptCancelled if unwanted."""


class SourceOutput(NamedTuple):
    """What one attempt of a source task wrote to an edge."""

    source: int
    attempt: int
    node: str
    payload: bytes  # The producer's OutputReport.payload. Empty for a tolerated failure.
    retracted: bool  # It is gone. Another attempt's output will follow.


class Feed(Protocol):
    """News of the source tasks that an edge input reads."""

    def poll(self, timeout: float | None = None) -> Sequence[SourceOutput]:
        """The news since the last call, in order. Waits for some, up to `timeout` seconds."""

    def report_error(self, output: SourceOutput, message: str, *, damaged: bool) -> None:
        """Say that `output` is missing or corrupt (`damaged`), or that its node does not answer.

        The master may then retract it and run its task again.
        """


@dataclass(slots=True)
class PortContext:
    task: TaskInfo
    name: str
    counters: TaskCounters
    memory_bytes: int  # This port's share of the container: buffer no more than this.


@dataclass(slots=True)
class SourceContext(PortContext):
    splits: Sequence[Any]  # The payloads of this task's splits.


class QueuedInput(NamedTuple):
    """An edge input of an attempt that was handed to a container together with others."""

    reads: Sequence[Read]
    handed_over: dict[Any, Any]  # It goes with the attempt, if the master takes that back.


@dataclass(slots=True)
class EdgeInputContext(PortContext):
    reads: Sequence[Read]
    source_tasks: int
    partitions: int  # How many each source task writes.
    feed: Feed
    # This input of the attempts that run next here, and what earlier ones left for this one.
    queued: Callable[[], Iterable[QueuedInput]] = tuple
    handed_over: dict[Any, Any] = field(default_factory=dict)


@dataclass(slots=True)
class EdgeOutputContext(PortContext):
    edge: int  # Its index in the DAG.
    partitions: int


@dataclass(slots=True)
class SinkContext(PortContext):
    shared: bool  # Other members of a vertex group write to this sink too.


class OutputReport(NamedTuple):
    """What an output tells the master when it closes."""

    # Reaches the consumers' inputs, or the sink's committer. It is journalled: keep it small.
    payload: bytes = b""
    size_bytes: int = 0
    partition_bytes: Sequence[int] = ()
    # Equal digests promise equal content. If a re-run's differs, its readers run again.
    digest: bytes = b""
    records: int = 0


class Input:
    """What `ctx.input()` returns. It is read once, and perhaps not to the end."""

    def open(self, ctx: Any) -> None:
        """`ctx` is a SourceContext for a source, and an EdgeInputContext for an edge."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} cannot be read by rows.")

    def batches(self) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError(f"{type(self).__name__} cannot be read as Arrow batches.")

    def table(self) -> pa.Table:
        """The whole input, in memory."""
        import pyarrow as pa

        tables = [pa.Table.from_batches([batch]) for batch in self.batches()]
        return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})

    def close(self) -> None:
        """Called whether the attempt succeeded or not."""


class Output:
    """What `ctx.output()` returns."""

    def open(self, ctx: Any) -> None:
        """`ctx` is a SinkContext for a sink, and an EdgeOutputContext for an edge."""

    def write(self, key: Any, value: Any = None) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not take pairs.")

    def write_all(self, pairs: Iterable[tuple[Any, Any]] | Mapping[Any, Any]) -> None:
        write = self.write
        for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
            match pair:
                case key, value:
                    write(key, value)
                case _:
                    write(*_unusual_pair(pair))

    def write_row(self, row: Mapping[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not take dict rows.")

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not take Arrow batches.")

    def close(self) -> OutputReport | None:
        """Finish writing. Called only if the processor succeeded."""
        return None

    def abort(self) -> None:
        """Called if the attempt fails, instead of `close` or after a `close` that raised."""


def _unusual_pair(pair: Any) -> tuple[Any, ...]:
    """Such as a NumPy row. Unpacking alone would take a word of two letters for a pair too."""
    is_ordered = isinstance(pair, Iterable) and not isinstance(pair, _NO_PAIRS)
    if is_ordered and len(parts := tuple(itertools.islice(pair, 3))) == 2:
        return parts
    raise FatalError(
        f"write_all takes (key, value) pairs, not {pair!r:.200}. Write a lone value with "
        "write(value), and a dict with write_row(row)."
    )
