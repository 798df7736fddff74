"""Where fetched blocks wait for their reader: in memory within a budget, then on disk.

All of a range is verified before any of it is delivered.
"""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, NamedTuple

from minicluster.api.ports import TaskInfo
from shuffle_handler import blocks, files
from shuffle_handler.blocks import Block, Bytes, Damaged, Runs
from task_runtime.fetch.publishing import make_folder
from task_runtime.fetch.segments import Content

# Producers' files that are read in place stay open. Beyond this many, they are copied.
_MAX_OPEN_FILES = 64
# From here on, reading a local range twice, to verify and to deliver, costs less than keeping it.
_IN_PLACE_FROM_BYTES = 256 * 1024


class Origin(NamedTuple):
    """Where some bytes are in their producer's file."""

    salt: int
    offset: int
    length: int


class WriteFailed(Exception):
    """This node's disk is at fault, not the producer. The cause is the error to show."""


class _IdleSpools(list[IO[bytes]]):
    """Kept for the vertex's next task: overwriting cached pages costs far less than new ones."""

    def take(self, folder: str) -> IO[bytes]:
        file = self.pop() if self else tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        file.seek(0)
        return file

    def __del__(self) -> None:
        for file in self:
            file.close()


class Store:
    def __init__(self, task: TaskInfo, memory_bytes: int) -> None:
        self._room = memory_bytes
        self._folder = task.container.work_dir
        self._keep_alive = task.keep_alive
        self._idle_spools = task.registry.get_or_create((__name__, "spools"), _IdleSpools)
        self._spool: int | None = None
        self._open_files = 0
        self._resources = contextlib.ExitStack()

    def reserve(self, length: int) -> bool:
        """Whether so many more bytes are to be held in memory."""
        if length > self._room:
            return False
        self._room -= length
        return True

    def reserve_for_local(self, length: int) -> bool:
        return not self._reads_in_place(length) and self.reserve(length)

    def spool(self, origin: Origin, frames: Iterable[memoryview]) -> tuple[Runs, Content]:
        """Append blocks to a file that has no name, so that nothing else can change it."""
        if self._spool is None:
            with self._writing(self._folder):
                file = self._idle_spools.take(self._folder)
            self._resources.callback(self._idle_spools.append, file)
            self._spool = file.fileno()
        start = os.lseek(self._spool, 0, os.SEEK_CUR)
        runs = self._verify(origin, self._copying(frames, self._spool, self._folder))
        return runs, partial(_read_spooled, self._spool, start)

    def write_copy(self, pieces: Iterable[Bytes], path: str) -> None:
        """For all tasks on this node, which verify it. The file appears only when it is whole."""
        folder, unfinished = os.path.dirname(path), f"{path}-{os.urandom(8).hex()}"
        with self._writing(folder):
            make_folder(folder)
            fd = files.create(unfinished)
        try:
            for _ in self._copying(pieces, fd, folder):
                self._keep_alive()
            os.replace(unfinished, path)
        except BaseException:
            os.unlink(unfinished)
            raise
        finally:
            os.close(fd)

    def take_file(
        self, origin: Origin, path: str, on_damage: Callable[[Damaged], Exception]
    ) -> tuple[Runs, Content]:
        """Keep a range of a file on this node. `on_damage` is for harm done to it later.

        It is read, not mapped: touching the map of a truncated file kills the process.
        """
        _, offset, length = origin
        fd = os.open(path, os.O_RDONLY)
        try:
            if self.reserve_for_local(length):
                content = memoryview(files.read_exactly(fd, offset, length))
                return self._verify(origin, [content]), content
            frames = files.read_frames(fd, offset, length)
            if not self._reads_in_place(length):
                return self.spool(origin, frames)
            runs = self._verify(origin, frames)
            kept = os.dup(fd)
        finally:
            os.close(fd)
        self._resources.callback(os.close, kept)
        self._open_files += 1
        return runs, partial(_read_in_place, kept, origin, on_damage)

    def close(self) -> None:
        self._resources.close()
        self._idle_spools = _IdleSpools()  # They must go with the vertex, though this lingers.

    def _reads_in_place(self, length: int) -> bool:
        return length >= _IN_PLACE_FROM_BYTES and self._open_files < _MAX_OPEN_FILES

    def _verify(self, origin: Origin, frames: Iterable[Bytes]) -> Runs:
        runs: Runs = []
        offset = origin.offset
        for view in frames:
            self._keep_alive()
            blocks.verify(view, origin.salt, offset, runs)
            offset += len(view)
        return runs

    def _copying(self, frames: Iterable[Bytes], fd: int, folder: str) -> Iterator[Bytes]:
        for view in frames:
            with self._writing(folder):
                files.write_all(fd, [view], len(view))
            yield view

    @staticmethod
    @contextlib.contextmanager
    def _writing(folder: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteFailed from files.cannot_write(folder, error)


def _read_spooled(fd: int, start: int, at: int, length: int) -> Iterator[Block]:
    for view in files.read_frames(fd, start + at, length):
        yield from blocks.decode(view)


def _read_in_place(
    fd: int, origin: Origin, on_damage: Callable[[Damaged], Exception], at: int, length: int
) -> Iterator[Block]:
    try:
        yield from files.read_blocks(fd, origin.salt, origin.offset + at, length)
    except Damaged as error:
        raise on_damage(error) from None
