"""The plugins of a cartesian product: a task per combination, the last input varying fastest."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

from am.plugins.edges import FixedReads, even_runs
from am.plugins.slow_start import SlowStart
from minicluster.api.config import Config, cartesian
from minicluster.api.managers import (
    EdgeManager,
    EdgeManagerContext,
    InEdge,
    VertexManager,
    VertexManagerContext,
)
from minicluster.api.ports import Read


class FactorManager(EdgeManager):
    """Says only how many partitions to write. The vertex manager brings the routes."""

    def __init__(self, partitions: int | None) -> None:
        self._partitions = partitions or 0

    def initialize(self, ctx: EdgeManagerContext) -> None:
        inputs = len({edge.input for edge in ctx.edges.values() if edge.movement == "CUSTOM"})
        self._partitions = self._partitions or _pieces_per_task(ctx.conf, inputs)

    def partitions(self, destination_tasks: int) -> int:
        return self._partitions


class PartitionedProductVertexManager(VertexManager):
    """Releases tasks in order, by the share of all producers that has finished."""

    def __init__(
        self,
        partitions: Mapping[str, int],
        filters: Sequence[Callable[[Mapping[str, int]], bool]],
    ) -> None:
        self._partitions = partitions
        self._filters = filters

    def on_start(self, ctx: VertexManagerContext) -> None:
        names = self._partitions
        every = (
            dict(zip(names, numbers, strict=True))
            for numbers in itertools.product(*map(range, names.values()))
        )
        wanted = [one for one in every if all(keeps(dict(one)) for keeps in self._filters)]
        self._edges = {source: edge for source, edge in ctx.edges.items() if edge.input in names}
        routes = {}
        for source, edge in self._edges.items():
            reads = [[Read(range(edge.tasks), range(p, p + 1))] for p in range(names[edge.input])]
            routes[source] = FixedReads([reads[one[edge.input]] for one in wanted])
        ctx.set_parallelism(len(wanted), routes)
        self._slow_start = SlowStart(ctx.conf, cartesian.SLOW_START_MIN, cartesian.SLOW_START_MAX)
        self._producers = sum(edge.tasks for edge in self._edges.values())
        self._finished = self._released = 0
        self._release(ctx)

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        self._finished += vertex in self._edges
        self._release(ctx)

    def _release(self, ctx: VertexManagerContext) -> None:
        done = Fraction(self._finished, self._producers) if self._producers else Fraction(1)
        due = math.floor(ctx.parallelism * self._slow_start.share_due(done))
        ctx.schedule(range(self._released, due))
        self._released = due


class ChunkedProductVertexManager(VertexManager):
    """Cuts each input into chunks by its records, and runs a task once its chunks are written."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = inputs
        self._factors: list[_Factor] = []

    def on_start(self, ctx: VertexManagerContext) -> None:
        self._factors = [
            _Factor({source: edge for source, edge in ctx.edges.items() if edge.input == name})
            for name in self._inputs
        ]
        self._is_sized = False
        self._unknown = [edge for factor in self._factors for edge in factor.edges.values()]
        self._size_if_possible(ctx)

    def on_source_task_completed(
        self, ctx: VertexManagerContext, vertex: str, task: int, output_bytes: int
    ) -> None:
        if self._is_sized:
            self._release(ctx, vertex, task)
        else:
            self._size_if_possible(ctx)

    def _size_if_possible(self, ctx: VertexManagerContext) -> None:
        factors, conf = self._factors, ctx.conf
        while self._unknown and _tells_enough(self._unknown[-1], conf, len(factors)):
            self._unknown.pop()
        if any(factor.is_empty for factor in factors):
            self._is_sized = True
            ctx.set_parallelism(0)
        elif not self._unknown:
            self._is_sized = True
            self._cut(ctx)
            for factor in factors:
                for source, edge in factor.edges.items():
                    for task in sorted(edge.completed):
                        self._release(ctx, source, task)

    def _cut(self, ctx: VertexManagerContext) -> None:
        factors, conf = self._factors, ctx.conf
        pieces = _pieces_per_task(conf, len(factors))
        counts = tasks = [factor.tasks for factor in factors]
        if not conf[cartesian.NO_GROUPING]:
            by_size = count_chunks([factor.estimated_records for factor in factors], conf)
            counts = [min(wanted, n * pieces) for wanted, n in zip(by_size, tasks, strict=True)]
        # Before the routes too, so that an absurd number is refused before they are listed.
        ctx.set_parallelism(math.prod(counts))
        combinations = list(itertools.product(*map(range, counts)))
        self._task_of = {chunks: task for task, chunks in enumerate(combinations)}
        routes = {
            source: FixedReads([reads[chunks[position]] for chunks in combinations])
            for position, factor in enumerate(factors)
            for source, reads in factor.cut(counts[position], pieces).items()
        }
        ctx.set_parallelism(len(combinations), routes)
        ctx.schedule([])

    def _release(self, ctx: VertexManagerContext, source: str, task: int) -> None:
        for factor in self._factors:
            if chunks := factor.complete(source, task):
                ready = [chunks if other is factor else other.written for other in self._factors]
                ctx.schedule(self._task_of[one] for one in itertools.product(*ready))


