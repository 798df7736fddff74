"""Cut blocks of lines into keys and values, and join them again, a whole block at a time."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from minicluster.hadoop.job import Framing

Vector = NDArray[Any]

_LF, _CR = b"\n\r"


class Lines:
    """A block of lines that each end with LF and hold no CR, and where their separators are."""

    def __init__(self, block: bytes, separator: bytes) -> None:
        self.data = np.frombuffer(block, np.uint8)
        self.ends = np.flatnonzero(self.data == _LF)
        self.starts = np.append(0, self.ends + 1)[:-1]
        self._width = len(separator)
        if self._width == 1:
            self._separators = np.flatnonzero(self.data == separator[0])
        else:
            marked = block.replace(separator, b"\r".ljust(self._width))
            self._separators = np.flatnonzero(np.frombuffer(marked, np.uint8) == _CR)

    def field_ends(self, field: int) -> Vector:
        """Fields count from 1. In a line with fewer, this is the line's end."""
        found = self._separators
        each, left = divmod(len(found), len(self.ends))
        # Usually every line has equally many, and nothing needs to be searched for.
        if each >= field and not left:
            firsts, lasts = found[::each], found[each - 1 :: each]
            if (firsts >= self.starts).all() and (lasts < self.ends).all():
                return found[field - 1 :: each]
        if len(found) < field:
            return self.ends
        nth = np.searchsorted(found, self.starts) + (field - 1)
        places = np.append(found, len(self.data)).take(nth, mode="clip")
        ends: Vector = np.minimum(places, self.ends, out=places)
        return ends

    def field_starts(self, field: int) -> Vector:
        return self.starts if field == 1 else self.after(self.field_ends(field - 1))

    def after(self, field_ends: Vector) -> Vector:
        starts: Vector = np.minimum(field_ends + self._width, self.ends)
        return starts

    def slices(self, starts: Vector, ends: Vector) -> pa.Array:
        """A stretch of each line."""
        offsets = np.empty(2 * len(starts), np.int32)
        offsets[::2], offsets[1::2] = starts, ends
        # Every other element is the gap between two stretches.
        with_gaps = binary_array(offsets, self.data)
        return pc.take(with_gaps, numbers(np.arange(0, len(offsets), 2)), boundscheck=False)


def with_lf_ends(block: bytes) -> bytes:
    """Hadoop also takes CR and CRLF for line ends, in files and from scripts."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if block.endswith(b"\n") else block + b"\n"


def to_records(block: bytes, framing: Framing) -> pa.RecordBatch:
    lines = Lines(with_lf_ends(block), framing.separator)
    key_ends = lines.field_ends(framing.key_fields)
    keys = lines.slices(lines.starts, key_ends)
    return records_of(keys, lines.slices(lines.after(key_ends), lines.ends))


def keyed_by_offset(block: bytes, offset: int) -> pa.RecordBatch:
    """Each line as a value, with its place in the file as its key."""
    lines = Lines(with_lf_ends(block), b"\n")
    starts = lines.starts
    if b"\r\n" in block:
        data = np.frombuffer(block, np.uint8)
        dropped = np.flatnonzero((data[:-1] == _CR) & (data[1:] == _LF))
        starts = starts + np.searchsorted(dropped - np.arange(len(dropped)), starts)
    keys = numbers(starts + offset).cast(pa.string()).cast(pa.binary())
    return records_of(keys, lines.slices(lines.starts, lines.ends))


def records_of(keys: pa.Array, values: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([keys, values], ["key", "value"])


def to_block(separator: bytes, *columns: pa.Array) -> memoryview:
    """A line for each row."""
    if len(separator) != 1:
        columns, separator = (join(separator, *columns),), b"\n"
    # Each row then ends in a separator, which is cheaper to overwrite than to join an LF on.
    offsets, data = offsets_and_data(join(separator, *columns, b""))
    data[offsets[1:] - 1] = _LF
    return data[: offsets[-1]].data


def join(separator: bytes, *parts: pa.Array | bytes) -> pa.Array:
    arguments = (scalar(p) if isinstance(p, bytes) else p for p in (*parts, separator))
    return pc.binary_join_element_wise(*arguments)


def offsets_and_data(column: pa.Array) -> tuple[Vector, Vector]:
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return ends, np.frombuffer(data or b"", np.uint8)


# Built from buffers, since `pa.array` and `pa.scalar` import pandas where it is installed.
def binary_array(offsets: Vector, data: Vector | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def numbers(values: Vector) -> pa.Array:
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def to_vector(column: pa.Array) -> Vector:
    """Of a column of integers or booleans with no nulls."""
    wide = column.cast(pa.int64())
    return np.frombuffer(wide.buffers()[1], np.int64, len(wide), 8 * wide.offset)


def from_values(values: list[bytes]) -> pa.Array:
    return binary_array(np.cumsum([0, *map(len, values)]), b"".join(values))


@functools.cache
def scalar(value: bytes) -> pa.Scalar:
    return from_values([value])[0]
