"""Write and read a file of blocks in partition order: a spill, or an attempt's output."""

from __future__ import annotations

import contextlib
import errno
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from xxhash import xxh3_128_digest

from shuffle_handler import blocks
from shuffle_handler.blocks import HEADER_BYTES, JOIN_BELOW_BYTES, SEAL, Block, Damaged, encode
from shuffle_handler.index import Index, KeyRange

_FLUSH_BYTES = 256 * 1024
_MAX_PIECES = os.sysconf("SC_IOV_MAX")
# Linux's RWF_DONTCACHE: pages that this read or write brings into the cache leave it again.
_DONT_CACHE = 0x80
# Smaller blocks would be fetched from the disk in too many pieces.
_UNCACHED_FROM_BYTES = 64 * 1024

# A partition, the buffers of one of its blocks, each of single bytes, and the records they hold.
Cut = tuple[int, Sequence[Any], int]


@dataclass(slots=True)
class BlockFile:
    """A finished file. If it has no blocks, nothing is at `path`."""

    path: str
    index: Index
    partition_bytes: list[int]  # Before compression.
    records: int
    digest: bytes  # Equal for equal blocks.

    @property
    def size_bytes(self) -> int:
        return self.index.offsets[-1]

    def blocks(
        self, partitions: range | None = None, keys: KeyRange | None = None
    ) -> Iterator[Block]:
        """Read and verify one block at a time: all of them, by default."""
        everything = range(len(self.partition_bytes))
        offset, length = self.index.locate(everything if partitions is None else partitions, keys)
        if not length:
            return
        with open(self.path, "rb", buffering=0) as file:
            try:
                yield from read_blocks(file.fileno(), self.index.salt, offset, length)
            except Damaged as error:
                raise Damaged(f"{self.path} is damaged: {error}.") from None

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)


class BlockWriter:
    """Takes blocks in partition order. End with `finish` or `abort`.

    `may_cache(size)` is asked whether so many more bytes may stay in the page cache.
    """

    def __init__(
        self,
        path: str,
        partitions: int,
        codec: str | None = None,
        may_cache: Callable[[int], bool] = lambda size: True,
    ) -> None:
        self._path = path
        self._may_cache = may_cache
        self._codec = codec
        self._salt = int.from_bytes(os.urandom(8))
        self._fd: int | None = None
        self._pending: list[Any] = []
        self._size = self._flushed = self._partition = self._records = 0
        self._stored_bytes = [0] * partitions
        self._raw_bytes = [0] * partitions
        self._checksums = array("Q")
        self._fence_offsets: list[int] = []
        self._fences: list[bytes] = []

    def add(self, cuts: Iterable[Cut]) -> None:
        """Append blocks. The caller may change their buffers afterwards."""
        pending, stored_bytes, raw_bytes = self._pending, self._stored_bytes, self._raw_bytes
        for partition, buffers, records in cuts:
            if not self._partition <= partition < len(raw_bytes):
                raise ValueError(
                    f"Partition {partition} cannot follow {self._partition} "
                    f"in a file of {len(raw_bytes)} partitions."
                )
            pieces, size, raw_size, checksum = encode(partition, buffers, records, self._codec)
            pending.append(SEAL.pack(checksum ^ (self._size ^ self._salt)))
            pending += pieces
            self._checksums.append(checksum)
            self._partition = partition
            self._size += size
            self._records += records
            stored_bytes[partition] += size
            raw_bytes[partition] += raw_size
            # A large block still refers to the caller's buffers.
            if size >= JOIN_BELOW_BYTES or self._size - self._flushed >= _FLUSH_BYTES:
                self._flush(size < _UNCACHED_FROM_BYTES or self._may_cache(size))

    def add_partitions(self, count: int) -> None:
        self._stored_bytes += [0] * count
        self._raw_bytes += [0] * count

    def add_fenced(self, cut: Cut, fence: bytes) -> None:
        """`fence` stands for the block's first key: bytes that never sort against the keys."""
        offset, partition = self._size, cut[0]
        is_lower = self._fences and fence < self._fences[-1]
        if is_lower and partition == self._partition and self._last_fence_is_in(partition):
            raise ValueError(f"The fences of partition {partition} are out of order.")
        self.add([cut])
        self._fence_offsets.append(offset)
        self._fences.append(fence)

    def finish(self) -> BlockFile:
        if self._pending:
            self._flush()
        self._close()
        offsets = list(accumulate(self._stored_bytes, initial=0))
        index = Index(self._salt, offsets, self._fence_offsets, self._fences)
        digest = xxh3_128_digest(self._checksums)
        return BlockFile(self._path, index, self._raw_bytes, self._records, digest)

    def abort(self) -> None:
        self._close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path)

    def _last_fence_is_in(self, partition: int) -> bool:
        return self._fence_offsets[-1] >= self._size - self._stored_bytes[partition]

    def _flush(self, cached: bool = True) -> None:
        try:
            if self._fd is None:
                self._fd = create(self._path)
            write_all(self._fd, self._pending, self._size - self._flushed, cached)
        except OSError as error:
            raise cannot_write(os.path.dirname(self._path), error) from None
        self._pending.clear()
        self._flushed = self._size

    def _close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


