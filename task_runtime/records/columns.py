"""Python values to an Arrow column and back, with every value and type unchanged.

Some struct types are ours: for pickles, for tuples of equal length, and on edges for `mixed`,
`wrapped` and `spelled` values.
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
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays, mixed, spelled, times, wrapped
from task_runtime.records.arrays import Vector
from task_runtime.records.pickling import Pickled, RecordPickler

PICKLED = pa.struct([("minicluster.pickle", pa.large_binary())])
# Instances of exactly these cannot change, and plain pickle can write them.
SCALARS = frozenset({type(None), bool, int, float, str, bytes, Decimal, dt.date, dt.timedelta})

_OURS = "minicluster."
_TUPLE_ITEM = "minicluster.item."
_STRUCT = PICKLED.id
_NONE = type(None)
EPOCH_DAY = dt.date(1970, 1, 1).toordinal()
_SMALL_OFFSETS_LIMIT = 2**30
_DECIMAL_DIGITS = 38
# An older Arrow lists text 15 times as fast by way of NumPy, but imports pandas for that.
_LISTS_SLOWLY = int(pa.__version__.partition(".")[0]) < 27
_FEW_ROWS = 1024

# Pickles a value, such that the reader of an edge can load it.
Snapshot = Callable[[Any], bytes]


def is_pickled(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind == PICKLED)


def is_tuple(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind.num_fields and kind[0].name == _TUPLE_ITEM + "0")


def is_plain(kind: pa.DataType) -> bool:
    """Whether a column of this type means to others what it means to us."""
    return not (kind.id == _STRUCT and kind.num_fields and kind[0].name.startswith(_OURS))


def tuple_column(items: Sequence[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(items, [f"{_TUPLE_ITEM}{i}" for i in range(len(items))])


def pickled_column(values: Iterable[Any], snapshot: Snapshot | None = None) -> pa.Array:
    snapshot = snapshot or RecordPickler().snapshot
    pickles = [
        value
        if (kind := type(value)) is Pickled
        else pickle.dumps(value, 5)
        if kind in SCALARS
        else snapshot(value)
        for value in values
    ]
    return pa.StructArray.from_arrays([arrays.from_bytes(pickles)], fields=list(PICKLED))


def to_column(
    values: Sequence[Any], all_of: type | None = None, *, edge: Snapshot | None = None
) -> pa.Array:
    """A typed column if one holds these values exactly, else a column of their pickles.

    `all_of` is the type of every value, from a caller that has looked already. Only for an
    `edge` may the column be mixed or wrapped.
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
        column = _typed_column(kind, values, _NONE in kinds, edge)
    if column is None and edge and (len(kinds) > 1 or tuple in kinds):
        column = mixed.build(values, partial(to_column, edge=edge))
    return pickled_column(values, edge) if column is None else column


def to_values(column: pa.Array) -> list[Any]:
    """The values of any column, ours or a user's."""
    kind = column.type
    values: list[Any]
    if kind.id in arrays.NUMBER_DTYPES and not column.null_count:
        values = arrays.fixed_values(column).tolist()
    elif _LISTS_SLOWLY and kind.id in arrays.OFFSET_DTYPES and len(column) > _FEW_ROWS:
        values = column.to_numpy(zero_copy_only=False).tolist()
    elif kind.id in times.TYPE_IDS:
        values = times.values_of(column)
    elif is_pickled(kind):
        values = list(map(pickle.loads, to_values(column.field(0))))
    elif is_tuple(kind):
        values = list(zip(*map(to_values, column.flatten()), strict=True))
    elif mixed.is_mixed(kind):
        values = mixed.values_of(column, to_values)
    elif number := spelled.class_of(kind):
        values = list(map(number, to_values(column.field(0))))
    elif wrapped.is_wrapped(kind):
        values = wrapped.values_of(column, to_values)
    elif pa.types.is_decimal(kind) and kind.scale >= 0 and not column.null_count:
        values = list(map(Decimal, to_values(column.cast(pa.string()))))
    else:
        values = column.to_pylist()
    return values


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


def _typed_column(
    kind: type, values: Sequence[Any], nullable: bool, edge: Snapshot | None
) -> pa.Array | None:
    if kind is tuple:
        return None if nullable else _tuples(values, edge)
    if kind in (dt.datetime, dt.time, dt.timedelta):
        return _times(kind, values, nullable, edge)
    if kind is Decimal:
        column = _decimals(values)
        return spelled.build(kind, values) if column is None and edge and not nullable else column
    if kind not in _BUILDERS:
        return _wrapped(kind, values, edge) if edge and not nullable else None
    build, filler = _BUILDERS[kind]
    valid = None
    if nullable:
        valid = np.array([value is not None for value in values])
        values = [filler if value is None else value for value in values]
    try:
        return build(values, valid)
    except (struct.error, UnicodeEncodeError):  # A long integer, or a lone surrogate.
        if not (edge and kind is int):
            return None
        if min(values) >= 0 and max(values) < 2**64:
            return _numbers("Q")(values, valid)
        return None if nullable else spelled.build(kind, values)


def _wrapped(kind: type, values: Sequence[Any], edge: Snapshot) -> pa.Array | None:
    plain = None
    if kind in wrapped.NUMPY_SCALARS:
        plain = arrays.from_numbers(np.array(values, kind))
    elif wrapped.is_scalar(kind):
        unwrap = str.__str__ if issubclass(kind, str) else int.__int__
        plain = to_column(list(map(unwrap, values)))
    elif wrapped.is_named_tuple(kind):
        plain = _tuples(values, edge)
    return None if plain is None else wrapped.wrap(plain, edge(kind))


def _tuples(values: Sequence[Any], edge: Snapshot | None) -> pa.Array | None:
    lengths = set(map(len, values))
    if len(lengths) > 1 or not values[0]:
        return None
    items = (list(map(itemgetter(i), values)) for i in range(*lengths))
    return tuple_column([to_column(item, edge=edge) for item in items])


def _times(
    kind: type, values: Sequence[Any], nullable: bool, edge: Snapshot | None
) -> pa.Array | None:
    if kind is dt.timedelta:
        with contextlib.suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values, pa.duration("us"))
        return None
    if not any(v.tzinfo or v.fold for v in values if v is not None):
        return pa.array(values, pa.timestamp("us") if kind is dt.datetime else pa.time64("us"))
    zone = None if nullable or kind is dt.time else values[0].tzinfo
    if type(zone) not in (dt.timezone, ZoneInfo):
        return inferred_column(values)
    if (column := times.in_one_zone(values)) is None:
        return None
    if (first := inferred_column(values[:1])) is not None:
        return column.view(first.type)
    return wrapped.wrap(column, edge(zone)) if edge else None


def _decimals(values: Sequence[Any]) -> pa.Array | None:
    """Arrow spells decimals as Python does, so text carries them in and shows if they fit."""
    first, *others = [value for value in values if value is not None]
    exponent = first.as_tuple().exponent
    if not all(map(first.same_quantum, others)):
        return None
    if exponent in range(-_DECIMAL_DIGITS, 1):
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
