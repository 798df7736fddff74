"""Fit records to a file's columns, refusing whatever would change a value.

Unlike on an edge, nothing is pickled: dicts become structs, and lists and tuples become lists.
"""

from __future__ import annotations

import collections
import datetime
from collections.abc import Mapping, Sequence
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
        return pa.array(values, wanted if nested or whole else None)
    except _CONVERSION_ERRORS as error:
        raise Misfit(f"Column {name!r} has no Arrow type: {error}") from None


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
        try:
            columns.append(column if column.type == field.type else column.cast(field.type))
        except _CONVERSION_ERRORS as error:
            raise Misfit(f"Column {field.name!r} does not fit {field.type}: {error}") from None
        if column.null_count and not field.nullable:
            raise FatalError(f"Column {field.name!r} has None, which the sink's schema forbids.")
    return pa.RecordBatch.from_arrays(columns, schema=schema)
