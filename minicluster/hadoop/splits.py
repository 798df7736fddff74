"""A Streaming job's input: lines as bytes, cut where Hadoop would cut them."""

from __future__ import annotations

import bisect
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import minicluster as mc
from minicluster.api.managers import MAX_TASKS
from minicluster.fs import Entry, filesystem, text
from minicluster.fs.inputs import FileSplit, InputPath, list_files
from minicluster.hadoop import paths

_BLOCK_BYTES = 32 * 2**20  # Hadoop's for local files.
_LAST_SPLIT_SLACK = 1.1
_SCAN_BYTES = 2**20
_UNREADABLE = (".deflate", ".snappy", ".lz4", ".lzo")


@dataclass(frozen=True)
class Splitting:
    maps: int  # A hint.
    min_bytes: int
    max_bytes: int
    lines: int  # If not 0, each split has this many lines.


class StreamingSource(mc.Source):
    def __init__(self, inputs: Sequence[str], default: str, splitting: Splitting) -> None:
        """`default` is the file system of the inputs that have no scheme."""
        self.paths = [paths.qualify(given, default) for given in inputs]
        self._inputs = inputs
        self._splitting = splitting

    def resolve(self, ctx: mc.SubmitContext) -> mc.Source:
        found = [f for pair in zip(self.paths, self._inputs, strict=True) for f in _expand(*pair)]
        source = mc.TextSource(found, encoding=None).resolve(ctx)
        source.initializer = Splitter(list(map(InputPath, found)), self._splitting)
        source.preload = (*source.preload, "minicluster.hadoop.task.steps")
        return source


def _expand(path: str, given: str) -> list[str]:
    found = paths.matches(path)
    exact = [entry.path for entry in found] == [filesystem(path).absolute(path)]
    if files := [e.path for e in found if exact or not e.name.startswith(("_", "."))]:
        return files
    hint = ""
    if (
        path.startswith("hdfs:")
        and ":" not in given
        and paths.matches(paths.qualify(given, paths.LOCAL))
    ):
        hint = f". For the local one, write file://{os.path.abspath(given)} or add -fs local"
    raise mc.InputNotFound(f"Input path does not exist: {paths.as_uri(path)}{hint}")


class Splitter(mc.InputInitializer):
    def __init__(self, inputs: Sequence[InputPath], splitting: Splitting) -> None:
        self._inputs = inputs
        self._splitting = splitting

    def initialize(self, ctx: mc.InitializerContext) -> Sequence[mc.Split]:
        files = list(list_files(self._inputs))
        goal_bytes = sum(file.size_bytes for file in files) // self._splitting.maps
        every = (split for file in files for split in self._split(file, goal_bytes))
        splits = list(itertools.islice(every, MAX_TASKS + 1))
        if len(splits) > MAX_TASKS:
            raise mc.InvalidConfig(f"The input makes over {MAX_TASKS:,} splits. Make them larger.")
        return splits

    def _split(self, file: Entry, goal_bytes: int) -> Iterator[mc.Split]:
        if file.path.endswith(_UNREADABLE):
            raise mc.InvalidDAG(f"{file.path} needs a Java codec. Use gzip, bzip2 or zstd.")
        rules, size = self._splitting, file.size_bytes
        if rules.lines and not size:
            return
        blocks = filesystem(file.path).blocks(file.path)
        offsets = [block.offset for block in blocks]
        cuts: Iterator[int] = iter(())
        if rules.lines:
            cuts = _line_cuts(file, rules.lines)
        elif not text.compression_of(file.path):
            block_bytes = offsets[1] if len(offsets) > 1 else _BLOCK_BYTES
            step = max(rules.min_bytes, min(goal_bytes, block_bytes, rules.max_bytes), 1)
            # In Hadoop, a line that starts exactly at a cut belongs to the split before it.
            starts = range(step, size - 1, step)
            cuts = (at + 1 for at in starts if size - at + step > _LAST_SPLIT_SLACK * step)
        for start, end in itertools.pairwise(itertools.chain([0], cuts, [size])):
            hosts = blocks[bisect.bisect(offsets, start) - 1].hosts if blocks else ()
            yield mc.Split(FileSplit(file.path, start, end, size), end - start, hosts)


def _line_cuts(file: Entry, lines: int) -> Iterator[int]:
    if text.compression_of(file.path):
        raise mc.InvalidDAG(f"NLineInputFormat cannot cut {file.path}. Decompress it first.")
    with filesystem(file.path).open(file.path) as stream:
        blocks = text.whole_lines(text.read_range(stream, 0, file.size_bytes, _SCAN_BYTES))
        sizes = (len(line) for block in blocks for line in block.splitlines(keepends=True))
        ends = itertools.islice(itertools.accumulate(sizes), lines - 1, None, lines)
        yield from (end for end in ends if end < file.size_bytes)
