"""The hash of a key. It depends on the value alone: equal keys hash alike in any column."""

from __future__ import annotations

import datetime as dt
import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from minicluster.api.keys import epoch_microseconds, plain_key
from task_runtime.records import arrays, columns, mixed, spelled, wrapped
from task_runtime.records.arrays import Vector
from task_runtime.records.reading import ROWS_AT_ONCE, value_pieces
from task_runtime.sort import digits

_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_NONE_WORD = 0x5BD1E995
_SHORT_BYTES = 16  # Longer strings are hashed one by one, which is then quicker.
_BYTE_MASKS = np.array([2 ** (8 * n) - 1 for n in range(9)], np.uint64)
_INT64_DIGITS, _FLOAT_DIGITS = 18, 15
_DAY_MILLISECONDS = 86_400_000


def hash_partitions(key: pa.Array, partitions: int) -> Vector:
    hashes = _mix(_words(key))
    hashes >>= _HALF
    hashes *= np.uint64(partitions)
    hashes >>= _HALF
    return hashes


def _mix(words: Vector) -> Vector:
    mixed: Vector = words * _MULTIPLIERS[0]
    mixed ^= mixed >> _HALF
    mixed *= _MULTIPLIERS[1]
    return mixed


def _fold(words: Sequence[Vector], rows: int) -> Vector:
    folded = np.full(rows, len(words), np.uint64)
    for word in words:
        folded = _mix(folded ^ word)
        folded ^= folded >> _HALF
    return folded


def _words(column: pa.Array) -> Vector:
    """A uint64 for each row, equal for equal keys but not yet well spread."""
    column = digits.unpacked(column)
    kind = column.type
    if column.null_count == len(column):
        return np.full(len(column), _NONE_WORD, np.uint64)
    if columns.is_tuple(kind):
        return _fold([_words(item) for item in column.flatten()], len(column))
    if spelled.class_of(kind):
        return _spelled_words(column).view(np.uint64)
    if wrapped.is_wrapped(kind):
        return _words(column.field(0))
    if mixed.is_mixed(kind):
        return _mixed_words(column)
    words = _typed_words(column).view(np.uint64)
    valid = arrays.validity(column)
    return words if valid is None else np.where(valid, words, np.uint64(_NONE_WORD))


def _mixed_words(column: pa.Array) -> Vector:
    words = np.full(len(column), _NONE_WORD, np.uint64)
    for kind, rows, fields in mixed.by_kind(column):
        parts = list(map(_words, fields))
        words[rows] = parts[0] if kind < mixed.TUPLE else _fold(parts, len(rows))
    return words


def _spelled_words(column: pa.Array) -> Vector:
    """As `_scalar_word`. The nearest float tells, unless it is whole and the number is long."""
    texts = column.field(0)
    nearest = texts.cast(pa.float64())
    words, values = _typed_words(nearest), arrays.fixed_values(nearest)
    is_long = digits.Words(texts).lengths > _FLOAT_DIGITS
    unsure = np.flatnonzero(is_long & (np.floor(values) == values) & (np.abs(values) <= 2.0**63))
    if len(unsure):
        words[unsure] = arrays.fixed_values(_words_by_value(*arrays.take([column], unsure)))
    return words


def _typed_words(column: pa.Array) -> Vector:
    kind = column.type
    if pa.types.is_signed_integer(kind) or pa.types.is_date32(kind):
        return digits.signed(column)
    if kind.id in arrays.OFFSET_DTYPES:
        return _text_words(column)
    if pa.types.is_boolean(kind):
        return arrays.booleans(column).astype(np.int64)
    if pa.types.is_unsigned_integer(kind):
        values = arrays.fixed_values(column).astype(np.uint64)
        return np.where(values.view(np.int64) < 0, values.astype(float).view(np.uint64), values)
    if pa.types.is_floating(kind):
        values = digits.floats(column)
        whole = (np.floor(values) == values) & (values >= -(2.0**63)) & (values < 2.0**63)
        return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))
    if pa.types.is_date64(kind):
        return digits.signed(column) // _DAY_MILLISECONDS
    if pa.types.is_timestamp(kind):
        ticks, tick = digits.signed(column), digits.NANOSECONDS[kind.unit]
        return ticks // 1000 if tick == 1 else ticks * (tick // 1000)
    if pa.types.is_decimal128(kind) and (words := _small_decimal_words(column)) is not None:
        return words
    if columns.is_pickled(kind):
        return arrays.fixed_values(columns.for_each_distinct(_words_by_value, column))
    return arrays.fixed_values(_words_by_value(column))


