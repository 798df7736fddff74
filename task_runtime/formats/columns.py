"""Fit records to a file's columns, refusing whatever would change a value.

Unlike on an edge, nothing is pickled: dicts become structs, and lists and tuples become lists.
"""

from __future__ import annotations

import collections
import datetime
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from minicluster.api.errors import FatalError

_CONVERSION_ERRORS = (
    pa.ArrowInvalid,
    pa.ArrowTypeError,
    pa.ArrowNotImplementedError,
    OverflowError,
)
# Arrow would quietly turn one of each pair into the other.
_CONFUSED = (
    (str, bytes),
    (datetime.date, datetime.datetime),
    (bool, float),
    (int, datetime.date),
    (int, datetime.datetime),
)
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class Misfit(FatalError):
    """A column cannot hold some value as it is."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}. Write one type per column, or give the sink a schema= that fits."
        )
        self.problem = problem


def pair_as_row(key: Any, value: Any, names: Sequence[str]) -> dict[str, Any]:
    """Undo the reading of a row as a pair: the key fills the first columns, the value the rest."""
    keys = key if isinstance(key, tuple) and (len(names) > 2 or value is None) else (key,)
    if len(keys) > len(names):
        keys = (key,)
    row, rest = dict(zip(names, keys, strict=False)), names[len(keys) :]
    if value is None:
        return row
    if len(rest) == 1:
        return row | {rest[0]: value}
    if rest and isinstance(value, Mapping) and row.keys().isdisjoint(value):
        return row | dict(value)
    if isinstance(value, tuple | list) and len(value) == len(rest) > 0:
        return row | dict(zip(rest, value, strict=True))
    raise FatalError(
        f"The pair ({key!r:.80}, {value!r:.80}) does not fit the sink's columns {names}. "
        "Use write_row to name each value."
    )


def to_array(name: str, values: Sequence[Any], wanted: pa.DataType | None = None) -> pa.Array:
    """With a plain `wanted` type the result may have another: `conform` casts it, and checks."""
    nested = wanted is not None and pa.types.is_nested(wanted)
    kinds = set() if nested else _checked_kinds(name, values)
    # Given an integer type, some versions of Arrow cut the fraction off a float.
    whole = wanted is not None and pa.types.is_integer(wanted) and kinds <= {int, type(None)}
    try:
        array = pa.array(values, wanted if nested or whole else None)
    except _CONVERSION_ERRORS as error:
        raise Misfit(f"Column {name!r} has no Arrow type: {error}") from None
    if nested:
        _check_kept(name, values, wanted)
    return array


def _check_kept(name: str, given: Iterable[Any], kind: pa.DataType) -> None:
    """Within a nested type, Arrow quietly drops members and fractions, and splits text."""
    if pa.types.is_integer(kind) or pa.types.is_temporal(kind):
        values = list(given)
        if not set(map(type, values)) <= {int, type(None)}:
            _cast(name, to_array(name, values), kind)
    elif pa.types.is_map(kind):
        maps = (v.items() if isinstance(v, dict) else v for v in given if v is not None)
        pairs = [pair for each in maps for pair in each]
        _check_kept(name, pairs, pa.struct([kind.key_field, kind.item_field]))
    elif pa.types.is_struct(kind):
        names = [field.name for field in kind]
        rows = [
            dict(zip(names, v, strict=False) if isinstance(v, tuple) else v)
            for v in given
            if v is not None
        ]
        _check_members(name, {key: None for row in rows for key in row}, names)
        for field in kind:
            _check_kept(f"{name}.{field.name}", (row.get(field.name) for row in rows), field.type)
    elif isinstance(kind, _LISTS):
        lists = [v for v in given if v is not None]
        if any(isinstance(v, str) for v in lists):
            raise Misfit(f"Column {name!r} has text where {kind} needs a list")
        _check_kept(name, itertools.chain.from_iterable(lists), kind.value_type)


def _check_members(name: str, given: Iterable[str], known: Sequence[str]) -> None:
    if extra := [member for member in given if member not in known]:
        raise Misfit(f"Column {name!r} has a member {extra[0]!r}, but its type only {known}")


def _checked_kinds(name: str, values: Sequence[Any]) -> set[type]:
    kinds = set(map(type, values))
    for one, other in _CONFUSED:
        if one in kinds and other in kinds:
            raise Misfit(f"Column {name!r} mixes {one.__name__} and {other.__name__}")
    if datetime.datetime in kinds:
        naive = {v.tzinfo is None for v in values if isinstance(v, datetime.datetime)}
        if len(naive) > 1:
            raise Misfit(f"Column {name!r} mixes times with and without a zone")
    if kinds & {list, tuple, set}:
        _checked_kinds(name, [x for v in values if isinstance(v, list | tuple | set) for x in v])
    if dict in kinds:
        members = collections.defaultdict(list)
        for key, member in (item for v in values if isinstance(v, dict) for item in v.items()):
            members[key].append(member)
        for key, run in members.items():
            _checked_kinds(f"{name}.{key}", run)
    return kinds


def widen(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The narrowest schema that holds them all, with columns in the order first seen."""
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        if len(set(schema.names)) < len(schema):
            raise FatalError(f"The columns {schema.names} repeat a name. Rename one.")
        for field in schema:
            types[field.name] = _common(field.name, types.get(field.name, field.type), field.type)
    return pa.schema(types)


