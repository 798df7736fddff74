"""Arrow batches read as Python rows and pairs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import pyarrow as pa

from task_runtime.records.columns import to_values

# Python objects take many times the room of their columns, so few rows are converted at a time.
ROWS_AT_ONCE = 8192


def value_pieces(column: pa.Array) -> Iterator[list[Any]]:
    """The values of a column, a few at a time. There is at least one piece."""
    for start in range(0, max(1, len(column)), ROWS_AT_ONCE):
        yield to_values(column.slice(start, ROWS_AT_ONCE))


def batch_rows(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """Each row as a dict."""
    for start in range(0, batch.num_rows, ROWS_AT_ONCE):
        part = batch.slice(start, ROWS_AT_ONCE)
        yield from _dicts(part.schema.names, part.columns)


def batch_pairs(batch: pa.RecordBatch) -> Iterator[tuple[Any, Any]]:
    """Each row as (key, value), where the key is the first column."""
    for start in range(0, batch.num_rows, ROWS_AT_ONCE):
        key, *others = batch.slice(start, ROWS_AT_ONCE).columns
        values = pair_values(batch.schema.names[1:], others, len(key))
        yield from zip(to_values(key), values, strict=True)


def pair_values(names: Sequence[str], columns: Sequence[pa.Array], rows: int) -> list[Any]:
    """From the columns beside the key: None for no column, the bare value for one, else a dict."""
    if not columns:
        return [None] * rows
    return to_values(columns[0]) if len(columns) == 1 else list(_dicts(names, columns))


def _dicts(names: Sequence[str], columns: Sequence[pa.Array]) -> Iterable[dict[str, Any]]:
    rows = zip(*map(to_values, columns), strict=True)
    return map(dict, map(zip, repeat(names), rows))
