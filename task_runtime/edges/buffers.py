"""What an output does with its arranged records until it closes: hold, spill, merge, write."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from heapq import merge
from itertools import chain, pairwise
from operator import itemgetter

from minicluster.api.config import sorting
from minicluster.api.ports import EdgeOutputContext
from task_runtime.edges.note import Note
from task_runtime.fetch import BlockFile, BlockWriter, Cut
from task_runtime.records import blocks
from task_runtime.records.layout import Records
from task_runtime.sort.budget import Budget
from task_runtime.sort.merging import Merger, Run
from task_runtime.sort.order import Order
from task_runtime.sort.sampling import LONGEST_FORM_BYTES, Sampler
from task_runtime.sort.spills import Spills, cut_blocks

# How many sorted runs an output may leave for its consumers to merge.
MOST_RUNS = 64
_LONG_RUN_BYTES = 8 << 20
_LONG_SEGMENT_BYTES = 256 << 10
_FIRST_RUN_BYTES = 32 << 20
_CUT_OVERHEAD_BYTES = 1024
_partition_of = itemgetter(0)


class Buffer:
    """Takes arranged records, and gives the output's file."""

    def __init__(self, ctx: EdgeOutputContext, budget: Budget, partitions: int) -> None:
        self._ctx = ctx
        self._budget = budget
        self._partitions = partitions
        self._spills = Spills(ctx)
        self._spilled: list[BlockFile] = []
        self._writer: BlockWriter = self._spills.writer(partitions)

    def add(self, records: Records, starts: list[int], last: bool) -> None:
        """`starts` is the first row of each partition. With `last`, nothing more will come."""
        raise NotImplementedError

    def piece_weight(self, most: int) -> int:
        """How much to gather for the next `add`."""
        return most

    def finish(self) -> BlockFile:
        return self._writer.finish()

    def note(self) -> Note:
        return Note(block_bytes=self._budget.block)

    def close(self) -> None:
        self._spills.close()


class UnsortedBuffer(Buffer):
    """A partition is the blocks of each piece in turn."""

    def __init__(self, ctx: EdgeOutputContext, budget: Budget, partitions: int) -> None:
        super().__init__(ctx, budget, partitions)
        self._held: list[Cut] = []
        self._held_bytes = 0

    def add(self, records: Records, starts: list[int], last: bool) -> None:
        cuts = cut_blocks(records, starts, self._budget.block)
        if self._partitions == 1:
            self._writer.add(cuts)
            return
        self._held += cuts
        self._held_bytes += records.size_bytes + _CUT_OVERHEAD_BYTES * len(cuts)
        if self._held_bytes > self._budget.held and not last:
            self._held.sort(key=_partition_of)
            self._spilled.append(self._spills.write(self._partitions, self._held))
            self._held, self._held_bytes = [], 0

    def finish(self) -> BlockFile:
        cuts = sorted(self._held, key=_partition_of)
        self._held = []
        # The merge is stable, so within a partition the older blocks come first.
        self._writer.add(
            merge(self._spilled_cuts(), cuts, key=_partition_of) if self._spilled else cuts
        )
        return super().finish()

    def _spilled_cuts(self) -> Iterator[Cut]:
        for partition in range(self._partitions):
            for file in self._spilled:
                self._ctx.task.keep_alive()
                for buffers, records, _ in self._spills.read(file, partition):
                    yield partition, buffers, records


