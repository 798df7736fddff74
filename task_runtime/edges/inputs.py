"""The inputs of the built-in edges: fetched blocks, merged if ordered, as pairs or batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from minicluster.api.edges import Shuffle
from minicluster.api.errors import FatalError
from minicluster.api.ports import EdgeInputContext, Input, Read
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

    def _with_later_runs(
        self,
        fetcher: Fetcher,
        first_runs: Iterable[Segment],
        reads: Sequence[Read],
        width: int,
        keys: KeyRange | None = None,
    ) -> list[Segment]:
        """In the order of writing. A producer's file has `width` partitions for each run."""
        segments = list(first_runs)
        runs = max((self._note(data).runs for data in set(fetcher.notes().values())), default=0)
        for shift in range(width, runs * width, width):
            later = [Read(s, range(p.start + shift, p.stop + shift, p.step)) for s, p in reads]
            segments += fetcher.segments(later, keys)
        # The factor counts producers. Memory still bounds the merge.
        self._budget = self._budget._replace(factor=self._budget.factor * max(1, runs))
        return sorted(segments, key=attrgetter("source"))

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
        reads, keys = [Read(read.sources, range(1)) for read in ctx.reads], KeyRange(low, high)
        segments = self._with_later_runs(fetcher, fetcher.segments(reads, keys), reads, 1, keys)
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
            ctx = self._ctx
            segments = self._with_later_runs(
                fetcher, self._segments(fetcher), ctx.reads, ctx.partitions or 1
            )
            yield from self._merge(segments, Order(self._shuffle))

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
