"""Cut a source's files or list into splits. Grouping them into tasks is the master's job."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence

from minicluster.api.config.formats import SPLIT_BYTES
from minicluster.api.connectors import InitializerContext, InputInitializer, Split
from minicluster.api.sources import ListSplit, StagedChunk
from minicluster.fs import Entry, csv_records, filesystem, text
from minicluster.fs.inputs import FileSplit, InputPath, list_files
from minicluster.fs.interface import Block

# A cut this near to a file's edge, as a share of a task's input, would only leave a sliver.
_SLIVER = 0.05
_Layouts = Sequence[Sequence[Block]]  # The blocks of each file.


class FileSplitter(InputInitializer):
    """Byte ranges that cover every file once. Readers find the record boundaries themselves."""

    def __init__(self, paths: Sequence[InputPath]) -> None:
        self._paths = paths

    def initialize(self, ctx: InitializerContext) -> Sequence[Split]:
        files = list(list_files(self._paths))
        layouts = [filesystem(file.path).blocks(file.path) for file in files]
        if ctx.parallelism:
            wanted = _cuts_for_tasks(files, layouts, ctx.parallelism)
        else:
            wanted = _cuts_by_size(files, layouts, ctx.conf[SPLIT_BYTES])
        return [
            split
            for file, blocks, cuts in zip(files, layouts, wanted, strict=True)
            for split in self._split(file, blocks, cuts)
        ]

    def _allowed_cuts(self, file: Entry, cuts: list[int]) -> list[int]:
        return cuts

    def _split(self, file: Entry, blocks: Sequence[Block], cuts: list[int]) -> Iterator[Split]:
        offsets = [block.offset for block in blocks]
        only_at_blocks = len(blocks) > 1 and not cuts
        if cuts := sorted({*cuts, *offsets[1:]}):
            cuts = sorted(set(self._allowed_cuts(file, cuts)) - {0, file.size_bytes})
        for start, end in itertools.pairwise([0, *cuts, file.size_bytes]):
            hosts = blocks[bisect.bisect(offsets, start) - 1].hosts if blocks else ()
            split = FileSplit(file.path, start, end, file.size_bytes)
            yield Split(split, end - start, hosts, only_at_blocks)


class LineSplitter(FileSplitter):
    """Leaves a file whole if it can only be decoded from its start."""

    def __init__(self, paths: Sequence[InputPath], encoding: str) -> None:
        super().__init__(paths)
        self._encoding = encoding

    def _allowed_cuts(self, file: Entry, cuts: list[int]) -> list[int]:
        return cuts if text.is_splittable(file.path, self._encoding) else []


class CsvSplitter(LineSplitter):
    """Cuts only between records, which a reader that starts in mid-file could not find."""

    def __init__(
        self, paths: Sequence[InputPath], encoding: str, dialect: csv_records.Dialect
    ) -> None:
        super().__init__(paths, encoding)
        self._dialect = dialect

    def _allowed_cuts(self, file: Entry, cuts: list[int]) -> list[int]:
        if not super()._allowed_cuts(file, cuts):
            return []
        with filesystem(file.path).open(file.path) as stream:
            try:
                return csv_records.record_starts(stream, file.size_bytes, cuts, self._dialect)
            except (csv_records.UnclearDelimiter, text.RecordTooLong):
                return []  # The reader meets the same fault, and says where.


def _cuts_by_size(
    files: Sequence[Entry], layouts: _Layouts, split_bytes: int
) -> Iterator[list[int]]:
    """Cuts that divide each block evenly."""
    for file, blocks in zip(files, layouts, strict=True):
        edges = [0, *(block.offset for block in blocks[1:]), file.size_bytes]
        yield [
            start + (end - start) * piece // pieces
            for start, end in itertools.pairwise(edges)
            for pieces in [-(-(end - start) // split_bytes)]
            for piece in range(1, pieces)
        ]


def _cuts_for_tasks(files: Sequence[Entry], layouts: _Layouts, tasks: int) -> Iterator[list[int]]:
    """Cuts where each task's even share of all the bytes ends, unless blocks are small enough."""
    total = sum(file.size_bytes for file in files)
    shares = [total * task // tasks for task in range(1, tasks)]
    margin = int(total / tasks * _SLIVER)
    start = 0
    for file, blocks in zip(files, layouts, strict=True):
        end = start + file.size_bytes
        inside = slice(
            bisect.bisect(shares, start + margin), bisect.bisect_left(shares, end - margin)
        )
        blocks_will_do = len(blocks) > 1 and blocks[1].offset <= total / tasks + margin
        yield [] if blocks_will_do else [share - start for share in shares[inside]]
        start = end


class ListSplitter(InputInitializer):
    """One split per task. The items stay pickled, in chunks of `chunk_items`."""

    def __init__(
        self, chunks: Sequence[bytes | StagedChunk], chunk_items: int, items: int, size_bytes: int
    ) -> None:
        self._chunks = chunks
        self._chunk_items = chunk_items
        self._items = items
        self._size_bytes = size_bytes

    def initialize(self, ctx: InitializerContext) -> Sequence[Split]:
        by_size = -(-self._size_bytes // ctx.conf[SPLIT_BYTES])
        count = ctx.parallelism or max(1, min(self._items, max(ctx.task_slots, by_size)))
        # Equal sizes, so that grouping never pairs two splits and leaves a task without.
        size_bytes = self._size_bytes // count + 1
        # Rounded up: with fewer items than tasks, the first task has one.
        bounds = [-(-self._items * index // count) for index in range(count + 1)]
        return [Split(self._split(*pair), size_bytes) for pair in itertools.pairwise(bounds)]

    def _split(self, start: int, stop: int) -> ListSplit:
        first, skip = divmod(start, self._chunk_items)
        last = (stop - 1) // self._chunk_items
        return ListSplit(start, stop, skip, self._chunks[first : last + 1] if stop > start else ())
