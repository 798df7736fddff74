"""Put records in the order of their partitions, and in key order within each if that is wanted."""

from __future__ import annotations

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from minicluster.api.edges import BatchPartitioner, RangePartitioner, Shuffle
from minicluster.api.errors import FatalError
from task_runtime.records import columns
from task_runtime.records.arrays import Vector
from task_runtime.records.layout import Records
from task_runtime.records.presenting import as_batch, small_pieces
from task_runtime.sort.hashing import hash_partitions
from task_runtime.sort.order import Order

# Up to this many, finding each partition's rows is quicker than sorting by partition.
_FEW_PARTITIONS = 4


def is_sampled(shuffle: Shuffle) -> bool:
    partitioner = shuffle.partitioner
    return isinstance(partitioner, RangePartitioner) and partitioner.bounds is None


class Arranger:
    """With sampled bounds there is one partition here, and each consumer takes a stretch of it."""

    def __init__(
        self, shuffle: Shuffle, order: Order, partitions: int, tick: Callable[[], None]
    ) -> None:
        self.partitions = 1 if is_sampled(shuffle) else partitions
        self._partitioner = partitioner = shuffle.partitioner
        self._keyed = shuffle.keyed
        self._order = order
        self._tick = tick
        self._bounds: list[bytes] | None = None
        if isinstance(partitioner, RangePartitioner):
            self._bounds = sorted(map(order.form_of, partitioner.bounds or ()))
            if len(self._bounds) + 1 != self.partitions:
                raise FatalError(
                    f"{partitioner!r} makes {len(self._bounds) + 1} ranges, but its edge has "
                    f"{partitions} partitions. Give the destination that many tasks."
                )
        self.sorts = shuffle.ordered or self._bounds is not None

    def arrange(self, records: Records) -> tuple[Records, list[int]]:
        """The records in order, and the row at which each partition starts, then their number."""
        if self._bounds is not None:
            return self._arrange_by_range(records, self._bounds)
        if self.partitions == 1 and self._partitioner is None:
            return self._order.sorted(records) if self.sorts else records, [0, records.rows]
        if not self._keyed:  # Any record may go anywhere, so even slices do.
            count = self.partitions
            return records, [-(-records.rows * p // count) for p in range(count + 1)]
        numbers = self._partition_numbers(records)
        if not self.sorts and self.partitions <= _FEW_PARTITIONS:
            found = [np.flatnonzero(numbers == p) for p in range(self.partitions)]
            rows: Vector | None = np.concatenate(found)
            sizes: Any = list(map(len, found))
        else:
            sizes = np.bincount(numbers.view(np.int64), minlength=self.partitions)
            if self.sorts:
                rows = self._order.sort(records, numbers)
            else:
                narrow = numbers.astype(np.min_scalar_type(self.partitions - 1))
                rows = np.argsort(narrow, kind="stable")
        starts = [0, *np.add.accumulate(sizes).tolist()]
        return records if rows is None or records.rows == 1 else records.take(rows), starts

    def arrange_each_row(self, parts: list[Records]) -> list[tuple[int, Records]]:
        """Each row, with its partition, in order. Nothing is copied."""
        rows = self._order.sorted_together(parts)
        found = [(self.arrange(row)[1].index(1) - 1, row) for row in rows]
        return sorted(found, key=operator.itemgetter(0))

    def _arrange_by_range(self, records: Records, bounds: list[bytes]) -> tuple[Records, list[int]]:
        records = self._order.sorted(records)
        forms, rows = self._order.key_forms(records), range(records.rows)
        # A key that equals a bound belongs with the higher keys, which come first if descending.
        bisect = bisect_right if self._order.starts_descending else bisect_left
        return records, [0, *(bisect(rows, bound, key=forms) for bound in bounds), records.rows]

    def _partition_numbers(self, records: Records) -> Vector:
        partitioner = self._partitioner
        if isinstance(partitioner, BatchPartitioner):
            return self._batch_numbers(partitioner, records)
        if not callable(partitioner):
            return hash_partitions(records.key, self.partitions)
        count = self.partitions
        found = []
        for piece in small_pieces(records):
            self._tick()
            keys = columns.to_values(piece.key)
            chosen = [partitioner(key, count) for key in keys]
            if set(map(type, chosen)) != {int} or min(chosen) < 0 or max(chosen) >= count:
                chosen = [self._checked(*pair) for pair in zip(keys, chosen, strict=True)]
            found.append(np.array(chosen, np.uint64))
        return np.concatenate(found)

    def _batch_numbers(self, partitioner: BatchPartitioner, records: Records) -> Vector:
        batch = as_batch(records, "A BatchPartitioner's records")
        numbers = np.asarray(partitioner.function(batch, self.partitions))
        fit = numbers.shape == (records.rows,) and numbers.dtype.kind in "iub"
        if not fit or numbers.min() < 0 or numbers.max() >= self.partitions:
            raise ValueError(
                f"A BatchPartitioner must return an int from 0 to {self.partitions - 1} for each "
                f"of its {records.rows} rows. It returned {numbers!r:.200}."
            )
        return numbers.astype(np.uint64)

    def _checked(self, key: Any, partition: Any) -> int:
        if hasattr(partition, "__index__") and 0 <= operator.index(partition) < self.partitions:
            return operator.index(partition)
        raise ValueError(
            f"The partitioner returned {partition!r:.80} for key {key!r:.80}. It must return an "
            f"int from 0 to {self.partitions - 1}: take its result modulo its second argument."
        )
