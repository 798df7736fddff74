"""Python values to an Arrow column and back, with every value and type unchanged.

Three struct types are ours: for pickles, for tuples of equal length, and for `mixed` values.
"""

from __future__ import annotations

import contextlib
import datetime as dt
import pickle
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import partial
from operator import countOf, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays, mixed
from task_runtime.records.arrays import Vector
from task_runtime.records.pickling import Pickled, RecordPickler

PICKLED = pa.struct([("minicluster.pickle", pa.large_binary())])
# Instances of exactly these cannot change, and plain pickle can write them.
SCALARS = frozenset({type(None), bool, int, float, str, bytes, Decimal, dt.date, dt.timedelta})

_TUPLE_ITEM = "minicluster.item."
_STRUCT = PICKLED.id
_NONE = type(None)
EPOCH_DAY = dt.date(1970, 1, 1).toordinal()
_SMALL_OFFSETS_LIMIT = 2**30
_DECIMAL_DIGITS = 38
# An older Arrow lists text 15 times as fast by way of NumPy, but imports pandas for that.
_LISTS_SLOWLY = int(pa.__version__.partition(".")[0]) < 27
_FEW_ROWS = 1024
_NUMPY_TIMES = {pa.timestamp(unit): f"M8[{unit}]" for unit in ("s", "ms", "us")}
_NUMPY_TIMES[pa.date32()] = "M8[D]"
_TIME_IDS = {kind.id for kind in _NUMPY_TIMES}


def is_pickled(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind == PICKLED)


def is_tuple(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind.num_fields and kind[0].name == _TUPLE_ITEM + "0")


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column of this type means to others what it means to us."""
    return not (is_pickled(kind) or is_tuple(kind) or mixed.is_mixed(kind))


def tuple_column(items: Sequence[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(items, [f"{_TUPLE_ITEM}{i}" for i in range(len(items))])


def pickled_column(values: Sequence[Any]) -> pa.Array:
    snapshot = RecordPickler().snapshot
    pickles = [
        value
        if (kind := type(value)) is Pickled
        else pickle.dumps(value, 5)
        if kind in SCALARS
        else snapshot(value)
        for value in values
    ]
    return pa.StructArray.from_arrays([arrays.from_bytes(pickles)], fields=list(PICKLED))


def to_column(values: Sequence[Any], all_of: type | None = None, *, mix: bool = False) -> pa.Array:
    """A typed column if one holds these values exactly, else a column of their pickles.

    `all_of` is the type of every value, from a caller that has looked already. With `mix`,
    values of several plain types make a mixed column.
    """
    kinds = set(map(type, values[:1]))
    # Counting is quicker than collecting.
    if values and not all_of and countOf(map(type, values), *kinds) < len(values):
        kinds = set(map(type, values))
    if kinds <= {_NONE}:
        return pa.nulls(len(values))
    column = None
    if len(kinds - {_NONE}) == 1:
        (kind,) = kinds - {_NONE}
        column = _typed_column(kind, values, _NONE in kinds, mix)
    if column is None and mix and (len(kinds) > 1 or tuple in kinds):
        column = mixed.build(values, partial(to_column, mix=True))
    return pickled_column(values) if column is None else column


def to_values(column: pa.Array) -> list[Any]:
    """The values of any column, ours or a user's."""
    kind = column.type
    values: list[Any]
    if kind.id in arrays.NUMBER_DTYPES and not column.null_count:
        values = arrays.fixed_values(column).tolist()
    elif _LISTS_SLOWLY and kind.id in arrays.OFFSET_DTYPES and len(column) > _FEW_ROWS:
        values = column.to_numpy(zero_copy_only=False).tolist()
    elif kind.id in _TIME_IDS and (moments := _numpy_times(column)) is not None:
        values = moments.tolist()
    elif is_pickled(kind):
        values = list(map(pickle.loads, to_values(column.field(0))))
    elif is_tuple(kind):
        values = list(zip(*map(to_values, column.flatten()), strict=True))
    elif mixed.is_mixed(kind):
        values = mixed.values_of(column, to_values)
    elif pa.types.is_decimal(kind) and kind.scale >= 0 and not column.null_count:
        values = list(map(Decimal, to_values(column.cast(pa.string()))))
    else:
        values = column.to_pylist()
    return values


def _numpy_times(column: pa.Array) -> Vector | None:
    """NumPy lists dates and naive times far faster than Arrow, if Python can hold them all."""
    dtype = _NUMPY_TIMES.get(column.type)
    if dtype is None or column.null_count or not len(column):
        return None
    moments = arrays.fixed_values(column, f"i{column.type.bit_width // 8}").astype(dtype)
    fit = all(isinstance(end.item(), dt.date) for end in (moments.min(), moments.max()))
    return moments if fit else None


