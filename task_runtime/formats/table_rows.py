"""Gather dict rows for a table: column by column, matched by name, with None for what is absent."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from task_runtime.records import writing
from task_runtime.records.columns import to_column
from task_runtime.records.writing import FIXED_SIZE, SHORT

RowWriter = Callable[[Mapping[str, Any]], None]
Kinds = tuple[type | None, ...]  # By column: the one type that all its cells have had, if any.

_ROWS_WORTH_UNROLLING = 256
_WAITING_CELLS = 32 * 1024  # Long ones are also weighed, by `_snapshot`.


class RowGatherer(writing.BatchingOutput):
    """A subclass flushes waiting rows before it writes a pair."""

    def __init__(self) -> None:
        super().__init__()
        self._write_usual_row: RowWriter = self._write_any_row
        self._start_columns(())

    def write_row(self, row: Mapping[str, Any]) -> None:
        self._write_usual_row(row)

    def flush(self) -> None:
        if self._first_column:
            arrays = list(map(to_column, self._columns.values(), self._kinds))
            for cells in self._columns.values():
                cells.clear()
            self.accept(pa.RecordBatch.from_arrays(arrays, list(self._columns)), False)
        super().flush()

    def _start_columns(self, names: Iterable[str]) -> None:
        self._columns: dict[str, list[Any]] = {name: [] for name in names}
        self._first_column = next(iter(self._columns.values()), [])  # Empty unless rows wait.
        self._most_rows = 1 + _WAITING_CELLS // max(4, len(self._columns))
        self._kinds: Kinds = ()
        self._last_kinds: Kinds = ()

    def _write_any_row(self, row: Mapping[str, Any]) -> None:
        writing.check_row(row)
        if not self._columns or not row.keys() <= self._columns.keys():
            writing.check_names(tuple(row))
            self.flush()
            self._start_columns([*self._columns, *row])
        elif self._keys:
            self.flush()
        # All first, so that a cell which is refused leaves no part of its row behind.
        cells = [
            cell if type(cell) in FIXED_SIZE else self._snapshot(cell)
            for cell in map(row.get, self._columns)
        ]
        if (kinds := tuple(map(type, cells))) != self._last_kinds:
            self._meet(kinds)
        any(map(list.append, self._columns.values(), cells))
        if self._room <= 0 or len(self._first_column) >= self._most_rows:
            self.flush()
        self._rows_until_unrolling -= 1
        if not self._rows_until_unrolling:
            self._unroll()

    def _meet(self, kinds: Kinds) -> None:
        self._last_kinds = kinds
        pairs = zip(self._kinds or kinds, kinds, strict=True)
        if (common := tuple([old if old is new else None for old, new in pairs])) != self._kinds:
            self._kinds, self._rows_until_unrolling = common, _ROWS_WORTH_UNROLLING

    def _unroll(self) -> None:
        bind = _unrolled_writer(self._kinds)
        writer = bind(self._write_any_row, self._most_rows, *self._columns, *self._columns.values())
        # Hiding the method spares each row a call.
        self.write_row = self._write_usual_row = writer  # type: ignore[method-assign,assignment]


@functools.lru_cache(maxsize=64)
def _unrolled_writer(kinds: Kinds) -> Callable[..., RowWriter]:
    """Makes writers of rows that have every column and need no snapshot; `otherwise` gets the rest.

    A loop over the cells would cost more than all of Parquet's encoding, so it is written out, as
    `dataclasses` writes methods. No name or value goes into the source. A writer takes no row while
    its columns are empty, so it is harmless once they are replaced, or while pairs wait.
    """

    def each(template: str, between: str) -> str:
        return between.join(template.format(i) for i in range(len(kinds)))

    checks = " and ".join(_check(kind).format(i) for i, kind in enumerate(kinds))
    source = f"""
def bind(otherwise, most_rows, {each("name{}", ", ")}, {each("column{}", ", ")}):
    def write_row(row):
        if type(row) is dict and len(row) == {len(kinds)} and 0 < len(column0) < most_rows:
            try:
                {each("cell{0} = row[name{0}]", "; ")}
            except KeyError:
                return otherwise(row)
            if {checks}:
                {each("column{0}.append(cell{0})", "; ")}
                return
        otherwise(row)
    return write_row
"""
    scope: dict[str, Any] = {f"kind{i}": kind for i, kind in enumerate(kinds)}
    scope |= {"SHORT": SHORT, "FIXED_SIZE": FIXED_SIZE}
    exec(source, scope)
    bind: Callable[..., RowWriter] = scope["bind"]
    return bind


def _check(kind: type | None) -> str:
    """The test that a cell is small, cannot change, and leaves its column's kind true."""
    if kind is None:
        return "(len(cell{0}) <= SHORT if type(cell{0}) is str else type(cell{0}) in FIXED_SIZE)"
    if kind is str or kind is bytes:
        return "type(cell{0}) is kind{0} and len(cell{0}) <= SHORT"
    return "type(cell{0}) is kind{0}" if kind in FIXED_SIZE else "False"
