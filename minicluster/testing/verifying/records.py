"""Compare two multisets of records, allowing for rounding in floats."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from minicluster.api.recording import Frozen
from minicluster.testing.verifying.outcomes import Record

# A float that was formatted in full. A shorter one, such as a version, must match exactly.
_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]\d+)")
_FULL_DIGITS = 12
_MOST_PAIRINGS = 1_000_000
ANY = Frozen("...")


class Tolerance(NamedTuple):
    relative: float
    absolute: float = 0  # For what is left when large numbers cancel.
    # Floats in this span are readings of the clock, which are close only because they are large.
    clock: tuple[float, float] = (0, 0)

    def allows(self, first: Any, second: Any) -> bool:
        if first == second:
            return True
        if isinstance(first, str) and isinstance(second, str):
            in_full = max(len(first), len(second)) > _FULL_DIGITS
            return in_full and self.allows(float(first), float(second))
        if float not in (type(first), type(second)) or self.clock[0] < first < self.clock[1]:
            return False
        return math.isclose(first, second, rel_tol=self.relative, abs_tol=self.absolute)


def unmatched(
    first: Counter[Record], second: Counter[Record], tolerance: Tolerance
) -> tuple[list[Record], list[Record]]:
    """The records of each that have no counterpart in the other."""
    # By all but their numbers.
    alike: defaultdict[Any, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, records in enumerate([first - second, second - first]):
        for record in records.elements():
            numbers: list[Any] = []
            alike[record[0], _without_numbers(record[1], numbers)][side].append((numbers, record))
    missing: list[Record] = []
    extra: list[Record] = []
    for ours, theirs in alike.values():
        left, right = _pair_off(ours, theirs, tolerance)
        missing += [record for _, record in left]
        extra += [record for _, record in right]
    return missing, extra


def _without_numbers(value: Any, numbers: list[Any]) -> Any:
    if isinstance(value, Frozen):
        return value.kind, _without_numbers(value.items, numbers)
    if isinstance(value, tuple):
        return tuple([_without_numbers(item, numbers) for item in value])
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**53):
        numbers.append(value)
        return float
    if isinstance(value, str):
        parts = _DECIMAL.split(value)
        numbers += parts[1::2]
        return str, *parts[::2]
    return value


def _pair_off(
    ours: list[Any], theirs: list[Any], tolerance: Tolerance
) -> tuple[list[Any], list[Any]]:
    def rank(entry: Any) -> list[float]:
        return list(map(float, entry[0]))

    def match(first: Any, second: Any) -> bool:
        return all(map(tolerance.allows, first[0], second[0]))

    ours.sort(key=rank)
    theirs.sort(key=rank)
    left, right = [], []
    while ours and theirs:
        if match(ours[-1], theirs[-1]):
            del ours[-1], theirs[-1]
        elif rank(ours[-1]) > rank(theirs[-1]):
            left.append(ours.pop())
        else:
            right.append(theirs.pop())
    left, right = left + ours, right + theirs
    # Rounding in one number can have put records out of order by the next.
    for entry in list(left) if len(left) * len(right) <= _MOST_PAIRINGS else ():
        if (partner := next((other for other in right if match(entry, other)), None)) is not None:
            left.remove(entry)
            right.remove(partner)
    return left, right


def largest_float(values: Iterable[Any]) -> float:
    return max((abs(number) for number in _floats(values) if math.isfinite(number)), default=0)


def _floats(values: Iterable[Any]) -> Iterator[float]:
    for value in values:
        if isinstance(value, float):
            yield value
        elif isinstance(value, tuple):
            yield from _floats(value)


def masked(records: Counter[Record], names: Collection[str]) -> Counter[Record]:
    """With these columns blanked, and these fields of a column that holds dicts."""
    if not names:
        return records
    result: Counter[Record] = Counter()
    for (columns, values), count in records.items():
        cells = zip(columns, values, strict=True)
        result[columns, tuple(_mask(name, value, names) for name, value in cells)] += count
    return result


def _mask(name: Any, value: Any, names: Collection[str]) -> Any:
    if name in names:
        return ANY
    if isinstance(value, Frozen) and value.kind == "dict":
        return Frozen("dict", tuple((k, _mask(k, item, names)) for k, item in value.items))
    return value
