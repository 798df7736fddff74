"""Arrow arrays as NumPy arrays and back, without copying.

Arrow's own conversions import pandas where it is installed, which costs more than a small job.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Vector = NDArray[Any]

_NUMBERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_NUMBERS += ("float16", "float32", "float64")  # type: ignore[assignment]
_TYPES = {np.dtype(name): getattr(pa, name)() for name in _NUMBERS}
# By type id: the NumPy type of a numeric column, and of a text or binary column's offsets.
NUMBER_DTYPES = {kind.id: dtype for dtype, kind in _TYPES.items()}
OFFSET_DTYPES: dict[int, np.dtype[Any]] = {
    pa.string().id: np.dtype(np.int32),
    pa.binary().id: np.dtype(np.int32),
    pa.large_string().id: np.dtype(np.int64),
    pa.large_binary().id: np.dtype(np.int64),
}
_NO_BYTES = np.empty(0, np.uint8)
_MANY_ROWS = 4096
_TAKE = pc.get_function("array_take")
_UNCHECKED = pc.TakeOptions(boundscheck=False)


def fixed_values(array: pa.Array, dtype: Any = None) -> Vector:
    """The slots of a fixed-width array. Those of nulls hold anything."""
    dtype = NUMBER_DTYPES[array.type.id] if dtype is None else np.dtype(dtype)
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def offsets_and_data(array: pa.Array) -> tuple[Vector, Vector]:
    """Row i of a text or binary array is `data[offsets[i]:offsets[i + 1]]`."""
    dtype = OFFSET_DTYPES[array.type.id]
    if not len(array):
        return np.zeros(1, dtype), _NO_BYTES
    _, offsets, data = array.buffers()
    return (
        np.frombuffer(offsets, dtype, len(array) + 1, array.offset * dtype.itemsize),
        np.frombuffer(data, np.uint8) if data else _NO_BYTES,
    )


def booleans(array: pa.Array, buffer: int = 1) -> Vector:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    bits = np.unpackbits(packed, count=skipped + len(array), bitorder="little")
    return bits[skipped:].view(np.bool_)


def validity(array: pa.Array) -> Vector | None:
    """Which rows are not null, or None if all are."""
    if not array.null_count:
        return None
    return np.zeros(len(array), np.bool_) if array.null_count == len(array) else booleans(array, 0)


def bitmap(flags: Vector | None) -> pa.Buffer | None:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numbers(values: Vector, valid: Vector | None = None, kind: Any = None) -> pa.Array:
    buffers = [bitmap(valid), pa.py_buffer(values)]
    return pa.Array.from_buffers(kind or _TYPES[values.dtype], len(values), buffers)


def from_booleans(values: Vector, valid: Vector | None = None) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(values), [bitmap(valid), bitmap(values)])


def from_lengths(kind: Any, lengths: Vector, data: Any, valid: Vector | None = None) -> pa.Array:
    """A text or binary array of `data`, cut into rows of these lengths."""
    offsets = np.empty(len(lengths) + 1, OFFSET_DTYPES[kind.id])
    offsets[0] = 0
    np.add.accumulate(lengths, out=offsets[1:], dtype=offsets.dtype)
    buffers = [bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(lengths), buffers)


def from_bytes(values: Sequence[bytes], kind: Any = None, valid: Vector | None = None) -> pa.Array:
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    return from_lengths(kind or pa.large_binary(), lengths, b"".join(values), valid)


def take(columns: Sequence[pa.Array], rows: Vector) -> list[pa.Array]:
    """These rows of each column. They must exist."""
    indices = from_numbers(rows)
    return [
        _take_equal_lengths(column, rows, width)
        if _MANY_ROWS <= len(rows) <= len(column) < 4 * len(rows)
        and (width := _only_length(column))
        else _TAKE.call([column, indices], _UNCHECKED)
        for column in columns
    ]


def _only_length(column: pa.Array) -> int:
    """That of every value, in a text or binary column such as one of ids. Else 0."""
    if column.type.id not in OFFSET_DTYPES or column.null_count:
        return 0
    offsets, _ = offsets_and_data(column)
    width = int(offsets[1] - offsets[0])
    if offsets[-1] - offsets[0] != width * len(column):
        return 0
    return width if (offsets[1:] - offsets[:-1] == width).all() else 0


def _take_equal_lengths(column: pa.Array, rows: Vector, width: int) -> pa.Array:
    """Up to three times as fast as Arrow, which waits for each row's offset before its bytes."""
    offsets, data = offsets_and_data(column)
    values = data[offsets[0] : offsets[-1]].view(f"V{width}").take(rows, mode="clip")
    ends = np.arange(0, (len(rows) + 1) * width, width, dtype=offsets.dtype)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(column.type, len(rows), buffers)
