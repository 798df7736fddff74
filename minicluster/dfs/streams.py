"""Files of the file system as Python's binary files."""

from __future__ import annotations

import contextlib
import errno
import io
import os
from collections import deque
from collections.abc import Callable
from typing import Any

from minicluster.dfs import replicas
from minicluster.dfs.chunks import CHUNK_BYTES
from minicluster.dfs.model import Block, BlockMissing, FileStatus, WrittenBlock
from minicluster.dfs.replicas import BlockWriter, Site

Call = Callable[..., Any]  # Asks the name node: the operation's name, then its arguments.

# Small enough to stay in the processor's cache between the socket, the checksum and the copy.
PIECE_BYTES = 2**20
_PEEK_BYTES = 4096
_PROBES_KEPT = 4
_READ_AHEAD_GROWTH = 4
_PLACEMENTS_PER_BLOCK = 3


class Reader(io.BufferedIOBase):
    """Reads the file as long as it was when opened, and fetches little beyond what is asked."""

    def __init__(self, call: Call, site: Site, status: FileStatus) -> None:
        self.name = status.path
        self.size_bytes = status.size_bytes
        self._call = call
        self._site = site
        self._id = status.id
        self._position = 0
        self._blocks: list[Block] = []  # A run of them, from about the position.
        self._held = b""
        self._held_from = 0
        # Readers of lines look at both ends of their range, and then come back to them.
        self._probes: deque[tuple[int, bytes]] = deque(maxlen=_PROBES_KEPT)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size_bytes)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Cannot seek before the start", self.name)
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        remaining = self.size_bytes if size is None or size < 0 else size
        pieces = []
        while piece := self.read1(remaining):
            pieces.append(piece)
            remaining -= len(piece)
        return b"".join(pieces)

    def read1(self, size: int = -1) -> bytes:
        data = self._next(PIECE_BYTES if size < 0 else size)
        self._position += len(data)
        return data

    def peek(self, size: int = 0) -> bytes:
        return self._next(_PEEK_BYTES)

    def _next(self, size: int) -> bytes:
        if self.closed:
            raise ValueError(f"{self.name} is closed.")
        size = min(size, self.size_bytes - self._position)
        if size <= 0:
            return b""
        for start, data in ((self._held_from, self._held), *self._probes):
            if 0 <= self._position - start < len(data):
                self._held_from, self._held = start, data
                break
        else:
            try:
                self._fetch(self._locate(), size)
            except BlockMissing:
                self._fetch_afresh(size)
        start = self._position - self._held_from
        return self._held[start : start + size]

    def _fetch_afresh(self, size: int) -> None:
        """The block may have been copied, or its node restarted, since it was located."""
        self._blocks = []
        block = self._locate(fresh=True)
        try:
            self._fetch(block, size)
        except BlockMissing as error:
            raise lost(self.name, block, str(error)) from None

    def _locate(self, fresh: bool = False) -> Block:
        for block in self._blocks:
            if 0 <= self._position - block.offset < block.length:
                return block
        found = self._call(
            "locate", self.name, self._id, self._position, self._site.node, fresh=fresh
        )
        self._blocks = [Block.from_json(fields) for fields in found]
        return self._blocks[0]

    def _fetch(self, block: Block, size: int) -> None:
        at = self._position - block.offset
        is_local = any(replica.file for replica in block.replicas)
        if at and self._position == self._held_from + len(self._held) and not is_local:
            size = max(size, _READ_AHEAD_GROWTH * len(self._held))
        start, end = at - at % CHUNK_BYTES, at + min(size, PIECE_BYTES)
        end = min(end + -end % CHUNK_BYTES, block.length)
        self._held = replicas.read(
            self._site, block, start, end, lambda node: self._call("report_damage", block.id, node)
        )
        self._held_from = block.offset + start
        if end - start <= CHUNK_BYTES:
            self._probes.append((self._held_from, self._held))


def lost(path: str, block: Block, why: str) -> BlockMissing:
    return BlockMissing(
        f"Could not obtain the block at byte {block.offset} of {path}: {why}. "
        "Bring back a node that holds it, or write the file again."
    )


class Writer(io.BufferedIOBase):
    """What is written takes effect all at once, at `close`. After `abort`, or an error in a
    `with`, nothing does."""

    def __init__(self, call: Call, site: Site, path: str, upload: int, block_size: int) -> None:
        self.name = path
        self._call = call
        self._site = site
        self._upload = upload
        self._block_size = block_size
        self._block: BlockWriter | None = None
        self._written: list[WrittenBlock] = []
        self._waiting = bytearray()
        self._size_bytes = 0

    def resume(self, block: Block, tail: bytes) -> None:
        """Begin by filling up the file's last block."""
        self._block = BlockWriter(self._site, block, tail)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size_bytes

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError(f"{self.name} is closed.")
        view = memoryview(data).cast("B") if len(data) else memoryview(b"")
        self._size_bytes += len(view)
        try:
            if len(view) < PIECE_BYTES // 8:
                self._waiting += view
                if len(self._waiting) >= PIECE_BYTES // 4:
                    self._send_waiting()
            else:
                self._send_waiting()
                self._send(view)
        except BaseException:
            self.abort()
            raise
        return len(view)

    def close(self) -> None:
        if self.closed:
            return
        try:
            self._send_waiting()
            self._finish_block()
            self._call("finish_upload", self.name, self._upload, self._written)
        except BaseException:
            self.abort()
            raise
        super().close()

    def abort(self) -> None:
        if not self.closed:
            self.__del__()
            with contextlib.suppress(OSError):  # Then the name node drops it in time.
                self._call("drop_upload", self._upload)

    def __exit__(self, kind: object, *exception: object) -> None:
        self.abort() if kind else self.close()

    def __del__(self) -> None:
        """Unlike other files, one that was forgotten is not closed: it may be half written."""
        super().close()
        if self._block:
            self._block.close()

    def _send_waiting(self) -> None:
        waiting, self._waiting = self._waiting, bytearray()
        self._send(memoryview(waiting))

    def _send(self, data: memoryview) -> None:
        while data:
            self._block = self._block or self._new_block()
            size = min(len(data), PIECE_BYTES, self._block_size - self._block.length)
            self._block.write(data[:size])
            self._site.tally("HDFS_BYTES_WRITTEN", size)
            data = data[size:]
            if self._block.length == self._block_size:
                self._finish_block()

    def _new_block(self) -> BlockWriter:
        """If a node that was chosen has just died, it is now a suspect, and others are chosen."""
        for retries in range(_PLACEMENTS_PER_BLOCK):
            where = self._site.node, replicas.suspects()
            fields = self._call("add_block", self.name, self._upload, *where, fresh=retries > 0)
            writer = BlockWriter(self._site, Block.from_json(fields))
            if not writer.problems or retries == _PLACEMENTS_PER_BLOCK - 1:
                break
            writer.close()
        return writer

    def _finish_block(self) -> None:
        if self._block:
            self._written.append(self._block.finish())
            self._block = None
