"""Combiners: fold the records of each key into one, keeping keys in order of first appearance.

A combiner may run any number of times, so records that it cannot fold exactly are left as they
are: those whose columns differ from row to row, and integers whose sum would not fit.
"""

from __future__ import annotations

import decimal
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from minicluster.api.edges import Shuffle
from task_runtime.records import arrays, columns
from task_runtime.records.arrays import Vector
from task_runtime.records.layout import SHAPE, Records, layout_of
from task_runtime.sort.groups import Groups
from task_runtime.sort.order import Order, group_numbers

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
# NaN is the highest number, as among keys.
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "min": np.fmin, "max": np.maximum}
_FOLDS: dict[str, Callable[[Iterator[Any]], Any]] = {
    "sum": partial(reduce, operator.add),
    "min": partial(min, key=lambda value: (value != value, value)),
    "max": partial(max, key=lambda value: (value != value, value)),
}


class _SumTooLarge(Exception):
    pass


class Combiner:
    """`snapshot` pickles a result that could change later. `tick` is called now and then."""

    def __init__(
        self, shuffle: Shuffle, snapshot: Callable[[Any], Any], tick: Callable[[], None]
    ) -> None:
        self._shuffle = shuffle
        self._snapshot = snapshot
        self._tick = tick

    def prepare(self, records: Records) -> Records:
        """Booleans to be summed become integers first, so that they join with earlier sums."""
        layout = records.layout
        flags = [i for i in layout.values if pa.types.is_boolean(layout.types[i])]
        if not flags or self._shuffle.combiner != "sum":
            return records
        cast = [c.cast(pa.int64()) if i in flags else c for i, c in enumerate(records.columns)]
        return Records(layout.retyped([column.type for column in cast]), cast)

    def __call__(self, records: Records) -> Records:
        if SHAPE in records.layout.value_names:
            return records
        combiner = self._shuffle.combiner
        if callable(combiner):
            return self._call_for_each_key(combiner, records)
        try:
            return self._fold_each_column(str(combiner), records)
        except _SumTooLarge:
            return records

    def _fold_each_column(self, name: str, records: Records) -> Records:
        layout = records.layout
        groups, firsts = group_numbers(records.key)
        folded = _with_keys_of(firsts, records)
        for i in layout.values:
            try:
                folded[i] = self._fold(name, folded[i], groups, firsts)
            except TypeError as error:
                raise TypeError(
                    f'The "{name}" combiner cannot fold column {layout.names[i]!r}: {error}. '
                    "Leave the column out, or use a combiner f(key, values)."
                ) from None
        types = [column.type for column in folded]
        return Records(layout if types == layout.types else layout.retyped(types), folded)

    def _fold(self, name: str, column: pa.Array, groups: Vector, firsts: Vector) -> pa.Array:
        """Nulls are skipped, as in SQL."""
        kind = column.type
        if column.null_count == len(column):
            return column.slice(0, len(firsts))
        if name == "sum" and kind.id in arrays.OFFSET_DTYPES:
            raise TypeError(f"it holds {kind}, not numbers")
        if kind.id in arrays.NUMBER_DTYPES:
            return _fold_numbers(name, column, groups, len(firsts))
        return self._fold_objects(name, column, groups)

    def _fold_objects(self, name: str, column: pa.Array, groups: Vector) -> pa.Array:
        numbered = [arrays.from_numbers(groups), column]
        schema = pa.schema([("group", numbered[0].type), ("value", column.type)])
        records = Order(Shuffle()).sorted(Records(layout_of(schema, (0,), True), numbered))
        fold, results = _FOLDS[name], []
        with decimal.localcontext(_EXACT):
            for _, values in Groups(iter([records]), self._tick):
                present = (value for value in values if value is not None)
                first = next(present, None)
                results.append(None if first is None else fold(chain([first], present)))
        if not columns.is_plain(column.type):
            return columns.to_column(list(map(self._snapshot, results)))
        try:
            return pa.array(results, column.type)
        except (pa.ArrowInvalid, OverflowError):
            raise _SumTooLarge from None

    def _call_for_each_key(self, combiner: Callable[..., Any], records: Records) -> Records:
        layout = records.layout
        numbers, firsts = group_numbers(records.key)
        combined = _with_keys_of(firsts, records)
        # Numbers stand in for the keys, which would cost far more to sort, move and compare.
        column = arrays.from_numbers(numbers)
        own = [column if i in layout.keys else c for i, c in enumerate(records.columns)]
        numbered = Records(layout.retyped([column.type for column in own]), own)
        if (order := Order(self._shuffle).sort_groups(records, numbers)) is not None:
            numbered = numbered.take(order)
        keys = columns.to_values(Records(layout, combined).key)
        values = map(operator.itemgetter(1), Groups(iter([numbered]), self._tick))
        groups = zip(keys, values, strict=True)
        names, snapshot = layout.value_names, self._snapshot
        if len(names) > 1:
            rows = [self._cells(combiner(key, values), names) for key, values in groups]
            results = [columns.to_column(cells) for cells in zip(*rows, strict=True)]
        else:
            results = [columns.to_column([snapshot(combiner(*group)) for group in groups])]
        if not names and results[0].null_count < len(firsts):
            schema = layout.schema.append(pa.field("value", results[0].type))
            return Records(layout_of(schema, layout.keys, False), combined + results)
        for i, result in zip(layout.values, results, strict=False):
            combined[i] = result
        return Records(layout.retyped([column.type for column in combined]), combined)

    def _cells(self, result: Any, names: tuple[str, ...]) -> list[Any]:
        if not isinstance(result, dict) or result.keys() != set(names):
            raise TypeError(
                f"The combiner was given dicts of {list(names)}, and must return one like them, "
                f"since it may be given its own results again. It returned {result!r:.200}."
            )
        return [self._snapshot(result[name]) for name in names]


def _with_keys_of(rows: Vector, records: Records) -> list[pa.Array]:
    """The columns, with the keys cut down to `rows`. The values have yet to be replaced."""
    found = list(records.columns)
    for i in records.layout.keys:
        (found[i],) = arrays.take([found[i]], rows)
    return found


def _fold_numbers(name: str, column: pa.Array, groups: Vector, count: int) -> pa.Array:
    values = arrays.fixed_values(column)
    valid = arrays.validity(column)
    if valid is not None:
        values, groups = values[valid], groups[valid]
    if name == "sum":
        values = values.astype(
            np.float64 if values.dtype.kind == "f" else _wide(values), copy=False
        )
        _check_sums_fit(values, groups)
        # Adding to minus zero changes no float, not even minus zero.
        results = np.full(count, -0.0).astype(values.dtype)
    else:
        results = np.zeros(count, values.dtype)
        results[groups] = values
    with np.errstate(all="ignore"):
        _UFUNCS[name].at(results, groups, values)
    present = None if valid is None else np.bincount(groups, minlength=count) > 0
    return arrays.from_numbers(results, present)


def _wide(integers: Vector) -> Any:
    return np.uint64 if integers.dtype == np.uint64 else np.int64


def _check_sums_fit(values: Vector, groups: Vector) -> None:
    if values.dtype.kind == "f":
        return
    limit = 2**63 * 0.999  # Leaves room for the rounding below.
    largest = max(int(values.max()), -int(values.min()))
    if largest * len(values) > limit and np.bincount(groups, np.abs(values * 1.0)).max() > limit:
        raise _SumTooLarge
