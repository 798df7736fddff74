"""Build and send the reply to a fetch, without making the node manager's loop wait for a disk.

What the page cache holds is read on the loop, which is far cheaper than a thread's round trip.
The kernel refuses such a read if it would have to wait, and then a thread takes over.
"""

from __future__ import annotations

import asyncio
import contextlib
import errno
import os
from typing import BinaryIO, NamedTuple

from aiohttp import web

from shuffle_handler.blocks import Damaged
from shuffle_handler.files import read_exactly, read_once
from shuffle_handler.index import IndexCache
from shuffle_handler.lookup import ReadAt, damage, load_index
from shuffle_handler.protocol import DATA, ENTRY, FAILED, Request

_SENDFILE_FROM_BYTES = 128 * 1024
# Small ranges are joined and written together, up to this much for each reply.
_JOINED_BYTES = 4 << 20
_CHUNK_BYTES = 8 << 20
_COPY_BYTES = 1 << 20
# A reader that takes nothing for this long is dropped. Its request for another node's reply, or
# a debugger, may well hold it up for less.
_STALL_SECONDS = 600
_NOWAIT = getattr(os, "RWF_NOWAIT", 0)


class _FileRange(NamedTuple):
    path: str
    offset: int
    length: int


class Reply:
    def __init__(self, folder: str, request: Request, indexes: IndexCache) -> None:
        self._folder = folder
        self._request = request
        self._indexes = indexes
        self._entries: list[bytes] = []
        self._parts: list[bytes | bytearray | _FileRange] = []
        self._joined_bytes = self._streamed_bytes = 0
        self.block_bytes = 0

    async def look_up(self) -> None:
        try:
            self._look_up_rest(_read_cached)
        except BlockingIOError:
            await asyncio.to_thread(self._look_up_rest, read_exactly)

    def _look_up_rest(self, read: ReadAt) -> None:
        outputs, partitions, keys = self._request
        for name in outputs[len(self._entries) :]:
            stem = f"{self._folder}/{name}"
            part: bytes | bytearray | _FileRange = b""
            try:
                index = load_index(self._indexes, stem, read)
                offset, length = index.locate(partitions, keys)
                if length >= _SENDFILE_FROM_BYTES or self._joined_bytes >= _JOINED_BYTES:
                    if os.stat(stem + DATA).st_size < offset + length:
                        raise Damaged(f"its data file ends before byte {offset + length}")
                    part = _FileRange(stem + DATA, offset, length)
                    self._streamed_bytes += length
                elif length:
                    fd = os.open(stem + DATA, os.O_RDONLY)
                    try:
                        part = read(fd, offset, length)
                    finally:
                        os.close(fd)
                    self._joined_bytes += length
                self._entries.append(ENTRY.pack(index.salt, offset, length))
                self.block_bytes += length
            except (Damaged, OSError) as error:
                part = damage(error).encode(errors="replace")
                self._entries.append(ENTRY.pack(0, FAILED, len(part)))
                self._joined_bytes += len(part)
            self._parts.append(part)

    async def send(self, http: web.BaseRequest) -> web.StreamResponse:
        if not self._streamed_bytes:
            small = [part for part in self._parts if not isinstance(part, _FileRange)]
            return web.Response(body=b"".join([*self._entries, *small]))
        response = web.StreamResponse()
        table_bytes = ENTRY.size * len(self._entries)
        response.content_length = table_bytes + self._joined_bytes + self._streamed_bytes
        try:
            await response.prepare(http)
            waiting: list[bytes | bytearray] = [*self._entries]
            for part in self._parts:
                if isinstance(part, _FileRange):
                    await _write(response, b"".join(waiting))
                    waiting = []
                    await _send_range(http, response, part)
                else:
                    waiting.append(part)
            await _write(response, b"".join(waiting))
        except (ConnectionError, TimeoutError):
            if http.transport is not None:
                http.transport.abort()
        return response


async def _write(response: web.StreamResponse, data: bytes | bytearray) -> None:
    if data:
        async with asyncio.timeout(_STALL_SECONDS):
            await response.write(data)


async def _send_range(
    http: web.BaseRequest, response: web.StreamResponse, part: _FileRange
) -> None:
    at, end = part.offset, part.offset + part.length
    # The length has been promised. If the file goes meanwhile, zeros stand in for the rest: they
    # fail this output's checksums, and the outputs after it still arrive.
    with contextlib.suppress(FileNotFoundError, Damaged), open(part.path, "rb", 0) as file:
        cached = True
        while at < end:
            sent = await _sendfile(http, file, at, min(end - at, _CHUNK_BYTES)) if cached else 0
            if not sent:
                cached = False  # Asking again would only have the kernel read ahead, and keep it.
                sent = min(end - at, _COPY_BYTES)
                data = await asyncio.to_thread(_read_or_damaged, file.fileno(), at, sent)
                await _write(response, data)
            at += sent
    for start in range(at, end, _COPY_BYTES):
        await _write(response, bytes(min(end - start, _COPY_BYTES)))


async def _sendfile(http: web.BaseRequest, file: BinaryIO, offset: int, count: int) -> int:
    """How much was sent. Nothing, if the bytes have to be read by a thread."""
    transport = http.transport
    if transport is None or transport.is_closing():
        raise ConnectionResetError
    if http.secure or os.environ.get("AIOHTTP_NOSENDFILE"):
        return 0
    try:
        # Pages are evicted in about the order written, so the ends speak for what lies between.
        _read_cached(file.fileno(), offset, 1)
        _read_cached(file.fileno(), offset + count - 1, 1)
        async with asyncio.timeout(_STALL_SECONDS):
            loop = asyncio.get_running_loop()
            return await loop.sendfile(transport, file, offset, count, fallback=False)
    except (BlockingIOError, asyncio.SendfileNotAvailableError):
        return 0


def _read_or_damaged(fd: int, offset: int, length: int) -> bytearray:
    try:
        read_once(fd, offset, memoryview(data := bytearray(length)))
        return data
    except OSError as error:
        raise Damaged(damage(error)) from None


def _read_cached(fd: int, offset: int, length: int) -> bytearray:
    """Raises BlockingIOError for any trouble. An ordinary read will tell what it is."""
    if _NOWAIT and length <= _JOINED_BYTES:
        data = bytearray(length)
        try:
            if os.preadv(fd, [data], offset, _NOWAIT) == length:
                return data
        except OSError:
            pass
    raise BlockingIOError(errno.EAGAIN, "The page cache does not hold these bytes.")