class SortedBuffer(Buffer):
    """Each partition of the file is one sorted run.

    Consumers merge anyway, so long runs go straight into the file: it has the edge's partitions
    once for each. Other runs are spilled, and merged into one.
    """

    def __init__(
        self,
        ctx: EdgeOutputContext,
        budget: Budget,
        partitions: int,
        order: Order,
        combine: Callable[[Records], Records] | None,
    ) -> None:
        super().__init__(ctx, budget, partitions)
        self._order = order
        self._combine = combine
        is_long = budget.run >= max(_LONG_RUN_BYTES, _LONG_SEGMENT_BYTES * partitions)
        self._direct = is_long and not (combine or ctx.task.conf[sorting.FINAL_MERGE])
        self._runs = 0

    def add(self, records: Records, starts: list[int], last: bool) -> None:
        self.add_run([(records, starts, 0)], last)

    def add_run(self, parts: list[tuple[Records, list[int], int]], last: bool) -> None:
        """Parts in order, each with its `starts` and the partition that those count from."""
        if (last and not self._spilled) or (self._direct and self._runs < MOST_RUNS - 1):
            base = self._begin_run()
            for records, starts, first in parts:
                self._write(records, starts, base + first)
        else:
            limit = self._budget.block
            cuts = (cut_blocks(records, starts, limit, first) for records, starts, first in parts)
            self._spilled.append(self._spills.write(self._partitions, chain.from_iterable(cuts)))

    def finish(self) -> BlockFile:
        if self._spilled:
            base = self._begin_run()
            for partition in range(self._partitions):
                for records in self._merged(partition):
                    self._write(records, [0, records.rows], base + partition)
        file = super().finish()
        self._ctx.counters.add("SPILLED_RECORDS", file.records)
        return file

    def note(self) -> Note:
        producer = self._ctx.task.task_index if self._runs > 1 else None
        return super().note()._replace(runs=self._runs, producer=producer)

    def _begin_run(self) -> int:
        """Its first partition in the file."""
        if self._runs:
            self._writer.add_partitions(self._partitions)
        self._runs += 1
        return (self._runs - 1) * self._partitions

    def _write(self, records: Records, starts: list[int], first: int) -> None:
        self._writer.add(cut_blocks(records, starts, self._budget.block, first))

    def _merged(self, partition: int) -> Iterator[Records]:
        task = self._ctx.task
        runs = [
            Run(
                partial(self._spills.read, file, partition),
                size,
                # A file knows only its total of records.
                max(1, file.records * size // sum(file.partition_bytes)),
                self._budget.block,
            )
            for file in self._spilled
            if (size := file.partition_bytes[partition])
        ]
        merged = Merger(self._order, self._budget, self._spills, task.keep_alive).merge(runs)
        if self._combine and len(self._spilled) >= task.conf[sorting.COMBINE_MIN_SPILLS]:
            return map(self._combine, merged)
        return merged


class SampledBuffer(SortedBuffer):
    """For sampled bounds: whole runs, whose blocks consumers pick by their first keys."""

    def __init__(
        self,
        ctx: EdgeOutputContext,
        budget: Budget,
        order: Order,
        combine: Callable[[Records], Records] | None,
    ) -> None:
        super().__init__(ctx, budget, 1, order, combine)
        self._sampler = Sampler(ctx.partitions, ctx.task.task_index, ctx.task.parallelism)
        self._block_bytes = max(1, budget.block // 2)  # Consumers hold a block of every run.
        self._run_bytes = self._total_bytes = 0

    def add(self, records: Records, starts: list[int], last: bool) -> None:
        self._sampler.add(self._order.key_forms(records), records.rows)
        self._run_bytes += max(1, records.size_bytes)
        self._total_bytes += records.size_bytes
        super().add(records, starts, last)
        if not self._spilled:
            self._run_bytes = 0

    def piece_weight(self, most: int) -> int:
        """Short runs take less fresh memory. They grow with the output, to remain few."""
        return min(most, max(_FIRST_RUN_BYTES, self._total_bytes // 6)) if self._direct else most

    def note(self) -> Note:
        return super().note()._replace(block_bytes=self._block_bytes, sample=self._sampler.sample())

    def _write(self, records: Records, starts: list[int], first: int) -> None:
        # A consumer also fetches the blocks that its bounds fall in, so they must be small beside
        # its share of the run.
        share = self._run_bytes // self._ctx.partitions
        cuts = records.cuts(min(self._block_bytes, max(share // 16, 4096)))
        forms = self._order.key_forms(records)
        for (start, stop), buffers in zip(
            pairwise(cuts), blocks.encode(records, cuts), strict=True
        ):
            cut = first, buffers, stop - start
            self._writer.add_fenced(cut, forms(start)[:LONGEST_FORM_BYTES])