def create(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def write_all(fd: int, pieces: list[Any], size: int, cached: bool = True) -> None:
    """Write `pieces`, which hold `size` bytes in all."""
    first = pieces[:_MAX_PIECES]
    written = 0 if cached else _uncached(os.pwritev, fd, first, -1)
    written = written or os.writev(fd, first)
    if written < size:
        rest = memoryview(b"".join(pieces))[written:]
        while rest:
            rest = rest[os.write(fd, rest) :]


def cannot_write(directory: str, error: OSError) -> OSError:
    return OSError(
        error.errno,
        f"Cannot write intermediate data in {directory}: {error.strerror}. "
        "Make room there, or set MINICLUSTER_HOME to a folder on another disk.",
    )


def read_exactly(fd: int, offset: int, length: int) -> bytes:
    data = os.pread(fd, length, offset)
    while len(data) < length:  # One call reads at most 2 GB.
        if not (more := os.pread(fd, length - len(data), offset + len(data))):
            raise Damaged(f"its data file ends before byte {offset + length}")
        data += more
    return data


def read_once(fd: int, offset: int, into: memoryview) -> memoryview:
    """As `read_exactly`, but what has to come from the disk does not stay in the page cache."""
    done = _uncached(os.preadv, fd, [into], offset)
    while done < len(into):
        if not (more := os.preadv(fd, [into[done:]], offset + done)):
            raise Damaged(f"its data file ends before byte {offset + len(into)}")
        done += more
    return into


def _uncached(call: Callable[..., int], fd: int, buffers: list[Any], offset: int) -> int:
    """The bytes read or written: none, where the kernel or the file system cannot do this."""
    try:
        return call(fd, buffers, offset, _DONT_CACHE)
    except NotImplementedError:
        return 0
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return 0


def allocate(length: int) -> memoryview:
    """Memory that is not cleared first, as a bytearray would be."""
    import numpy as np  # Only tasks get here.

    return np.empty(length, np.uint8).data


def read_frames(fd: int, offset: int, length: int) -> Iterator[memoryview]:
    """Each stored block of this part of a file, not yet verified."""
    end = offset + length
    header = read_exactly(fd, offset, HEADER_BYTES) if length else b""
    while offset < end:
        size = blocks.size_of(header, end - offset)
        # The next header comes with it.
        wanted = min(size + HEADER_BYTES, end - offset)
        if size < _UNCACHED_FROM_BYTES:
            view = memoryview(read_exactly(fd, offset, wanted))
        else:
            view = read_once(fd, offset, allocate(wanted))
        header = bytes(view[size:])
        yield view[:size]
        offset += size


def read_blocks(fd: int, salt: int, offset: int, length: int) -> Iterator[Block]:
    for view in read_frames(fd, offset, length):
        blocks.verify(view, salt, offset, [])
        offset += len(view)
        yield from blocks.decode(view)
