"""Write records into files of blocks, and keep account of those that are read back."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import sub

from minicluster.api.ports import PortContext
from task_runtime.fetch import Block, BlockFile, BlockWriter, Cut, new_writer
from task_runtime.records import blocks
from task_runtime.records.layout import Records


def cut_blocks(records: Records, starts: list[int], limit: int, first: int = 0) -> list[Cut]:
    """Partition `first + p` is the rows from `starts[p]` to `starts[p + 1]`."""
    cuts = sorted({*starts, *records.cuts(limit)})
    partitions = [first - 1 + bisect_right(starts, start) for start in cuts[:-1]]
    rows = map(sub, cuts[1:], cuts)
    return list(zip(partitions, blocks.encode(records, cuts), rows, strict=True))


class Spills:
    """The files of one port. `close` removes all that were not moved away."""

    def __init__(self, ctx: PortContext) -> None:
        self._ctx = ctx
        self._writers: list[BlockWriter] = []

    def writer(self, partitions: int, *, spill: bool = False) -> BlockWriter:
        self._writers.append(new_writer(self._ctx.task, partitions, spill=spill))
        return self._writers[-1]

    def write(self, partitions: int, cuts: Iterable[Cut]) -> BlockFile:
        """A spill: a file that this task will read back."""
        writer = self.writer(partitions, spill=True)
        writer.add(cuts)
        file = writer.finish()
        counters = self._ctx.counters
        counters.add("SPILLED_RECORDS", file.records)
        counters.add("ADDITIONAL_SPILL_COUNT")
        counters.add("ADDITIONAL_SPILLS_BYTES_WRITTEN", file.size_bytes)
        return file

    def read(self, file: BlockFile, partition: int) -> Iterator[Block]:
        start, stop = file.index.offsets[partition : partition + 2]
        self._ctx.counters.add("ADDITIONAL_SPILLS_BYTES_READ", stop - start)
        return file.blocks(range(partition, partition + 1))

    def close(self) -> None:
        while self._writers:
            self._writers.pop().abort()
