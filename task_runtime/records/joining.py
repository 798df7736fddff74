"""Join records whose layouts differ, so that each still reads as the pair it was.

Keys are matched by position and other columns by name. Types widen only where no value changes
in Python; otherwise the column is mixed or pickled.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays, columns, mixed, wrapped
from task_runtime.records.columns import PICKLED
from task_runtime.records.layout import SHAPE, Layout, Records, layout_of
from task_runtime.records.reading import value_pieces

_types = pa.types


def join(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    layout = common_layout(part.layout for part in parts)
    stacks = zip(*[conform(part, layout).columns for part in parts], strict=True)
    return Records(layout, [pa.concat_arrays(stack) for stack in stacks])


def common_layout(layouts: Iterable[Layout]) -> Layout:
    # Pairs come last: only then is it known whether there is one column for their values to join.
    return reduce(_common, sorted(dict.fromkeys(layouts), key=lambda layout: layout.pairs))


def keys_clash(layouts: Iterable[Layout]) -> bool:
    """Whether joining these would put one named column under another's name."""
    return len({layout.key_names for layout in layouts if not layout.pairs}) > 1


def conform(records: Records, layout: Layout) -> Records:
    """`layout` is common to that of `records` and others."""
    own = records.layout
    if own is layout:
        return records
    keys = [records.columns[i] for i in own.keys]
    if len(keys) != len(layout.keys):
        keys = [records.key]
    found = dict(zip(layout.keys, keys, strict=True))
    names = layout.value_names if _is_renamed(own, layout) else own.value_names
    named = zip(names, own.values, strict=True)
    found |= {layout.value_index(n): records.columns[i] for n, i in named}
    if SHAPE in layout.value_names and SHAPE not in names:
        found[layout.value_index(SHAPE)] = columns.to_column([json.dumps(names)] * records.rows)
    missing = pa.nulls(records.rows)
    return Records(
        layout, [_convert(found.get(i, missing), kind) for i, kind in enumerate(layout.types)]
    )


def _is_renamed(own: Layout, other: Layout) -> bool:
    """The value of a pair has no name of its own: it takes that of a lone column."""
    return own.pairs and len(own.values) == len(other.values) == 1


@lru_cache(256)
def _common(first: Layout, second: Layout) -> Layout:
    if _is_renamed(second, first):
        others = {first.value_names[0]: second.values[0]}
    else:
        others = dict(zip(second.value_names, second.values, strict=True))

    fields = {}
    keys = first.keys
    if len(keys) == len(second.keys):
        for i, j in zip(keys, second.keys, strict=True):
            fields[i] = _common_field(first, i, second, j)
    else:
        keys = (min(keys),)
        fields[keys[0]] = pa.field("key", _common_type(_key_type(first), _key_type(second)))
    for name, i in zip(first.value_names, first.values, strict=True):
        fields[i] = _common_field(first, i, second, others.get(name))
    positions = sorted(fields)
    joined = [fields[i] for i in positions]
    joined += [
        _common_field(second, j, first, None)
        for name, j in others.items()
        if name not in first.value_names
    ]
    if tuple(others) != first.value_names and SHAPE not in (*others, *first.value_names):
        joined.append(pa.field(SHAPE, pa.string()))
    return layout_of(pa.schema(joined), tuple(map(positions.index, keys)), first.pairs)


def _key_type(layout: Layout) -> pa.DataType:
    return Records(layout, [pa.nulls(0, kind) for kind in layout.types]).key.type


def _common_field(layout: Layout, i: int, other: Layout, j: int | None) -> pa.Field:
    field = layout.schema.field(i)
    if j is not None and field == other.schema.field(j):
        return field
    kind = _common_type(layout.types[i], pa.null() if j is None else other.types[j])
    return pa.field(field.name, kind)


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    both = first, second
    if first == second:
        return first
    if any(map(wrapped.is_wrapped, both)):
        if not all(map(wrapped.is_wrapped, both)) or first[0].name != second[0].name:
            return PICKLED
        return pa.struct([(first[0].name, _common_type(first[0].type, second[0].type))])
    if any(map(columns.is_tuple, both)):
        if not all(map(columns.is_tuple, both)) or first.num_fields != second.num_fields:
            return _mixed_type(first, second)
        items = zip(first, second, strict=True)
        return pa.struct([(a.name, _common_type(a.type, b.type)) for a, b in items])
    if any(map(mixed.is_mixed, both)):
        return _mixed_type(first, second)
    if any(map(_types.is_null, both)):
        return second if _types.is_null(first) else first
    if all(map(_types.is_integer, both)):
        if all(map(_types.is_unsigned_integer, both)):
            return pa.uint64()
        return PICKLED if pa.uint64() in both else pa.int64()
    if all(map(_types.is_floating, both)):
        return pa.float64()
    if all(map(_types.is_decimal, both)) and first.scale == second.scale:
        return first if first.precision >= second.precision else second
    if all(_types.is_string(kind) or _types.is_large_string(kind) for kind in both):
        return pa.large_string()
    binaries = _types.is_binary, _types.is_large_binary, _types.is_fixed_size_binary
    if all(any(test(kind) for test in binaries) for kind in both):
        return pa.large_binary()
    return _mixed_type(first, second)


def _mixed_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    ours, theirs = _mixed_fields(first), _mixed_fields(second)
    if ours is None or theirs is None:
        return PICKLED
    null = pa.null()
    return mixed.type_of(
        {k: _common_type(ours.get(k, null), theirs.get(k, null)) for k in {*ours, *theirs}}
    )


def _mixed_fields(kind: pa.DataType) -> dict[int, pa.DataType] | None:
    """The fields that a mixed column needs for such values, if it can hold them."""
    if mixed.is_mixed(kind):
        return mixed.field_types(kind)
    if columns.is_tuple(kind):
        items = dict(enumerate((item.type for item in kind), mixed.TUPLE + 1))
        return items if len(items) <= mixed.MOST_ITEMS else None
    own = mixed.kind_of(kind)
    if own is None:
        return None
    return {own: {mixed.INT: pa.int64(), mixed.FLOAT: pa.float64()}.get(own, kind)} if own else {}


def _as_mixed(column: pa.Array) -> tuple[arrays.Vector, dict[int, pa.Array]]:
    if mixed.is_mixed(column.type):
        return mixed.split(column)
    if columns.is_tuple(column.type):
        items = dict(enumerate(column.flatten(), mixed.TUPLE + 1))
        return np.full(len(column), max(items), np.uint8), items
    own, valid = mixed.kind_of(column.type) or mixed.NONE, arrays.validity(column)
    kinds = np.full(len(column), own, np.uint8)
    return kinds if valid is None else kinds * valid, {own: column}


def _convert(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    if columns.is_pickled(kind):
        parts: Iterable[Iterable[Any]] = value_pieces(column)
        if wrapped.is_wrapped(column.type):
            parts = (wrapped.picklable(column, part) for part in parts)
        return pa.concat_arrays(list(map(columns.pickled_column, parts)))
    if mixed.is_mixed(kind):
        (kinds, own), missing = _as_mixed(column), pa.nulls(len(column))
        wanted = mixed.field_types(kind).items()
        return mixed.assemble(kinds, {k: _convert(own.get(k, missing), t) for k, t in wanted})
    if not columns.is_plain(kind):
        items = zip(column.flatten(), kind, strict=True)
        converted = [_convert(item, field.type) for item, field in items]
        return pa.StructArray.from_arrays(converted, fields=list(kind))
    return pa.nulls(len(column), kind) if _types.is_null(column.type) else column.cast(kind)
