"""The inputs of the built-in edges: fetched blocks, merged if ordered, as pairs or batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from minicluster.api.edges import Shuffle
from minicluster.api.errors import FatalError
from minicluster.api.ports import EdgeInputContext, Input
from task_runtime.edges.note import Note, parse_note
from task_runtime.fetch import Block, Fetcher, Joining, KeyRange, Segment
from task_runtime.records import blocks
from task_runtime.records.columns import to_values
from task_runtime.records.joining import common_layout, conform, keys_clash
from task_runtime.records.layout import ROW_OVERHEAD_BYTES, Layout, Records, parse_layout
from task_runtime.records.pickling import load_definitions
from task_runtime.records.presenting import as_batch, small_pieces, values_of
from task_runtime.sort import sampling
from task_runtime.sort.budget import Budget
from task_runtime.sort.groups import Groups, starts_a_key
from task_runtime.sort.kernel import changes
from task_runtime.sort.merging import Merger, Run
from task_runtime.sort.order import Order
from task_runtime.sort.partitioning import is_sampled
from task_runtime.sort.spills import Spills


class _EdgeInput(Input):
    _RECORDS_COUNTER: str

    def __init__(self, shuffle: Shuffle, shared: bool = False) -> None:
        """`shared` says that every task reads the same, so that a node need fetch it only once."""
        self._shuffle = shuffle
        self._shared = shared
        self._fetcher: Fetcher | None = None
        self._notes: dict[bytes, Note] = {}
        self._classes: list[type] = []

    def open(self, ctx: EdgeInputContext) -> None:
        self._ctx = ctx
        self._budget = Budget.of(ctx)
        self._spills = Spills(ctx)

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._batches(self._begin())

    def table(self) -> pa.Table:
        fetcher = self._begin()
        batches = list(self._batches(fetcher))
        if not batches:
            if not (layouts := self._layouts(fetcher)):
                return pa.table({})
            layout = common_layout(layouts)
            empty = Records(layout, [pa.nulls(0, kind) for kind in layout.types])
            batches = [as_batch(empty, f"Input {self._ctx.name!r}")]
        if all(batch.schema == batches[0].schema for batch in batches):
            return pa.Table.from_batches(batches)
        # Keys' names may differ, and the lists and dicts in dict rows get types batch by batch.
        tables = [pa.Table.from_batches([batch]) for batch in batches]
        return pa.concat_tables(tables, promote_options="default")

    def close(self) -> None:
        if self._fetcher is not None:
            self._spills.close()
            self._fetcher.close()

    def _begin(self) -> Fetcher:
        if self._fetcher is not None:
            raise RuntimeError(
                f"Input {self._ctx.name!r} was read already. An input is read once: keep what "
                "you need again in a list or a table."
            )
        memory = self._ctx.memory_bytes * (2 if self._shuffle.ordered else 3) // 5
        self._fetcher = Fetcher(self._ctx, shared=self._shared, memory_bytes=memory)
        return self._fetcher

    def _records(self, fetcher: Fetcher) -> Iterator[Records]:
        raise NotImplementedError

    def _batches(self, fetcher: Fetcher) -> Iterator[pa.RecordBatch]:
        """They share one schema, so the first waits until every producer has told its own."""
        layouts = None
        for records in self._records(fetcher):
            if layouts is None:
                layouts = self._layouts(fetcher)
                clash = keys_clash(layouts) or any(n.keys_clash for n in self._notes.values())
            self._count(records)
            # Where order does not make one column of the keys, each keeps its own name.
            if self._shuffle.ordered or not clash:
                layouts = [common_layout([*layouts, records.layout])]
                records = conform(records, layouts[0])
            yield as_batch(records, f"Input {self._ctx.name!r}")

    def _count(self, records: Records) -> None:
        self._ctx.counters.add(self._RECORDS_COUNTER, records.rows)

    def _layouts(self, fetcher: Fetcher) -> list[Layout]:
        notes = [self._note(data) for data in dict.fromkeys(fetcher.notes().values())]
        telling = [note for note in notes if note.has_records] or notes
        return [parse_layout(note.layout) for note in telling if note.layout]

    def _note(self, data: bytes) -> Note:
        if (note := self._notes.get(data)) is None:
            note = self._notes[data] = parse_note(data)
            self._classes += load_definitions(note.classes)
        return note

    def _segments(self, fetcher: Fetcher) -> Iterator[Segment]:
        half = self._budget.block // 2
        return fetcher.segments(joining=Joining(half, half // ROW_OVERHEAD_BYTES))

    def _merge(self, segments: Iterable[Segment], order: Order) -> Iterator[Records]:
        runs = [
            Run(s.blocks, s.raw_bytes, s.records, self._note(s.note).block_bytes, not s.is_joined)
            for s in segments
        ]
        return Merger(order, self._budget, self._spills, self._ctx.task.keep_alive).merge(runs)

    def _sampled_range(self, fetcher: Fetcher) -> Iterator[Records]:
        ctx = self._ctx
        if not ctx.reads:
            return iter(())
        wanted = ctx.reads[0].partitions
        notes = [self._note(data) for data in fetcher.notes().values()]
        if len(notes) < ctx.source_tasks or any(read.partitions != wanted for read in ctx.reads):
            raise FatalError(
                f"Input {ctx.name!r} has sampled range bounds, so each task must read the same "
                "partitions of every producer. Give RangePartitioner its bounds."
            )
        low, high = sampling.key_range([note.sample for note in notes], wanted, ctx.partitions)
        if not wanted or (low is not None and low == high):
            return iter(())
        segments: list[Segment] = []
        runs = max((note.runs for note in notes), default=0)
        for run in range(runs):
            segments += fetcher.segments(range(run, run + 1), KeyRange(low, high))
        segments.sort(key=lambda segment: segment.source)
        # The factor counts producers, as on other edges. Memory still bounds the merge.
        self._budget = self._budget._replace(factor=self._budget.factor * max(1, runs))
        order = Order(self._shuffle)
        return sampling.trim(self._merge(segments, order), order, low, high)


class OrderedInput(_EdgeInput):
    """Iterates as `(key, values)`. Equal keys come in the order of source task, then of writing."""

    _RECORDS_COUNTER = "REDUCE_INPUT_RECORDS"
    _groups: Groups | None = None
    _last: Records | None = None

    def __iter__(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        self._groups = Groups(self._records(self._begin()), self._ctx.task.keep_alive)
        return iter(self._groups)

    def close(self) -> None:
        if self._groups is not None:
            keys, records = self._groups.counts()
            self._ctx.counters.add("REDUCE_INPUT_GROUPS", keys)
            self._ctx.counters.add(self._RECORDS_COUNTER, records)
        self._groups = self._last = None
        super().close()

    def _records(self, fetcher: Fetcher) -> Iterator[Records]:
        if is_sampled(self._shuffle):
            yield from self._sampled_range(fetcher)
        else:
            yield from self._merge(self._segments(fetcher), Order(self._shuffle))

    def _count(self, records: Records) -> None:
        super()._count(records)
        keys = int(np.count_nonzero(changes(records.key))) + starts_a_key(self._last, records)
        self._ctx.counters.add("REDUCE_INPUT_GROUPS", keys)
        self._last = records.slice(records.rows - 1, records.rows).copy()


class UnorderedInput(_EdgeInput):
    """Iterates as `(key, value)`, in the order of source task, then of partition and writing."""

    _RECORDS_COUNTER = "INPUT_RECORDS_PROCESSED"
    _unread: Any = iter(())  # The keys of the piece being read.

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return chain.from_iterable(self._pairs(self._begin()))

    def close(self) -> None:
        if unread := self._unread.__length_hint__():
            self._ctx.counters.add(self._RECORDS_COUNTER, -unread)
        self._unread = iter(())
        super().close()

    def _pairs(self, fetcher: Fetcher) -> Iterator[Iterable[tuple[Any, Any]]]:
        for records in self._records(fetcher):
            for piece in small_pieces(records):
                self._ctx.task.keep_alive()
                self._count(piece)
                self._unread = iter(to_values(piece.key))
                yield zip(self._unread, values_of(piece), strict=True)

    def _records(self, fetcher: Fetcher) -> Iterator[Records]:
        if is_sampled(self._shuffle):
            yield from self._sampled_range(fetcher)
            return
        found = chain.from_iterable(map(self._blocks, self._segments(fetcher)))
        for records in blocks.decode(found, self._budget.block):
            self._ctx.task.keep_alive()
            yield records

    def _blocks(self, segment: Segment) -> Iterator[Block]:
        self._note(segment.note)
        return segment.blocks()
