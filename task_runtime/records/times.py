"""Dates and times to columns and back, by way of NumPy: many times as fast as Arrow's own way."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter, floordiv, sub
from typing import Any

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays

TYPE_IDS = {pa.date32().id, pa.timestamp("us").id, pa.duration("us").id}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
_FOLD, _ZONE = attrgetter("fold"), attrgetter("tzinfo")


def in_one_zone(values: Sequence[dt.datetime]) -> pa.Array | None:
    """A column in UTC, if `values_of` it in the zone of the first gives all these back."""
    zones = list(map(_ZONE, values))
    # Fixed zones are equal although their names differ.
    if len(set(map(repr, dict(zip(map(id, zones), zones, strict=True)).values()))) > 1:
        return None
    since = list(map(sub, values, repeat(_EPOCH)))
    try:
        again = _in_zone(since, zones[0])
    except OverflowError:
        return None
    # A time that the clocks skipped comes back as another.
    if again != list(values) or list(map(_FOLD, again)) != list(map(_FOLD, values)):
        return None
    ticks = np.fromiter(map(floordiv, since, repeat(_MICROSECOND)), np.int64, len(values))
    return arrays.from_numbers(ticks, kind=pa.timestamp("us", "UTC"))


def values_of(column: pa.Array, zone: dt.tzinfo | None = None) -> list[Any]:
    """For a column whose type is among TYPE_IDS. `zone` replaces the column's own."""
    kind = column.type
    unit = getattr(kind, "unit", "D")
    values: list[Any]
    if len(column) and not column.null_count and unit != "ns":
        is_aware = getattr(kind, "tz", None) is not None
        letter = "m" if is_aware or pa.types.is_duration(kind) else "M"
        ticks = arrays.fixed_values(column, f"i{kind.bit_width // 8}").astype(f"{letter}8[{unit}]")
        # What Python cannot hold, NumPy gives as a number or None, and Arrow refuses.
        if all(
            isinstance(end.item(), dt.date | dt.timedelta) for end in (ticks.min(), ticks.max())
        ):
            values = ticks.tolist()
            return _in_zone(values, zone or column[0].as_py().tzinfo) if is_aware else values
    values = column.to_pylist()
    return values


def _in_zone(since_epoch: Iterable[dt.timedelta], zone: dt.tzinfo) -> list[dt.datetime]:
    return list(map(dt.datetime.astimezone, map(_EPOCH.__add__, since_epoch), repeat(zone)))