def _small_decimal_words(column: pa.Array) -> Vector | None:
    """As `_scalar_word`, if each number is a small integer or the quotient of two exact floats."""
    low, high = arrays.fixed_values(column, "V16").view(np.int64).reshape(-1, 2).T
    if not 0 <= column.type.scale <= _INT64_DIGITS or (high != low >> 63).any():
        return None
    unit = 10**column.type.scale
    whole, fraction = np.divmod(low, unit)
    if fraction[(low > 2**53) | (low < -(2**53))].any():
        return None
    return np.where(fraction == 0, whole, (low / float(unit)).view(np.int64))


def _words_by_value(column: pa.Array) -> pa.Array:
    return arrays.from_numbers(np.concatenate(list(map(_object_words, value_pieces(column)))))


def _text_words(column: pa.Array) -> Vector:
    text = digits.Words(column)
    lengths = text.lengths
    parts = [lengths.astype(np.uint64)]
    for depth in range(0, _SHORT_BYTES, 8):
        parts.append(text.at(slice(None), depth) & _BYTE_MASKS.take(lengths - depth, mode="clip"))
    words = _fold(parts, len(column))
    long_rows = np.flatnonzero(lengths > _SHORT_BYTES)
    if len(long_rows):
        offsets, data = arrays.offsets_and_data(column)
        read = data.data.__getitem__
        for at in range(0, len(long_rows), ROWS_AT_ONCE):
            rows = long_rows[at : at + ROWS_AT_ONCE]
            spans = map(slice, offsets[rows].tolist(), offsets[rows + 1].tolist())
            words[rows] = np.fromiter(map(xxh3_64_intdigest, map(read, spans)), np.uint64)
    return words


def _object_words(keys: Sequence[Any]) -> Vector:
    """Keys of any types. Texts, and tuples of each length, are gathered for the code above."""
    words = np.empty(len(keys), np.int64)
    texts: dict[int, bytes] = {}
    tuples: defaultdict[int, dict[int, Any]] = defaultdict(dict)
    for row, key in enumerate(map(plain_key, keys)):
        if type(key) is str:
            texts[row] = key.encode("utf-8", "surrogatepass")
        elif type(key) is bytes:
            texts[row] = key
        elif type(key) is tuple:
            tuples[len(key)][row] = key
        else:
            words[row] = _scalar_word(key)
    unsigned = words.view(np.uint64)
    if texts:
        unsigned[list(texts)] = _text_words(arrays.from_bytes(list(texts.values())))
    for length, found in tuples.items():
        items = [_object_words(list(map(itemgetter(i), found.values()))) for i in range(length)]
        unsigned[list(found)] = _fold(items, len(found))
    return unsigned


def _scalar_word(key: Any) -> int:
    """A whole number that fits is its own word. Another has the bits of the nearest float."""
    if key is None:
        return _NONE_WORD
    if type(key) is dt.datetime:
        return epoch_microseconds(key)
    if type(key) is dt.date:
        return key.toordinal() - columns.EPOCH_DAY
    if key.is_nan() if type(key) is Decimal else key != key:
        nearest = math.nan
    elif -(2**63) <= key < 2**63 and key == int(key):
        return int(key)
    else:
        nearest = key if type(key) is float else float(Decimal(key))
    return int.from_bytes(struct.pack("<d", nearest), "little", signed=True)
