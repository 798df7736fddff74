"""Records as blocks of buffers, in a form that is cut and joined as plain bytes.

A column is one or more streams: values, or lengths and bytes, and a byte per row if it has nulls.
A block holds a descriptor and a stretch of each stream. So a block costs no Arrow call to make,
and many small ones are decoded together. Only lists and rarer types use Arrow's IPC format.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from task_runtime.fetch import Block
from task_runtime.records import arrays
from task_runtime.records.layout import ROW_OVERHEAD_BYTES, Records, parse_layout

Buffers = Sequence[Any]

_NULL, _BOOLEAN, _STRUCT = pa.null().id, pa.bool_().id, pa.struct([]).id
# A block of this weight is worth decoding by itself, which spares a copy.
_ALONE_BYTES = 128 * 1024
# A slice of this size costs less as a copy than as a view.
_COPIED_BELOW_BYTES = 256


def encode(records: Records, cuts: list[int]) -> Iterator[Buffers]:
    """The buffers of the block between each two `cuts`."""
    encoder = _Encoder(cuts)
    for column in records.columns:
        encoder.add(column)
    flags = encoder.has_nulls
    descriptor = len(flags).to_bytes(4) + flags + records.layout.descriptor
    return zip([descriptor] * (len(cuts) - 1), *encoder.streams, strict=True)


def decode(blocks: Iterable[Block], limit: int) -> Iterator[Records]:
    """The blocks' records, in order. Small blocks are joined up to a weight of `limit`."""
    waiting: list[Buffers] = []
    descriptor = b""
    rows = weight = 0
    for buffers, records, _ in blocks:
        block_weight = sum(map(len, buffers)) + ROW_OVERHEAD_BYTES * records
        alone = block_weight >= _ALONE_BYTES
        if (own := bytes(buffers[0])) != descriptor or alone:
            if waiting:
                yield _decode(descriptor, waiting, rows)
            descriptor, waiting, rows, weight = own, [], 0, 0
        waiting.append(buffers)
        rows += records
        weight += block_weight
        if alone or weight >= limit:
            yield _decode(descriptor, waiting, rows)
            waiting, rows, weight = [], 0, 0
    if waiting:
        yield _decode(descriptor, waiting, rows)


def _decode(descriptor: bytes, blocks: list[Buffers], rows: int) -> Records:
    layout_at = 4 + int.from_bytes(descriptor[:4])
    layout = parse_layout(descriptor[layout_at:])
    streams = zip(*blocks, strict=True)
    next(streams)
    decoder = _Decoder(streams, iter(descriptor[4:layout_at]), rows)
    return Records(layout, [decoder.column(kind) for kind in layout.types])


def _is_fixed_width(kind: pa.DataType) -> bool:
    return kind.id in arrays.NUMBER_DTYPES or bool(
        pa.types.is_temporal(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_fixed_size_binary(kind)
    )


def _has_streams(kind: pa.DataType) -> bool:
    known = kind.id in arrays.OFFSET_DTYPES or kind.id == _BOOLEAN or _is_fixed_width(kind)
    return known or (kind.id == _STRUCT and kind.num_fields > 0)


class _Encoder:
    def __init__(self, cuts: list[int]) -> None:
        self._cuts = cuts
        self.streams: list[list[Any]] = []
        self.has_nulls = bytearray()

    def add(self, column: pa.Array) -> None:
        kind = column.type
        if kind.id == _NULL:
            return
        if not _has_streams(kind):
            self.streams.append([_to_ipc(column.slice(a, b - a)) for a, b in pairwise(self._cuts)])
            return
        valid = arrays.validity(column)
        self.has_nulls.append(valid is not None)
        if valid is not None:
            self._cut(valid, 1)
        if kind.id in arrays.OFFSET_DTYPES:
            offsets, data = arrays.offsets_and_data(column)
            self._cut(offsets[1:] - offsets[:-1], offsets.itemsize)
            self._slice(data.data, offsets[self._cuts].tolist())
        elif kind.id == _BOOLEAN:
            self._cut(arrays.booleans(column), 1)
        elif kind.id == _STRUCT:
            for i in range(kind.num_fields):
                self.add(column.field(i))
        else:
            width = kind.bit_width // 8
            self._cut(column.buffers()[1].slice(column.offset * width), width)

    def _cut(self, values: Any, width: int) -> None:
        self._slice(memoryview(values).cast("B"), [cut * width for cut in self._cuts])

    def _slice(self, view: memoryview, ends: list[int]) -> None:
        is_tiny = len(view) < _COPIED_BELOW_BYTES * len(ends)
        whole = bytes(view) if is_tiny else view
        self.streams.append([whole[a:b] for a, b in pairwise(ends)])


class _Decoder:
    def __init__(self, streams: Iterator[Buffers], has_nulls: Iterator[int], rows: int) -> None:
        self._streams = streams
        self._has_nulls = has_nulls
        self._rows = rows

    def column(self, kind: pa.DataType) -> pa.Array:
        if kind.id == _NULL:
            return pa.nulls(self._rows)
        if not _has_streams(kind):
            return pa.concat_arrays([_from_ipc(part) for part in next(self._streams)])
        valid = np.frombuffer(self._next(), np.bool_) if next(self._has_nulls) else None
        if kind.id in arrays.OFFSET_DTYPES:
            lengths = np.frombuffer(self._next(), arrays.OFFSET_DTYPES[kind.id])
            return arrays.from_lengths(kind, lengths, self._next(), valid)
        if kind.id == _BOOLEAN:
            return arrays.from_booleans(np.frombuffer(self._next(), np.bool_), valid)
        buffers = [arrays.bitmap(valid)]
        if kind.id == _STRUCT:
            children = [self.column(field.type) for field in kind]
            return pa.Array.from_buffers(kind, self._rows, buffers, children=children)
        return pa.Array.from_buffers(kind, self._rows, [*buffers, pa.py_buffer(self._next())])

    def _next(self) -> Any:
        parts = next(self._streams)
        return parts[0] if len(parts) == 1 else b"".join(parts)


def _to_ipc(column: pa.Array) -> pa.Buffer:
    batch = pa.RecordBatch.from_arrays([column], [""])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _from_ipc(data: memoryview) -> pa.Array:
    return pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch().column(0)
