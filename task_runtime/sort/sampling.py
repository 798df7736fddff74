"""Range bounds from samples, with no help from the master.

Each producer reports a sample of its keys. Every consumer gets all of them, and so derives the
same bounds. A sample depends only on what was written, so a re-run does not move the bounds.
"""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from task_runtime.records.layout import Records
from task_runtime.sort.order import Forms, Order

# Keys in canonical form, perhaps cut short, each with the number of records it stands for.
Sample = list[tuple[bytes, float]]

# Bounds and fences must be cut alike: a longer bound could pass over a block that it falls in.
LONGEST_FORM_BYTES = 4096
_SPARE_BYTES = 32
_KEYS_PER_PARTITION = 200
_FEWEST_KEYS, _MOST_KEYS = 16, 1024
_GOLDEN_RATIO = 0.6180339887


class Sampler:
    def __init__(self, partitions: int, task_index: int, tasks: int) -> None:
        wanted = _KEYS_PER_PARTITION * partitions // max(1, tasks)
        self._size = min(max(wanted, _FEWEST_KEYS), _MOST_KEYS)
        # Producers with like data must not all report the same quantiles.
        self._phase = (0.5 + task_index * _GOLDEN_RATIO) % 1
        self._keys: Sample = []

    def add(self, forms: Forms, rows: int) -> None:
        """Sample a sorted stretch of rows."""
        count = min(self._size, rows)
        self._phase = (self._phase + _GOLDEN_RATIO) % 1
        picked = (int((i + self._phase) * rows / count) for i in range(count))
        self._keys += [(forms(row)[:LONGEST_FORM_BYTES], rows / count) for row in picked]
        if len(self._keys) > 16 * self._size:
            self._keys = self._thinned(8 * self._size)

    def sample(self) -> Sample:
        """It is journalled, so keys are cut shortly after they differ from their neighbours."""
        keys = self._thinned(self._size)
        forms = [form for form, _ in keys]
        shared = [0, *(len(os.path.commonprefix(pair)) for pair in pairwise(forms)), 0]  # noqa: RUF071
        if len(keys) < _FEWEST_KEYS:
            return keys
        return [
            (form[: max(shared[i : i + 2]) + _SPARE_BYTES], weight)
            for i, (form, weight) in enumerate(keys)
        ]

    def _thinned(self, count: int) -> Sample:
        if len(self._keys) <= count:
            return sorted(self._keys)
        share = sum(weight for _, weight in self._keys) / count
        fractions = [(i + self._phase) / count for i in range(count)]
        return [(form, share) for form in _quantiles(self._keys, fractions)]


def key_range(
    samples: Iterable[Sample], wanted: range, partitions: int
) -> tuple[bytes | None, bytes | None]:
    """The forms `low <= key < high` of these partitions. None is no bound."""
    keys = [key for sample in samples for key in sample]
    if not keys:
        return None, None
    low, high = _quantiles(keys, [wanted.start / partitions, wanted.stop / partitions])
    return low if wanted.start else None, high if wanted.stop < partitions else None


def trim(
    source: Iterator[Records], order: Order, low: bytes | None, high: bytes | None
) -> Iterator[Records]:
    """Those of the sorted records that are in the range."""
    for records in source:
        forms, rows = order.key_forms(records), range(records.rows)
        start = 0 if low is None else bisect_left(rows, low, key=forms)
        stop = len(rows) if high is None else bisect_left(rows, high, key=forms)
        if start < stop:
            low = None
            yield records.slice(start, stop)
        if stop < len(rows):
            return


def _quantiles(keys: Sample, fractions: Iterable[float]) -> list[bytes]:
    keys = sorted(keys)
    ends = list(accumulate(weight for _, weight in keys))
    found = (bisect_right(ends, fraction * ends[-1], hi=len(ends) - 1) for fraction in fractions)
    return [keys[i][0] for i in found]