def for_each_distinct(convert: Callable[[pa.Array], pa.Array], pickled: pa.Array) -> pa.Array:
    """`convert(pickled)`, with equal pickles converted only once."""
    distinct = pickled.field(0).dictionary_encode()
    converted = convert(pa.StructArray.from_arrays([distinct.dictionary], fields=list(PICKLED)))
    return converted.take(distinct.indices)


def inferred_column(values: Sequence[Any]) -> pa.Array | None:
    """The column that Arrow infers, if it gives every value back as it was."""
    try:
        column = pa.array(values)
        exact = all(map(_identical, column.to_pylist(), values))
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return None
    return column if exact else None


def _identical(copy: Any, original: Any) -> bool:
    # Equality would overlook a type, a time zone, or the zeros that end a Decimal.
    return repr(copy) == repr(original)


def _typed_column(kind: type, values: Sequence[Any], nullable: bool, mix: bool) -> pa.Array | None:
    if kind is tuple:
        return None if nullable else _tuples(values, mix)
    if kind in (dt.datetime, dt.time, dt.timedelta):
        return _times(kind, values)
    if kind is Decimal:
        return _decimals(values)
    if kind not in _BUILDERS:
        return None
    build, filler = _BUILDERS[kind]
    valid = None
    if nullable:
        valid = np.array([value is not None for value in values])
        values = [filler if value is None else value for value in values]
    try:
        return build(values, valid)
    except (struct.error, UnicodeEncodeError):  # A long integer, or a lone surrogate.
        return None


def _tuples(values: Sequence[Any], mix: bool) -> pa.Array | None:
    lengths = set(map(len, values))
    if len(lengths) > 1 or not values[0]:
        return None
    items = (list(map(itemgetter(i), values)) for i in range(*lengths))
    return tuple_column([to_column(item, mix=mix) for item in items])


def _times(kind: type, values: Sequence[Any]) -> pa.Array | None:
    if kind is dt.datetime and not any(v.tzinfo or v.fold for v in values if v is not None):
        return pa.array(values, pa.timestamp("us"))
    return inferred_column(values)


def _decimals(values: Sequence[Any]) -> pa.Array | None:
    """Arrow spells decimals as Python does, so text carries them in and shows if they fit."""
    first, *others = [value for value in values if value is not None]
    exponent = first.as_tuple().exponent
    if exponent in range(-_DECIMAL_DIGITS, 1) and all(map(first.same_quantum, others)):
        texts = to_column([None if value is None else str(value) for value in values])
        with contextlib.suppress(pa.ArrowInvalid):
            # One precision for all, so that batches of small and of large numbers have one type.
            column = texts.cast(pa.decimal128(_DECIMAL_DIGITS, -exponent))
            if column.cast(texts.type).equals(texts):
                return column
    return inferred_column(values)


def _strings(values: Sequence[str], valid: Vector | None) -> pa.Array:
    text = "".join(values)
    kind = pa.string() if len(text) < _SMALL_OFFSETS_LIMIT // 4 else pa.large_string()
    if not text.isascii():
        return arrays.from_bytes(list(map(str.encode, values)), kind, valid)
    lengths = _packed("q", len(values), map(len, values))
    return arrays.from_lengths(kind, lengths, text.encode(), valid)


def _binaries(values: Sequence[bytes], valid: Vector | None) -> pa.Array:
    small = sum(map(len, values)) < _SMALL_OFFSETS_LIMIT
    return arrays.from_bytes(values, pa.binary() if small else pa.large_binary(), valid)


def _dates(values: Sequence[dt.date], valid: Vector | None) -> pa.Array:
    days = np.fromiter(map(dt.date.toordinal, values), np.int32, len(values)) - EPOCH_DAY
    return arrays.from_numbers(days, valid, pa.date32())


def _numbers(code: str) -> Callable[[Sequence[Any], Vector | None], pa.Array]:
    return lambda values, valid: arrays.from_numbers(_packed(code, len(values), values), valid)


def _packed(code: str, count: int, numbers: Iterable[Any]) -> Vector:
    """Twice as fast as NumPy's own conversion."""
    return np.frombuffer(struct.Struct(f"{count}{code}").pack(*numbers), code)


# How to build a column of each type, and what to put in the slots of nulls.
_BUILDERS: dict[type, tuple[Callable[[Sequence[Any], Vector | None], pa.Array], Any]] = {
    bool: (lambda values, valid: arrays.from_booleans(np.array(values), valid), False),
    int: (_numbers("q"), 0),
    float: (_numbers("d"), 0.0),
    str: (_strings, ""),
    bytes: (_binaries, b""),
    dt.date: (_dates, dt.date(1970, 1, 1)),
}
