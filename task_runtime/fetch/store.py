"""Where fetched blocks wait for their reader: in memory within a budget, then on disk.

Nothing becomes a Segment until all of it has been verified.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from shuffle_handler import blocks, files
from shuffle_handler.blocks import Block, Damaged

# Producers' files that are read in place stay open. Beyond this many, they are copied.
_MAX_OPEN_FILES = 64
# From here on, reading a local range twice, to verify and to deliver, costs less than keeping it.
_IN_PLACE_FROM_BYTES = 256 * 1024


class Segment(NamedTuple):
    """The blocks of one partition of one source task. There is at least one."""

    source: int
    partition: int
    note: bytes  # What the producer gave to `publish`.
    size_bytes: int  # As stored, so perhaps compressed.
    raw_bytes: int
    records: int
    in_memory: bool  # If not, each block is read from disk when its turn comes.
    blocks: Callable[[], Iterator[Block]]  # May be called again, until the fetcher is closed.


class Origin(NamedTuple):
    """Whose bytes these are, and where they were in the producer's file."""

    source: int
    note: bytes
    salt: int
    offset: int


class Store:
    def __init__(self, memory_bytes: int, folder: str, keep_alive: Callable[[], None]) -> None:
        self.room = memory_bytes
        self._folder = folder
        self._keep_alive = keep_alive
        self._spool: int | None = None
        self._open_files = 0
        self._resources = contextlib.ExitStack()

    def hold(self, origin: Origin, view: memoryview) -> list[Segment]:
        """Keep `view` in memory."""
        source, note, salt, offset = origin
        runs: list[list[int]] = []
        blocks.verify(view, salt, offset, runs)
        segments = []
        at = 0
        for partition, size, raw_size, records in runs:
            read = partial(_decode_all, view, at, at + size)
            segments.append(Segment(source, partition, note, size, raw_size, records, True, read))
            at += size
        self.room -= at
        return segments

    def spool(self, origin: Origin, frames: Iterable[memoryview]) -> list[Segment]:
        """Append blocks to a file that has no name, so that nothing else can change it."""
        if self._spool is None:
            try:
                file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
            except OSError as error:
                raise WriteFailed from files.cannot_write(self._folder, error)
            self._spool = self._resources.enter_context(file).fileno()
        start = os.lseek(self._spool, 0, os.SEEK_CUR)
        runs = self.verify(origin, copying(frames, self._spool, self._folder))
        return _on_disk(origin, runs, start, partial(_read_spooled, self._spool))

    def take_file(
        self, origin: Origin, path: str, length: int, on_damage: Callable[[Damaged], Exception]
    ) -> list[Segment]:
        """Keep a range of a file on this node. `on_damage` is for harm done to it later.

        It is read, not mapped: touching the map of a truncated file kills the process.
        """
        fd = os.open(path, os.O_RDONLY)
        try:
            is_copied = length < _IN_PLACE_FROM_BYTES or self._open_files >= _MAX_OPEN_FILES
            if is_copied and length <= self.room:
                return self.hold(origin, memoryview(files.read_exactly(fd, origin.offset, length)))
            frames = files.read_frames(fd, origin.offset, length)
            if is_copied:
                return self.spool(origin, frames)
            runs = self.verify(origin, frames)
            kept = os.dup(fd)
        finally:
            os.close(fd)
        self._resources.callback(os.close, kept)
        self._open_files += 1
        read = partial(_read_in_place, kept, origin.salt, on_damage)
        return _on_disk(origin, runs, origin.offset, read)

    def verify(self, origin: Origin, frames: Iterable[memoryview]) -> list[list[int]]:
        """As `blocks.verify`, one block at a time."""
        runs: list[list[int]] = []
        offset = origin.offset
        for view in frames:
            self._keep_alive()
            blocks.verify(view, origin.salt, offset, runs)
            offset += len(view)
        return runs

    def close(self) -> None:
        self._resources.close()


class WriteFailed(Exception):
    """This node's disk is at fault, not the producer. The cause is the error to show."""


def copying(frames: Iterable[memoryview], fd: int, folder: str) -> Iterator[memoryview]:
    for view in frames:
        try:
            files.write_all(fd, [view], len(view))
        except OSError as error:
            raise WriteFailed from files.cannot_write(folder, error)
        yield view


def _on_disk(
    origin: Origin, runs: list[list[int]], at: int, read: Callable[[int, int], Iterator[Block]]
) -> list[Segment]:
    segments = []
    for partition, size, raw_size, records in runs:
        reader = partial(read, at, size)
        segments.append(
            Segment(origin.source, partition, origin.note, size, raw_size, records, False, reader)
        )
        at += size
    return segments


def _decode_all(view: memoryview, at: int, end: int) -> Iterator[Block]:
    while at < end:
        block, at = blocks.decode(view, at)
        yield block


def _read_spooled(fd: int, offset: int, length: int) -> Iterator[Block]:
    for view in files.read_frames(fd, offset, length):
        yield blocks.decode(view)[0]


def _read_in_place(
    fd: int, salt: int, on_damage: Callable[[Damaged], Exception], offset: int, length: int
) -> Iterator[Block]:
    try:
        yield from files.read_blocks(fd, salt, offset, length)
    except Damaged as error:
        raise on_damage(error) from None
