"""Key columns as 64-bit words, which the kernels sort and hash."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from minicluster.api.keys import encode_key
from task_runtime.records import arrays, columns, mixed, spelled
from task_runtime.records.arrays import Vector
from task_runtime.records.reading import value_pieces

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_SIGN = np.uint64(2**63)
_types = pa.types
_KEY_TYPE_TESTS = (
    *(_types.is_null, _types.is_boolean, _types.is_integer, _types.is_floating, _types.is_decimal),
    *(_types.is_fixed_size_binary, _types.is_date, _types.is_timestamp),
)
_DICTIONARY, _FIXED_BINARY = pa.dictionary(pa.int8(), pa.int8()).id, pa.binary(1).id


def is_key_type(kind: pa.DataType) -> bool:
    """The values of a pickled column can only be checked one by one."""
    if kind.id == _DICTIONARY:
        return is_key_type(kind.value_type)
    if not columns.is_plain(kind):
        return all(is_key_type(item.type) for item in kind)
    return kind.id in arrays.OFFSET_DTYPES or any(test(kind) for test in _KEY_TYPE_TESTS)


def unpacked(column: pa.Array) -> pa.Array:
    """The same values, with no dictionary, and with offsets if they are bytes."""
    if column.type.id == _DICTIONARY:
        column = column.dictionary_decode()
    return column.cast(pa.large_binary()) if column.type.id == _FIXED_BINARY else column


def components(column: pa.Array) -> list[pa.Array]:
    """For tuples, mixed and wrapped values, the simpler columns that order them. Else none."""
    if columns.is_plain(column.type) or columns.is_pickled(column.type):
        return []
    if spelled.class_of(column.type):
        return [spelled.exact(column)]
    return mixed.ordering_columns(column) if mixed.is_mixed(column.type) else column.flatten()


def comparable(column: pa.Array) -> pa.Array:
    """A column of text or of numbers that orders its rows as this one does."""
    if not columns.is_pickled(column.type):
        return unpacked(column)
    return columns.for_each_distinct(lambda keys: encoded(keys, encode_key), column)


def encoded(column: pa.Array, encode: Callable[[Any], bytes]) -> pa.Array:
    forms = (list(map(encode, part)) for part in value_pieces(column))
    return pa.concat_arrays([arrays.from_bytes(part) for part in forms])


def floats(column: pa.Array) -> Vector:
    """With one zero and one NaN."""
    with np.errstate(invalid="ignore"):
        values: Vector = np.add(arrays.fixed_values(column), 0.0, dtype=np.float64)
    values[np.isnan(values)] = np.nan
    return values


def signed(column: pa.Array) -> Vector:
    """The integers behind a column of signed integers, dates or timestamps."""
    return arrays.fixed_values(column, f"i{column.type.bit_width // 8}").astype(
        np.int64, copy=False
    )


def number_digits(column: pa.Array) -> list[Vector]:
    """Unsigned words that order a fixed-width column, the most significant first."""
    kind = column.type
    if _types.is_boolean(kind):
        return [arrays.booleans(column)]
    if _types.is_unsigned_integer(kind):
        return [arrays.fixed_values(column)]
    if _types.is_floating(kind):
        bits = floats(column).view(np.int64)
        return [(bits ^ ((bits >> 63) & (2**63 - 1))).view(np.uint64) ^ _SIGN]
    if kind.bit_width <= 64:
        return [signed(column).view(np.uint64) ^ _SIGN]
    words = arrays.fixed_values(column, f"V{kind.bit_width // 8}").view(np.uint64)
    highest, *rest = words.reshape(len(column), -1).T[::-1]
    return [highest ^ _SIGN, *rest]


class Words:
    """Reads 8 bytes at any depth of each row of a text or binary column."""

    def __init__(self, column: pa.Array) -> None:
        offsets, self._data = arrays.offsets_and_data(column)
        self._starts = offsets[:-1]
        self.lengths = offsets[1:] - self._starts

    def at(self, rows: Vector | slice, depth: int) -> Vector:
        """Little-endian. What lies past the end of a row is arbitrary."""
        data = self._data if len(self._data) >= 8 else np.resize(self._data, 8)
        last = len(data) - 8
        starts = np.add(self._starts[rows], depth, dtype=np.int64)
        # The last rows of the buffer are read from further back, and shifted.
        late = np.flatnonzero(starts > last)
        excess = np.minimum(starts[late] - last, 7).astype(np.uint64)
        starts[late] = last
        words: Vector = np.ndarray(last + 1, "<u8", data, strides=(1,))[starts]
        words[late] >>= excess * np.uint64(8)
        return words


def check_keys(column: pa.Array) -> None:
    """Raises TypeError if something pickled in this column is no key."""
    for part in components(column):
        check_keys(part)
    if columns.is_pickled(column.type):
        comparable(column)
