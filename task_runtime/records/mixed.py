"""A column for an edge's values of several plain types, which sorts without Python objects.

It is a struct. The first field is each row's kind: None, a type of scalar, or a tuple of some
length. Every other field is named by a kind. It holds the scalars of that kind or, for a tuple of
length n, the n-th item of all tuples that have one. Its other rows are None.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays
from task_runtime.records.arrays import Vector

# In the order of keys, except that integers and floats go together. TUPLE + n has n items.
NONE, INT, FLOAT, STR, BYTES, DATE, DATETIME, TUPLE = range(8)
MOST_ITEMS = 16

_KIND = pa.field("minicluster.kind", pa.uint8())
_TYPES = type(None), int, float, str, bytes, dt.date, dt.datetime, tuple
_KINDS = {each: kind for kind, each in enumerate(_TYPES)}
_STRUCT = pa.struct([]).id
# The types whose values a field of that kind holds as Python would see them.
_ARROW_TYPES = {
    NONE: [pa.null()],
    INT: [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32()],
    FLOAT: [pa.float16(), pa.float32(), pa.float64()],
    STR: [pa.string(), pa.large_string()],
    BYTES: [pa.binary(), pa.large_binary()],
    DATE: [pa.date32()],
    DATETIME: [pa.timestamp("us")],
}
_ARROW_KINDS = {each: kind for kind, types in _ARROW_TYPES.items() for each in types}


def is_mixed(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind.num_fields and kind[0].name == _KIND.name)


def kind_of(scalars: pa.DataType) -> int | None:
    return BYTES if pa.types.is_fixed_size_binary(scalars) else _ARROW_KINDS.get(scalars)


def type_of(fields: Mapping[int, pa.DataType]) -> pa.DataType:
    return pa.struct([_KIND, *(pa.field(str(kind), fields[kind]) for kind in sorted(fields))])


def field_types(mixed: pa.DataType) -> dict[int, pa.DataType]:
    return {int(field.name): field.type for field in list(mixed)[1:]}


def assemble(kinds: Vector, fields: Mapping[int, pa.Array]) -> pa.Array:
    children = [arrays.from_numbers(kinds), *(fields[kind] for kind in sorted(fields))]
    mixed = type_of({kind: field.type for kind, field in fields.items()})
    return pa.StructArray.from_arrays(children, fields=list(mixed))


def split(column: pa.Array) -> tuple[Vector, dict[int, pa.Array]]:
    """The reverse of `assemble`."""
    kinds, *fields = column.flatten()
    return arrays.fixed_values(kinds), dict(zip(field_types(column.type), fields, strict=True))


def by_kind(column: pa.Array) -> Iterator[tuple[int, Vector, list[pa.Array]]]:
    """Each kind but None that occurs: its rows, and their one column or their items' columns."""
    kinds, fields = split(column)
    for kind in filter(None, np.flatnonzero(np.bincount(kinds)).tolist()):
        rows = np.flatnonzero(kinds == kind)
        own = [kind] if kind < TUPLE else range(TUPLE + 1, kind + 1)
        yield kind, rows, arrays.take([fields[each] for each in own], rows)


def build(values: Sequence[Any], to_column: Callable[[list[Any]], pa.Array]) -> pa.Array | None:
    """None, if one of the values is of no kind."""
    try:
        kinds = np.frombuffer(bytearray(map(_KINDS.__getitem__, map(type, values))), np.uint8)
    except KeyError:
        return None
    objects = _objects(values)
    lengths = np.fromiter(map(len, objects[kinds == TUPLE].tolist()), np.int64)
    if lengths.max(initial=0) > MOST_ITEMS:
        return None
    kinds[kinds == TUPLE] += lengths.astype(np.uint8)
    fields = {}
    for kind in range(INT, int(kinds.max()) + 1):
        chosen = kinds >= kind if kind > TUPLE else kinds == kind
        if kind == TUPLE or not chosen.any():
            continue
        own = objects[chosen].tolist()
        if kind > TUPLE:
            own = list(map(itemgetter(kind - TUPLE - 1), own))
        dense = to_column(own)
        if kind < TUPLE and kind_of(dense.type) != kind:
            return None
        if dense.type.id == _STRUCT:  # Our structs have no null rows.
            spread = np.full(len(values), None)
            spread[chosen] = _objects(own)
            fields[kind] = to_column(spread.tolist())
        else:
            fields[kind] = dense.take(arrays.from_numbers(np.cumsum(chosen) - 1, chosen))
    return assemble(kinds, fields)


def values_of(column: pa.Array, to_values: Callable[[pa.Array], list[Any]]) -> list[Any]:
    found = np.full(len(column), None)
    for kind, rows, fields in by_kind(column):
        parts = list(map(to_values, fields))
        if kind < TUPLE:
            found[rows] = _objects(parts[0])
        else:
            tuples = zip(*parts, strict=True) if parts else repeat(())
            found[rows] = np.fromiter(tuples, object, len(rows))
    values: list[Any] = found.tolist()
    return values


def ordering_columns(column: pa.Array) -> list[pa.Array]:
    """Columns that order the rows as keys, the most significant first."""
    kinds, fields = split(column)
    ranks = np.minimum(kinds, TUPLE) - (kinds == FLOAT)
    found = [arrays.from_numbers(ranks)]
    if INT in fields and FLOAT in fields:
        found += map(arrays.from_numbers, _exact_numbers(kinds, fields.pop(INT), fields.pop(FLOAT)))
    for kind, field in fields.items():
        if kind > TUPLE:  # A tuple that has ended comes first.
            found.append(arrays.from_numbers((kinds >= kind).view(np.uint8)))
        found.append(field)
    return found


def _exact_numbers(kinds: Vector, integers: pa.Array, floats: pa.Array) -> tuple[Vector, Vector]:
    """The nearest float, and by how much an integer exceeds that."""
    whole = arrays.fixed_values(integers).astype(np.int64) * (kinds == INT)
    nearest = whole.astype(np.float64)
    low_bits = whole & (2**32 - 1)
    excess = (whole - low_bits) - nearest + low_bits
    return np.where(kinds == FLOAT, arrays.fixed_values(floats), nearest), excess


def _objects(values: Sequence[Any]) -> Vector:
    return np.fromiter(values, object, len(values))
