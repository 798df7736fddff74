"""The base of outputs that work on batches: it gathers pairs and dict rows into them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from minicluster.api.ports import Output
from task_runtime.records.columns import SCALARS, to_column
from task_runtime.records.pickling import Pickled, RecordPickler
from task_runtime.records.wrapped import is_named_tuple, is_scalar

PAIR_COLUMNS = ("key", "value")

Names = tuple[str, ...]

# Waiting rows are weighed in units of 256 bytes. A small row counts as one.
_UNIT_BITS = 8
SHORT = 1 << _UNIT_BITS
_WAITING_UNITS = 8192
_FEW_ITEMS = 16  # A value of no more scalars than this is quicker as columns than as a pickle.
FIXED_SIZE = (SCALARS - {str, bytes}) | {dt.datetime, dt.time}


class BatchingOutput(Output):
    """Gives all that is written to `accept`, in order, as it was at the moment of writing.

    A subclass calls `super().__init__()`, and `flush()` when it closes.
    """

    _IS_EDGE = False  # If so, `accept` also takes mixed and wrapped columns.

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._values: list[Any] = []
        # The cells of all waiting dict rows, and where each stretch with the same names starts.
        self._cells: list[Any] = []
        self._stretches: list[tuple[Names, int]] = []
        self._names: Names | None = None  # Those of the last stretch.
        self._row_units = 1
        self._flushes = 0
        self._room = _WAITING_UNITS
        self._pickler: RecordPickler | None = None

    def accept(self, batch: pa.RecordBatch, pairs: bool) -> None:
        """Take the next batch. With `pairs`, it was written as such and has PAIR_COLUMNS.

        Columns made from rows may be of our own types, and their types may differ from batch to
        batch: see `columns`. A user's batch may be empty, or huge. It may also share memory with
        a NumPy array that changes later, so what is kept past this call must be copied.
        """
        raise NotImplementedError

    def write(self, key: Any, value: Any = None) -> None:
        # This runs once per record: the common types are settled without a call.
        if type(key) is str:
            if len(key) > SHORT:
                self._room -= len(key) >> _UNIT_BITS
        elif type(key) not in FIXED_SIZE:
            key = self._snapshot_key(key)
        if type(value) not in FIXED_SIZE and not (
            type(value) is tuple and len(value) <= _FEW_ITEMS and self._weigh_tuple(value)
        ):
            value = self._snapshot(value, self._IS_EDGE)
        self._keys.append(key)
        self._values.append(value)
        self._room -= 1
        if self._room <= 0:
            self.flush()

    def _take_small_pairs(self, pairs: Iterator[Any]) -> Iterable[Any]:
        """Write pairs while they are small scalars, without a call for each. Returns the rest."""
        keys, values = self._keys, self._values
        key_type = value_type = None
        key_is_text = value_is_text = False
        changed_at = len(keys)  # The last place where the types changed.
        while True:
            flushes = self._flushes
            for pair in islice(pairs, max(1, _WAITING_UNITS - len(keys))):
                match pair:
                    case key, value if (
                        type(key) is key_type
                        and type(value) is value_type
                        and not (key_is_text and len(key) > SHORT)
                        and not (value_is_text and len(value) > SHORT)
                    ):
                        pass
                    case key, value if self._is_small(key) and self._is_small(value):
                        key_type, value_type, changed_at = type(key), type(value), len(keys)
                        key_is_text, value_is_text = isinstance(key, str), isinstance(value, str)
                    case _:
                        return chain([pair], pairs)
                keys.append(key)
                values.append(value)
            if len(keys) < _WAITING_UNITS:
                return pairs
            # Whatever yields the pairs may also have written here itself.
            is_all_ours = len(keys) == _WAITING_UNITS and flushes == self._flushes
            self._flush(*((key_type, value_type) if is_all_ours and not changed_at else ()))
            changed_at = 0

    def _is_small(self, value: Any) -> bool:
        """And it can wait as it is."""
        kind: type = type(value)
        if kind in FIXED_SIZE:
            return True
        is_fixed = kind is str or (self._IS_EDGE and is_scalar(kind))
        return is_fixed and not (isinstance(value, str) and len(value) > SHORT)

    def write_row(self, row: Mapping[str, Any]) -> None:
        if type(row) is not dict or tuple(row) != self._names or self._keys:
            self._enter_stretch(row)
        cells = row.values()
        for cell in cells:
            if len(cell) > SHORT if type(cell) is str else type(cell) not in FIXED_SIZE:
                self._cells += list(map(self._snapshot, cells))
                break
        else:
            self._cells += cells
        self._room -= self._row_units
        if self._room <= 0:
            self.flush()

    def _enter_stretch(self, row: Mapping[str, Any]) -> None:
        check_row(row)
        names = tuple(row)
        if self._keys:
            self.flush()
        if names != self._names:
            check_names(names)
            self._stretches.append((names, len(self._cells)))
            self._names, self._row_units = names, 1 + (len(names) >> 2)

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        if isinstance(batch, pa.RecordBatch):
            batches = [batch]
        elif isinstance(batch, pa.Table):
            # An empty table still has a schema to tell.
            batches = batch.to_batches() or [empty_batch(batch.schema)]
        else:
            raise TypeError(
                f"write_batch takes a pyarrow RecordBatch or Table, not {type(batch).__name__}."
            )
        self.flush()
        for part in batches:
            self.accept(part, False)

    def flush(self) -> None:
        """Pass on the waiting rows."""
        self._flush()

    def _flush(self, key_type: type | None = None, value_type: type | None = None) -> None:
        """Dict rows are older: `write_row` flushes waiting pairs."""
        self._room = _WAITING_UNITS
        self._flushes += 1
        if self._stretches:
            cells, stretches = self._cells, self._stretches
            self._cells, self._stretches, self._names = [], [], None
            ends = [*(start for _, start in stretches[1:]), len(cells)]
            spans = zip(stretches, ends, strict=True)
            self._accept_rows([(names, cells[a:b]) for (names, a), b in spans if a < b])
        if self._keys:
            edge = self._pickled if self._IS_EDGE else None
            columns = [
                to_column(self._keys, key_type, edge=edge),
                to_column(self._values, value_type, edge=edge),
            ]
            self._keys.clear()
            self._values.clear()
            self.accept(pa.RecordBatch.from_arrays(columns, PAIR_COLUMNS), True)

    def _accept_rows(self, stretches: list[tuple[Names, list[Any]]]) -> None:
        for names, cells in stretches:
            self.accept(rows_batch(names, cells), False)

    def _new_pickler(self) -> RecordPickler:
        return RecordPickler()

    def _pickled(self, value: Any) -> Pickled:
        if self._pickler is None:
            self._pickler = self._new_pickler()
        return self._pickler.snapshot(value)

    def _snapshot(self, value: Any, may_wrap: bool = False) -> Any:
        """`value`, or its pickle if it could change."""
        kind = type(value)
        if kind in FIXED_SIZE:
            return value
        if kind is not str and kind is not bytes:
            if may_wrap and (
                self._is_small(value)
                or (isinstance(value, tuple) and is_named_tuple(kind) and self._weigh_tuple(value))
            ):
                return value
            value = self._pickled(value)
        self._room -= len(value) >> _UNIT_BITS
        return value

    def _snapshot_key(self, key: Any) -> Any:
        """Tuples of scalars stay as they are, to become typed columns."""
        if type(key) is tuple and self._weigh_tuple(key):
            return key
        snapshot = self._snapshot(key, self._IS_EDGE)
        if type(snapshot) is Pickled:
            self._check_key(key)
        return snapshot

    def _check_key(self, key: Any) -> None:
        """Called for a key that is not made of scalars. May raise to refuse it."""

    def _weigh_tuple(self, items: tuple[Any, ...]) -> bool:
        """Count its size. False if something in it could change."""
        self._room -= len(items) >> 2
        for item in items:
            kind = type(item)
            if kind is str or kind is bytes:
                if len(item) > SHORT:
                    self._room -= len(item) >> _UNIT_BITS
            elif kind not in FIXED_SIZE and not (
                self._weigh_tuple(item) if kind is tuple else self._is_small(item)
            ):
                return False
        return True


def check_row(row: object) -> None:
    if type(row) is not dict and not isinstance(row, Mapping):
        raise TypeError(f"write_row takes a dict, not {type(row).__name__}.")


def check_names(names: Names) -> None:
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"A row needs columns, each named by a str, not {list(names)}.")


def rows_batch(names: Names, cells: list[Any]) -> pa.RecordBatch:
    """`cells` holds one row after another."""
    width = len(names)
    return pa.RecordBatch.from_arrays([to_column(cells[i::width]) for i in range(width)], names)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
