"""A replica's file: a header, then the block's bytes in chunks, each followed by its checksum.

A last chunk that is not full has its checksum at the name node instead. So appending changes no
byte that is already there. Chunks travel as they are stored, and whoever reads them checks them.
"""

from __future__ import annotations

import os
import struct

from xxhash import xxh3_64_digest

from minicluster.dfs.model import Block

FORMAT_VERSION = 1
CHUNK_BYTES = 16 * 1024
_SUM_BYTES = 8
_FRAME_BYTES = CHUNK_BYTES + _SUM_BYTES
_HEADER = struct.Struct("<18sI")
HEADER = _HEADER.pack(b"minicluster block\n", FORMAT_VERSION)

Bytes = bytes | memoryview


class Damaged(Exception):
    """The replica is gone, cut short or changed. The text says which."""


def file_of(folder: str, block: int) -> str:
    return f"{folder}/blk_{block}"


def stored_bytes(length: int) -> int:
    """What the first `length` bytes of a block take, after the header."""
    return length + length // CHUNK_BYTES * _SUM_BYTES


def open_replica(path: str, stored_end: int, flags: int = os.O_RDONLY) -> int:
    """A descriptor, if the file is a replica that reaches that far."""
    try:
        fd = os.open(path, flags)
    except FileNotFoundError:
        raise Damaged("its file is gone") from None
    try:
        if os.pread(fd, len(HEADER), 0) != HEADER:
            raise Damaged(f"its file does not begin as one of block format {FORMAT_VERSION}")
        if os.fstat(fd).st_size < len(HEADER) + stored_end:
            raise Damaged("its file is cut short")
    except BaseException:
        os.close(fd)
        raise
    return fd


def verify(block: Block, start: int, stored: Bytes) -> bytes:
    """The block's bytes from `start`, which begins a chunk, out of their stored form."""
    view = memoryview(stored)
    pieces = []
    # Seeded with its place, so that a sound chunk in the wrong place fails too.
    for seed, at in enumerate(range(0, len(view), _FRAME_BYTES), block.id + start // CHUNK_BYTES):
        chunk = view[at : at + CHUNK_BYTES]
        expected = view[at + CHUNK_BYTES : at + _FRAME_BYTES] or bytes.fromhex(block.tail_sum)
        if xxh3_64_digest(chunk, seed) != expected:
            raise Damaged(f"the checksum at byte {(seed - block.id) * CHUNK_BYTES} is wrong")
        pieces.append(chunk)
    return b"".join(pieces)


class Encoder:
    """Turns a block's bytes into their stored form."""

    def __init__(self, block: int, length: int = 0, tail: bytes = b"") -> None:
        """To go on with a block, give its length and the content of its last chunk, if not full."""
        self.length = length
        self._block = block
        self._tail = bytearray(tail)

    def encode(self, data: memoryview) -> list[Bytes]:
        pieces: list[Bytes] = []
        seed = self._block + self.length // CHUNK_BYTES
        self.length += len(data)
        if self._tail:
            room = CHUNK_BYTES - len(self._tail)
            pieces.append(data[:room])
            self._tail += data[:room]
            data = data[room:]
            if len(self._tail) < CHUNK_BYTES:
                return pieces
            pieces.append(xxh3_64_digest(self._tail, seed))
            seed += 1
        whole = len(data) - len(data) % CHUNK_BYTES
        for index, at in enumerate(range(0, whole, CHUNK_BYTES)):
            chunk = data[at : at + CHUNK_BYTES]
            pieces += chunk, xxh3_64_digest(chunk, seed + index)
        self._tail = bytearray(data[whole:])
        return [*pieces, data[whole:]]

    @property
    def tail_sum(self) -> str:
        return xxh3_64_digest(self._tail, self._block + self.length // CHUNK_BYTES).hex()
