"""Merge sorted runs in bounded memory. Equal rows keep the order of their runs.

Blocks are loaded from whichever run is furthest behind, until there is a window's worth. All rows
that no unloaded row can precede are then sorted together, by the kernel that sorted the runs.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from task_runtime.fetch import Block
from task_runtime.records import blocks
from task_runtime.records.layout import ROW_OVERHEAD_BYTES, Records
from task_runtime.sort.budget import Budget
from task_runtime.sort.order import Order
from task_runtime.sort.spills import Spills, cut_blocks


class Run(NamedTuple):
    blocks: Callable[[], Iterator[Block]]
    size_bytes: int
    records: int
    block_bytes: int  # What its blocks were cut to.
    is_sorted: bool = True  # If not, it is several small runs, and no larger than a block.

    def read(self, order: Order, limit: int) -> Iterator[Records]:
        """Its rows in order. Small blocks are joined up to a weight of `limit`."""
        pieces = blocks.decode(self.blocks(), limit)
        yield from pieces if self.is_sorted else order.sorted_together(list(pieces))

    @property
    def weight(self) -> int:
        return self.size_bytes + ROW_OVERHEAD_BYTES * self.records

    @property
    def head_bytes(self) -> int:
        """About the most that one of its blocks takes."""
        cut = self.block_bytes + self.size_bytes // self.records
        return min(self.size_bytes, cut) if self.is_sorted else self.size_bytes


class Merger:
    def __init__(
        self, order: Order, budget: Budget, spills: Spills, tick: Callable[[], None]
    ) -> None:
        self._order = order
        self._budget = budget
        self._spills = spills
        self._tick = tick

    def merge(self, runs: Sequence[Run]) -> Iterator[Records]:
        return self._merge_once(runs if self._fit_one_window(runs) else self._narrow(runs))

    def _fit_one_window(self, runs: Sequence[Run]) -> bool:
        return sum([run.weight for run in runs]) <= self._budget.window

    def _narrow(self, runs: Sequence[Run]) -> Sequence[Run]:
        """Merge neighbours on disk, no more than needed, until one pass can take the rest."""
        share = max(1, self._budget.heads // self._budget.factor)
        room = share * self._budget.factor

        def load(run: Run) -> int:
            return min(max(run.head_bytes, share), room // 2)

        while (total := sum(map(load, runs))) > room:
            merged: list[Run] = []
            waiting = deque(runs)
            while len(waiting) > 1 and total > room:
                group = [waiting.popleft(), waiting.popleft()]
                taken = sum(map(load, group))
                while waiting and taken + load(waiting[0]) <= room < total - taken + share:
                    group.append(waiting.popleft())
                    taken += load(group[-1])
                merged.append(self._merge_to_disk(group))
                total += load(merged[-1]) - taken
            runs = [*merged, *waiting]
        return runs

    def _merge_to_disk(self, runs: Sequence[Run]) -> Run:
        limit = self._budget.block
        windows = (cut_blocks(part, [0, part.rows], limit) for part in self._merge_once(runs))
        file = self._spills.write(1, chain.from_iterable(windows))

        def read_once() -> Iterator[Block]:
            yield from self._spills.read(file, 0)
            file.delete()

        return Run(read_once, file.partition_bytes[0], file.records, limit)

    def _merge_once(self, runs: Sequence[Run]) -> Iterator[Records]:
        window = self._budget.window
        if len(runs) == 1:
            for records in runs[0].read(self._order, window):
                self._tick()
                yield records
        elif not self._fit_one_window(runs):
            yield from self._merge_by_windows(runs)
        elif runs:
            everything = chain.from_iterable([run.blocks() for run in runs])
            yield from self._order.sorted_together(list(blocks.decode(everything, window)))

    def _merge_by_windows(self, runs: Sequence[Run]) -> Iterator[Records]:
        cursors = [_Cursor(run, self._order, self._budget.block) for run in runs]
        # For each unfinished run, the last row loaded: none of its other rows comes before that.
        frontier = [(b"", number) for number in range(len(runs))]
        while frontier:
            ready = 0
            while frontier and ready < self._budget.window:
                number = frontier[0][1]
                cursor = cursors[number]
                ready += cursor.newest_weight
                if cursor.load():
                    heapq.heapreplace(frontier, (cursor.last, number))
                else:
                    heapq.heappop(frontier)
            self._tick()
            bound, behind = frontier[0] if frontier else (None, 0)
            taken = [cursor.take(bound, number <= behind) for number, cursor in enumerate(cursors)]
            if sum(map(bool, taken)) == 1:
                yield from chain.from_iterable(taken)
            elif any(taken):
                parts = list(chain.from_iterable(taken))
                del taken
                yield from self._order.sorted_together(parts)


class _Cursor:
    """The rows of a run that are loaded and not yet merged."""

    def __init__(self, run: Run, order: Order, block_bytes: int) -> None:
        self._unloaded = run.read(order, block_bytes)
        self._order = order
        self._loaded: list[Records] = []
        self.last = b""
        self.newest_weight = 0

    def load(self) -> bool:
        """Load another block, if there is one."""
        records = next(self._unloaded, None)
        if records is None:
            return False
        self._loaded.append(records)
        self.last = self._order.row_forms(records)(records.rows - 1)
        self.newest_weight = records.weight
        return True

    def take(self, bound: bytes | None, inclusive: bool) -> list[Records]:
        """The rows before `bound`. Only the newest block can reach it: see how they are loaded."""
        taken, self._loaded = self._loaded, []
        if not taken or bound is None or self.last < bound or (inclusive and self.last == bound):
            return taken
        newest = taken.pop()
        forms = self._order.row_forms(newest)
        bisect = bisect_right if inclusive else bisect_left
        # Runs that do not overlap are common, and one probe settles those.
        cut = bisect(range(1), bound, key=forms) and bisect(range(newest.rows), bound, key=forms)
        if cut:
            taken.append(newest.slice(0, cut))
        self._loaded = [newest.slice(cut, newest.rows)]
        return taken
