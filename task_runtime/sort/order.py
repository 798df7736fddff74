"""The order of an edge's records: by key, then by its `sort_by` columns, each up or down.

Whole columns are sorted by the kernel. Single rows are compared by their canonical form, which
is how runs of different types are merged and cut at range bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from minicluster.api.edges import Shuffle
from minicluster.api.keys import (
    TUPLE_END,
    TUPLE_START,
    encode_instant,
    encode_key,
    invert,
    plain_key,
)
from task_runtime.records import arrays, columns
from task_runtime.records.arrays import Vector
from task_runtime.records.joining import join
from task_runtime.records.layout import Records, are_huge
from task_runtime.sort.digits import NANOSECONDS, encoded
from task_runtime.sort.kernel import Sorter

Forms = Callable[[int], bytes]


class Order:
    def __init__(self, shuffle: Shuffle) -> None:
        down = shuffle.descending
        names = shuffle.key + shuffle.sort_by
        named = (names if down else ()) if isinstance(down, bool) else down
        self._sort_by = [(name, name in named) for name in shuffle.sort_by]
        items = [name in named for name in shuffle.key]
        if not items:
            items = [down is True or any(name not in shuffle.sort_by for name in named)]
        # The whole key goes down, or else those of a tuple's items that are listed here.
        self._key_descends = all(items)
        self._items_down = set() if all(items) else {i for i, flag in enumerate(items) if flag}
        self.starts_descending = items[0]

    def sort(self, records: Records, partitions: Vector | None = None) -> Vector | None:
        """The rows in order, by partition first if given. None if they are in order already."""
        by = [*self._key_columns(records), *self._value_columns(records)]
        return _sort(records.rows, partitions, by)

    def sort_groups(self, records: Records, groups: Vector) -> Vector | None:
        """As `sort`, but with equal keys, which `groups` numbers, in the order of those numbers."""
        return _sort(records.rows, groups, self._value_columns(records))

    def sorted(self, records: Records) -> Records:
        rows = self.sort(records)
        return records if rows is None else records.take(rows)

    def sorted_together(self, parts: list[Records]) -> list[Records]:
        """The rows of all these, in order. The list is emptied, to free them early."""
        if are_huge(parts):
            rows = [row for part in parts for row in part.each_row()]
            parts.clear()
            return sorted(rows, key=lambda row: self.row_forms(row)(0))
        joined = join(parts)
        parts.clear()
        return [self.sorted(joined)]

    def form_of(self, key: Any) -> bytes:
        """Bytes that sort as this key does on this edge."""
        if not self._items_down:
            return invert(encode_key(key)) if self._key_descends else encode_key(key)
        key = plain_key(key)
        if type(key) is not tuple:
            return encode_key(key)
        return self._tuple_form([encode_key(item) for item in key])

    def key_forms(self, records: Records) -> Forms:
        """`form_of` the key, by row."""
        key = records.key
        if not self._items_down:
            return _directed(canonical_forms(key), self._key_descends)
        if columns.is_tuple(key.type):
            items = [canonical_forms(item) for item in key.flatten()]
            return lambda row: self._tuple_form([item(row) for item in items])
        if not columns.is_plain(key.type):
            return lambda row: self.form_of(columns.to_values(key.slice(row, 1))[0])
        return canonical_forms(key)

    def row_forms(self, records: Records) -> Forms:
        """Bytes that sort as the rows do, by row."""
        parts = [self.key_forms(records)]
        parts += [
            _directed(canonical_forms(column), down)
            for column, down in self._value_columns(records)
        ]
        return parts[0] if len(parts) == 1 else lambda row: b"".join([f(row) for f in parts])

    def _tuple_form(self, items: list[bytes]) -> bytes:
        directed = [invert(item) if i in self._items_down else item for i, item in enumerate(items)]
        return TUPLE_START + b"".join(directed) + TUPLE_END

    def _key_columns(self, records: Records) -> Iterator[tuple[pa.Array, bool]]:
        key = records.key
        if self._items_down and columns.is_tuple(key.type):
            yield from ((item, i in self._items_down) for i, item in enumerate(key.flatten()))
        elif self._items_down and not columns.is_plain(key.type):
            yield encoded(key, self.form_of), False
        else:
            yield key, self._key_descends

    def _value_columns(self, records: Records) -> list[tuple[pa.Array, bool]]:
        layout = records.layout
        return [(records.columns[layout.value_index(name)], down) for name, down in self._sort_by]


def _sort(rows: int, numbers: Vector | None, by: list[tuple[pa.Array, bool]]) -> Vector | None:
    sorter = Sorter(rows)
    if numbers is not None:
        sorter.by_digits(numbers)
    for column, descending in by:
        sorter.by(column, descending)
    return sorter.order


def group_numbers(key: pa.Array) -> tuple[Vector, Vector]:
    """Each row's group of equal keys, and each group's first row. Groups count up in order."""
    kind = key.type
    if kind.id in arrays.OFFSET_DTYPES or pa.types.is_integer(kind):
        encoded = key.dictionary_encode(null_encoding="encode")
        groups = arrays.fixed_values(encoded.indices).astype(np.intp)
        highest = np.maximum.accumulate(groups)
        return groups, np.append(0, np.flatnonzero(highest[1:] != highest[:-1]) + 1)
    sorter = Sorter(len(key))
    sorter.by(key)
    order = np.arange(len(key)) if sorter.order is None else sorter.order
    firsts = order[~sorter.tied]
    appearance = np.argsort(firsts)
    numbers = np.empty_like(appearance)
    numbers[appearance] = np.arange(len(firsts))
    groups = np.empty_like(order)
    groups[order] = numbers[np.add.accumulate(~sorter.tied, dtype=np.intp) - 1]
    return groups, firsts[appearance]


def _directed(forms: Forms, descending: bool) -> Forms:
    return (lambda row: invert(forms(row))) if descending else forms


def canonical_forms(column: pa.Array) -> Forms:
    """The canonical form of a column's values, by row."""
    kind = column.type
    if columns.is_tuple(kind):
        items = [canonical_forms(item) for item in column.flatten()]
        return lambda row: TUPLE_START + b"".join([item(row) for item in items]) + TUPLE_END
    if not columns.is_plain(kind):
        return lambda row: encode_key(columns.to_values(column.slice(row, 1))[0])
    if not pa.types.is_timestamp(kind):
        return lambda row: encode_key(column[row].as_py())

    def instant(row: int) -> bytes:
        ticks = column[row].value
        if ticks is None:
            return encode_key(None)
        return encode_instant(ticks * NANOSECONDS[kind.unit], kind.tz is not None)

    return instant