class _Factor:
    """One input of the product: a vertex, or the members of a group."""

    def __init__(self, edges: Mapping[str, InEdge]) -> None:
        self.edges = edges
        self.written: list[int] = []  # Chunks whose producers have all finished.
        self._chunks_of: dict[tuple[str, int], list[int]] = {}
        self._missing: list[int] = []

    @property
    def is_empty(self) -> bool:
        return all(_has_ended(edge) and not edge.output_records for edge in self.edges.values())

    @property
    def tasks(self) -> int:
        return max(self.edges.values(), key=lambda edge: edge.output_records).tasks

    @property
    def estimated_records(self) -> int:
        edges = self.edges.values()
        return sum(e.output_records * e.tasks // len(e.completed) for e in edges if e.completed)

    def cut(self, chunks: int, pieces: int) -> dict[str, list[list[Read]]]:
        """What each chunk holds of each vertex: a run of the pieces that its tasks write."""
        self._missing = [0] * chunks
        routes = {}
        for source, edge in self.edges.items():
            runs = even_runs(edge.tasks * pieces, chunks)
            routes[source] = [list(_reads(run, pieces)) for run in runs]
            for chunk, reads in enumerate(routes[source]):
                for task in (task for read in reads for task in read.sources):
                    self._chunks_of.setdefault((source, task), []).append(chunk)
                    self._missing[chunk] += 1
        return routes

    def complete(self, source: str, task: int) -> list[int]:
        """The chunks that this task was the last to write. None, if it is told a second time."""
        chunks = self._chunks_of.pop((source, task), [])
        for chunk in chunks:
            self._missing[chunk] -= 1
        finished = [chunk for chunk in chunks if not self._missing[chunk]]
        self.written += finished
        return finished


def count_chunks(records: Sequence[int], conf: Config) -> list[int]:
    """Chunks of about equally many records, whose combinations do not exceed the wanted tasks."""
    by_work = -(-math.prod(records) // conf[cartesian.MIN_OPS_PER_TASK])
    wanted = min(conf[cartesian.MAX_PARALLELISM], by_work)

    def share(size: int, among: Sequence[int]) -> int:
        return _root(size ** len(among) * wanted // math.prod(among), len(among))

    # An input too small for two chunks stays whole, and the others divide the tasks.
    large = list(records)
    while len(kept := [size for size in large if share(size, large) >= 2]) < len(large):
        large = kept
        if math.prod(max(1, share(size, large)) for size in large) <= wanted:
            break
    return [max(1, share(size, large)) if size in large else 1 for size in records]


def _root(number: int, degree: int) -> int:
    """Rounded down, and exact where floats are not: the cube root of 1,000 is 10."""
    guess: int = round(number ** (1 / degree))
    return guess - 1 if guess**degree > number else guess


def _pieces_per_task(conf: Config, inputs: int) -> int:
    return conf[cartesian.PARTITIONS] or _root(conf[cartesian.MAX_PARALLELISM], inputs)


def _has_ended(edge: InEdge) -> bool:
    return len(edge.completed) == edge.tasks


def _tells_enough(edge: InEdge, conf: Config, inputs: int) -> bool:
    if _has_ended(edge):
        return True
    if fraction := Fraction(str(conf[cartesian.GROUPING_FRACTION])):
        return edge.output_records > 0 and len(edge.completed) >= fraction * edge.tasks
    work = conf[cartesian.MIN_OPS_PER_TASK] * conf[cartesian.MAX_PARALLELISM]
    return edge.output_records >= _root(work, inputs)


def _reads(run: range, pieces: int) -> Iterator[Read]:
    """The end of one task's output, the whole of some, and the start of another's."""
    position = run.start
    while position < run.stop:
        task, first = divmod(position, pieces)
        whole = 0 if first else (run.stop - position) // pieces
        end = min(pieces, first + run.stop - position)
        yield Read(range(task, task + max(whole, 1)), range(first, end))
        position += whole * pieces or end - first
