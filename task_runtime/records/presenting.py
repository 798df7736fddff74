"""An edge's records as its reader sees them: pairs, or Arrow batches."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from task_runtime.records import columns, spelled, wrapped
from task_runtime.records.layout import SHAPE, Layout, Records
from task_runtime.records.reading import ROWS_AT_ONCE, pair_values

_ROW_OBJECTS_BYTES = 128
_PYTHON_BYTES = ROWS_AT_ONCE * 2 * _ROW_OBJECTS_BYTES


def small_pieces(records: Records) -> Iterator[Records]:
    """Pieces that are small enough to turn into Python objects."""
    return records.pieces(_PYTHON_BYTES, _ROW_OBJECTS_BYTES * len(records.columns))


def values_of(records: Records) -> list[Any]:
    """The value of each record, read as a pair."""
    layout = records.layout
    values = pair_values(
        layout.value_names, [records.columns[i] for i in layout.values], records.rows
    )
    return list(map(_own_value, values)) if SHAPE in layout.value_names else values


def _own_value(row: dict[str, Any]) -> Any:
    names = json.loads(row[SHAPE])
    if len(names) <= 1:
        return row[names[0]] if names else None
    return {name: row[name] for name in names}


def as_batch(records: Records, subject: str) -> pa.RecordBatch:
    """Raises TypeError, which names `subject`, if a column has no Arrow form."""
    layout = records.layout
    if (
        not layout.recoded
        and SHAPE not in layout.names
        and all(map(columns.is_plain, layout.types))
    ):
        return pa.RecordBatch.from_arrays(records.columns, schema=layout.schema)
    shown = [
        (field.name, _as_written(column, field, layout, subject))
        for field, column in zip(layout.schema, records.columns, strict=True)
        if field.name != SHAPE
    ]
    return pa.RecordBatch.from_arrays([column for _, column in shown], [name for name, _ in shown])


def _as_written(column: pa.Array, field: pa.Field, layout: Layout, subject: str) -> pa.Array:
    if columns.is_plain(column.type):
        if pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        # The producers' dictionaries together may be too large for the type of their indices.
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(field.type)
        return column
    is_wrapped = wrapped.is_wrapped(column.type) and not spelled.class_of(column.type)
    if is_wrapped and columns.is_plain(column.type[0].type) and not wrapped.holds_enums(column):
        return column.field(0)
    # The lists and dicts in a dict row's cells are pickled only to keep them as they were.
    values = columns.to_values(column)
    nested = None if layout.pairs else columns.inferred_column(values)
    if nested is None:
        found = ", ".join(sorted({type(value).__name__ for value in values}))
        raise TypeError(
            f"{subject} cannot be read as Arrow batches: no one Arrow type holds the values "
            f"of column {field.name!r} exactly (here: {found}). Read them as pairs, or "
            "have every producer write that column with one plain type."
        )
    return nested
