"""Records inside an edge: columns, and a layout that says which of them are the key."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays
from task_runtime.records.arrays import Vector
from task_runtime.records.columns import is_plain, tuple_column

# Where records with different columns were joined, this one lists the columns that each had.
SHAPE = "minicluster.columns"
# A row's weight is its bytes and this, for the indices and digits that sorting it takes.
ROW_OVERHEAD_BYTES = 24

# Copying a row of this size costs more than handling it by itself.
_HUGE_ROW_BYTES = 128 * 1024
_CACHED_LAYOUTS = 256
_HEADER = struct.Struct("<?I")
_UNVIEWED = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


class Layout:
    """Get one from `layout_of`, so that equal layouts are mostly the same object."""

    def __init__(self, schema: pa.Schema, keys: tuple[int, ...], pairs: bool) -> None:
        self.schema = schema  # As written, and as read by batches.
        self.keys = keys
        self.pairs = pairs
        self.names: list[str] = schema.names
        self.values = tuple(i for i in range(len(self.names)) if i not in keys)
        self.key_names = tuple(self.names[i] for i in keys)
        self.value_names = tuple(self.names[i] for i in self.values)
        self.types = [_stored_type(kind) for kind in schema.types]
        self.recoded = self.types != schema.types

    @cached_property
    def descriptor(self) -> bytes:
        keys = struct.pack(f"<{len(self.keys)}I", *self.keys)
        schema = zlib.compress(self.schema.serialize())
        return _HEADER.pack(self.pairs, len(self.keys)) + keys + schema

    def value_index(self, name: str) -> int:
        return self.values[self.value_names.index(name)]

    def retyped(self, types: Sequence[pa.DataType]) -> Layout:
        """This layout, for columns of these types."""
        fields = [
            field if new == old else pa.field(field.name, new)
            for field, old, new in zip(self.schema, self.types, types, strict=True)
        ]
        return layout_of(pa.schema(fields), self.keys, self.pairs)


def layout_of(schema: pa.Schema, keys: tuple[int, ...], pairs: bool) -> Layout:
    return _deserialize(schema.remove_metadata().serialize().to_pybytes(), keys, pairs)


@lru_cache(_CACHED_LAYOUTS)
def parse_layout(descriptor: bytes) -> Layout:
    pairs, count = _HEADER.unpack_from(descriptor)
    keys = struct.unpack_from(f"<{count}I", descriptor, _HEADER.size)
    return _deserialize(zlib.decompress(descriptor[_HEADER.size + 4 * count :]), keys, pairs)


@lru_cache(_CACHED_LAYOUTS)
def _deserialize(schema: bytes, keys: tuple[int, ...], pairs: bool) -> Layout:
    return Layout(pa.ipc.read_schema(pa.py_buffer(schema)), keys, pairs)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    """Views and dictionaries share bytes between rows, so they cannot be cut into blocks."""
    if pa.types.is_dictionary(kind) and not kind.ordered:
        return _stored_type(kind.value_type)
    is_view = pa.types.is_string_view(kind) or pa.types.is_binary_view(kind)
    return _UNVIEWED[kind] if is_view else kind


class Records:
    """Some rows. There is at least one column."""

    __slots__ = ("_size_bytes", "columns", "layout", "rows")

    def __init__(self, layout: Layout, columns: list[pa.Array]) -> None:
        self.layout = layout
        self.columns = columns
        self.rows = len(columns[0])
        self._size_bytes: int | None = None

    @property
    def key(self) -> pa.Array:
        keys = self.layout.keys
        if len(keys) == 1:
            return self.columns[keys[0]]
        return tuple_column([self.columns[i] for i in keys])

    @property
    def size_bytes(self) -> int:
        if self._size_bytes is None:
            self._size_bytes = sum([column.nbytes for column in self.columns])
        return self._size_bytes

    @property
    def weight(self) -> int:
        return self.size_bytes + ROW_OVERHEAD_BYTES * self.rows

    def slice(self, start: int, stop: int) -> Records:
        if start == 0 and stop >= self.rows:
            return self
        return Records(self.layout, [column.slice(start, stop - start) for column in self.columns])

    def each_row(self) -> list[Records]:
        return [self.slice(row, row + 1) for row in range(self.rows)]

    def take(self, rows: Vector) -> Records:
        return Records(self.layout, arrays.take(self.columns, rows))

    def copy(self) -> Records:
        return Records(self.layout, [pa.concat_arrays([column]) for column in self.columns])

    def cuts(self, limit: int, row_overhead: int = 2) -> list[int]:
        """Rows, from 0 to the end, at which to cut so that pieces hold about `limit` bytes."""
        if self.rows == 1 or self.size_bytes + row_overhead * self.rows <= limit:
            return [0, self.rows]
        offsets: list[Vector] = []
        even_bytes = sum(_even_bytes(column, offsets) for column in self.columns)
        row_bytes = row_overhead + even_bytes / self.rows
        # Sizes are looked at every few rows, unless that could overlook a few huge ones.
        for step in (64, 1):
            rows = np.append(np.arange(0, self.rows, step), self.rows)
            sizes = rows * row_bytes + sum(each[rows] - each[0] for each in offsets)
            if np.diff(sizes).max() <= limit // 8:
                break
        found = rows[np.searchsorted(sizes, np.arange(0, sizes[-1], limit))]
        return sorted({0, *found.tolist(), self.rows})

    def pieces(self, limit: int, row_overhead: int = ROW_OVERHEAD_BYTES) -> Iterator[Records]:
        return (self.slice(*ends) for ends in pairwise(self.cuts(limit, row_overhead)))


def are_huge(parts: Sequence[Records]) -> bool:
    """Whether to order these rows one by one, where they lie, and not by joining their columns."""
    least = _HUGE_ROW_BYTES * sum([part.rows for part in parts])
    # Whole buffers are ten times as quick to measure as the share of them that a slice uses.
    most = sum([column.get_total_buffer_size() for part in parts for column in part.columns])
    return most > least and sum([part.size_bytes for part in parts]) > least


def _even_bytes(column: pa.Array, offsets: list[Vector]) -> int:
    """The bytes that count alike for every row. Where rows differ, `offsets` gets their ends."""
    kind = column.type
    if kind.id in arrays.OFFSET_DTYPES:
        offsets.append(arrays.offsets_and_data(column)[0])
        return offsets[-1].nbytes
    if not is_plain(kind):
        return sum(_even_bytes(column.field(i), offsets) for i in range(kind.num_fields))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = arrays.fixed_values(column.offsets)
        offsets.append(items * (column.nbytes / max(1, items[-1] - items[0])))
        return 0
    return int(column.nbytes)
