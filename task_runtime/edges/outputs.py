"""The output of every built-in edge: gather records, combine them, arrange them by partition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from minicluster.api.edges import Shuffle
from minicluster.api.keys import encode_key
from minicluster.api.ports import EdgeOutputContext, OutputReport
from task_runtime.edges.buffers import Buffer, SampledBuffer, SortedBuffer, UnsortedBuffer
from task_runtime.edges.columns import edge_layout
from task_runtime.fetch import publish
from task_runtime.records.columns import is_plain
from task_runtime.records.joining import common_layout, join, keys_clash
from task_runtime.records.layout import ROW_OVERHEAD_BYTES, Layout, Records, are_huge
from task_runtime.records.pickling import RecordPickler
from task_runtime.records.reading import ROWS_AT_ONCE
from task_runtime.records.writing import BatchingOutput, Names, rows_batch
from task_runtime.sort.budget import Budget
from task_runtime.sort.combining import Combiner
from task_runtime.sort.digits import check_keys
from task_runtime.sort.order import Order
from task_runtime.sort.partitioning import Arranger, is_sampled

# Without sorting, a piece need only make good blocks, and a small one stays in the CPU's cache.
_UNSORTED_PIECE_BYTES = 2 << 20
_UNSORTED_PARTITION_BYTES = 256 << 10
_COLUMN_OBJECT_BYTES = 512


class EdgeOutput(BatchingOutput):
    _IS_EDGE = True

    def __init__(self, shuffle: Shuffle) -> None:
        super().__init__()
        self._shuffle = shuffle
        self._buffer: Buffer | None = None
        self._pending: list[Records] = []
        self._pending_weight = 0
        self._written_bytes = 0
        self._layout: Layout | None = None  # Common to all that went into the buffer.
        self._empty_layout: Layout | None = None
        self._keys_clash = False

    def open(self, ctx: EdgeOutputContext) -> None:
        self._ctx = ctx
        shuffle, tick = self._shuffle, ctx.task.keep_alive
        budget, order = Budget.of(ctx), Order(shuffle)
        self._combiner = shuffle.combiner and Combiner(shuffle, self._snapshot, tick)
        # A Python combiner's results are objects until it has seen every key.
        self._piece_weight = budget.run // (4 if callable(shuffle.combiner) else 1) + 1
        if not ctx.partitions:  # The destination has no tasks.
            return
        self._arranger = Arranger(shuffle, order, ctx.partitions, tick)
        # Merging can end a window within a key, whose combined parts `sort_by` could not order.
        combine = self._combine if self._combiner and not shuffle.sort_by else None
        if is_sampled(shuffle):
            self._buffer = SampledBuffer(ctx, budget, order, combine)
        elif shuffle.ordered:
            self._buffer = SortedBuffer(ctx, budget, ctx.partitions, order, combine)
        else:
            self._buffer = UnsortedBuffer(ctx, budget, ctx.partitions)
            enough = max(_UNSORTED_PIECE_BYTES, _UNSORTED_PARTITION_BYTES * ctx.partitions)
            self._piece_weight = self._piece_weight // 2 + 1
            if not self._combiner:
                self._piece_weight = min(self._piece_weight, enough)

    def write_all(self, pairs: Iterable[tuple[Any, Any]] | Mapping[Any, Any]) -> None:
        items = pairs.items() if isinstance(pairs, Mapping) else pairs
        super().write_all(self._take_small_pairs(iter(items)))

    def accept(self, batch: pa.RecordBatch, pairs: bool) -> None:
        ctx = self._ctx
        if not batch.num_columns:
            if batch.num_rows:
                raise ValueError(f"Output {ctx.name!r} got a batch with rows but no columns.")
            return
        layout = edge_layout(batch.schema, pairs, self._shuffle, ctx.name)
        if not batch.num_rows:
            self._empty_layout = self._empty_layout or layout
        elif layout.recoded:
            # Decoding a dictionary can multiply its size.
            for start in range(0, batch.num_rows, ROWS_AT_ONCE):
                parts = zip(batch.slice(start, ROWS_AT_ONCE).columns, layout.types, strict=True)
                self._gather(Records(layout, [part.cast(kind) for part, kind in parts]), False)
        else:
            self._gather(Records(layout, batch.columns), pairs)

    def close(self) -> OutputReport:
        self.flush()
        if self._buffer is None:
            return OutputReport()
        if self._pending:
            self._drain(last=True)
        file = self._buffer.finish()
        layout = self._layout or self._empty_layout
        note = self._buffer.note()._replace(
            layout=layout.descriptor if layout else b"",
            has_records=self._layout is not None,
            keys_clash=self._keys_clash,
            classes=tuple(self._pickler.definitions) if self._pickler else (),
        )
        report = publish(self._ctx, file, note.to_bytes())
        self._buffer.close()
        if report.size_bytes > self._ctx.memory_bytes:
            # Arrow keeps freed memory, which the container's next task may need for fetching.
            pa.default_memory_pool().release_unused()
        # Vertex managers go by records, as in Tez. Framing would swamp many small partitions.
        report = report._replace(size_bytes=min(report.size_bytes, self._written_bytes))
        count, sizes = self._ctx.partitions, report.partition_bytes
        if is_sampled(self._shuffle):
            # The ranges are not known yet, but they will be about even.
            sizes = [-(-report.size_bytes // count)] * count
        elif note.runs > 1:
            sizes = [sum(sizes[partition::count]) for partition in range(count)]
        return report._replace(partition_bytes=sizes)

    def abort(self) -> None:
        self._pending = []
        if self._buffer is not None:
            self._buffer.close()

    def _accept_rows(self, stretches: list[tuple[Names, list[Any]]]) -> None:
        """Rows with optional columns would otherwise make a batch each."""
        if len(stretches) > 1:
            cells_of: defaultdict[Names, list[Any]] = defaultdict(list)
            rows_of: defaultdict[Names, list[int]] = defaultdict(list)
            row = 0
            for names, cells in stretches:
                first, row = row, row + len(cells) // len(names)
                cells_of[names] += cells
                rows_of[names] += range(first, row)
            parts = []
            for batch in starmap(rows_batch, cells_of.items()):
                layout = edge_layout(batch.schema, False, self._shuffle, self._ctx.name)
                parts.append(Records(layout, batch.columns))
            if not keys_clash(part.layout for part in parts):
                as_written = np.argsort(np.concatenate(list(rows_of.values())))
                self._gather(join(parts).take(as_written), True)
                return
        super()._accept_rows(stretches)

    def _new_pickler(self) -> RecordPickler:
        return RecordPickler(share_classes=True)

    def _check_key(self, key: Any) -> None:
        if self._shuffle.keyed:
            encode_key(key)

    def _gather(self, records: Records, owned: bool) -> None:
        """Unless `owned`, the writer may change the memory of `records` once this returns."""
        size = records.size_bytes
        self._ctx.counters.add("OUTPUT_RECORDS", records.rows)
        self._ctx.counters.add("OUTPUT_BYTES", size)
        self._written_bytes += size
        if self._buffer is None:
            return
        if self._combiner:
            records = self._combiner.prepare(records)
        elif self._pending and not self._shuffle.ordered:
            layouts = self._pending[0].layout, self._pending[-1].layout, records.layout
            if keys_clash(layouts):
                self._drain(last=False)
        overhead = _COLUMN_OBJECT_BYTES * len(records.columns)
        weight = size + ROW_OVERHEAD_BYTES * records.rows
        limit = self._buffer.piece_weight(self._piece_weight)
        whole = weight <= limit
        for piece in [records] if whole else records.pieces(limit):
            self._ctx.task.keep_alive()
            piece_weight = weight if whole else piece.weight
            if self._pending and self._pending_weight + piece_weight > limit:
                self._drain(last=False)
            self._pending.append(piece if owned else piece.copy())
            self._pending_weight += piece_weight + overhead

    def _drain(self, last: bool) -> None:
        assert self._buffer is not None
        parts, self._pending, self._pending_weight = self._pending, [], 0
        if type(self._buffer) is SortedBuffer and not self._combiner and are_huge(parts):
            for part in parts:
                self._admit(part)
            rows = self._arranger.arrange_each_row(parts)
            self._buffer.add_run([(row, [0, 1], partition) for partition, row in rows], last)
            return
        records = join(parts)
        del parts
        if self._combiner:
            records = self._combine(records)
            if not last and (weight := records.weight) <= self._piece_weight // 2:
                self._pending, self._pending_weight = [records], weight
                return
        self._admit(records)
        records, starts = self._arranger.arrange(records)
        self._buffer.add(records, starts, last)

    def _admit(self, records: Records) -> None:
        if self._shuffle.keyed and not (records.layout.pairs or is_plain(records.key.type)):
            check_keys(records.key)
        self._note_layout(records)

    def _combine(self, records: Records) -> Records:
        assert self._combiner
        combined = self._combiner(records)
        self._ctx.counters.add("COMBINE_INPUT_RECORDS", records.rows)
        self._ctx.counters.add("COMBINE_OUTPUT_RECORDS", combined.rows)
        self._note_layout(combined)
        return combined

    def _note_layout(self, records: Records) -> None:
        layouts = self._layout or records.layout, records.layout
        self._keys_clash |= keys_clash(layouts)
        self._layout = common_layout(layouts)