def _common(name: str, one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    both = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (one, other)]
    try:
        schemas = [pa.schema({name: kind}) for kind in both]
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except _CONVERSION_ERRORS:
        common = None
    # Arrow would also turn text into bytes, and decimals into floats.
    kept = (is_text, pa.types.is_decimal)
    if common is None or any(any(map(is_kind, both)) and not is_kind(common) for is_kind in kept):
        raise Misfit(f"Column {name!r} was written both as {one} and as {other}")
    return common


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch with exactly this schema. Columns are matched by name; absent ones are null."""
    names = batch.schema.names
    if names != schema.names and (extra := [name for name in names if name not in schema.names]):
        raise FatalError(f"The sink's schema has no column {extra[0]!r}, only {schema.names}.")
    columns = []
    for field in schema:
        column = batch[field.name] if field.name in names else pa.nulls(batch.num_rows, field.type)
        columns.append(_cast(field.name, column, field.type))
        if column.null_count and not field.nullable:
            raise FatalError(f"Column {field.name!r} has None, which the sink's schema forbids.")
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _cast(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    may_change = _check_cast(name, column.type, kind)
    try:
        cast = column.cast(kind)
        if may_change and not cast.cast(column.type).equals(column):
            raise pa.ArrowInvalid(f"some {column.type} values would change")
        return cast
    except _CONVERSION_ERRORS as error:
        raise Misfit(f"Column {name!r} does not fit {kind}: {error}") from None


def _check_cast(name: str, given: pa.DataType, kind: pa.DataType) -> bool:
    """Even a safe cast drops the members of a struct that `kind` lacks.

    True if it may also change values: make 5 true, or cut a timestamp down to its date or time.
    """
    if pa.types.is_struct(given) and pa.types.is_struct(kind):
        _check_members(name, [field.name for field in given], [field.name for field in kind])
        changes = [_check_cast(f"{name}.{f.name}", f.type, kind.field(f.name).type) for f in given]
        return any(changes)
    if pa.types.is_map(given) and pa.types.is_map(kind):
        return _check_cast(name, given.item_type, kind.item_type)
    if isinstance(given, _LISTS) and isinstance(kind, _LISTS):
        return _check_cast(name, given.value_type, kind.value_type)
    if pa.types.is_boolean(kind):
        return bool(pa.types.is_integer(given) or pa.types.is_floating(given))
    return bool(pa.types.is_timestamp(given) and (pa.types.is_date(kind) or pa.types.is_time(kind)))
