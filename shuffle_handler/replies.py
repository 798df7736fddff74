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

from shuffle_handler.blocks import Bytes, Damaged
from shuffle_handler.files import read_exactly, read_once
from shuffle_handler.index import IndexCache
from shuffle_handler.lookup import ReadAt, damage, find
from shuffle_handler.protocol import DATA, ENTRY, FAILED, Found, Request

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
        self._found: list[Found] = []
        self._joined_bytes = 0

    @property
    def block_bytes(self) -> int:
        return sum([length for _, offset, length, _ in self._found if offset != FAILED])

    async def look_up(self) -> None:
        try:
            self._look_up_rest(_read_cached)
        except BlockingIOError:
            await asyncio.to_thread(self._look_up_rest, read_exactly)

    def _look_up_rest(self, read: ReadAt) -> None:
        rest = self._request._replace(outputs=self._request.outputs[len(self._found) :])
        for found in find(self._indexes, self._folder, rest, read, self._joins):
            self._found.append(found)

    def _joins(self, length: int) -> bool:
        if length >= _SENDFILE_FROM_BYTES or self._joined_bytes >= _JOINED_BYTES:
            return False
        self._joined_bytes += length
        return True

    async def send(self, http: web.BaseRequest) -> web.StreamResponse:
        entries = [ENTRY.pack(salt, offset, length) for salt, offset, length, _ in self._found]
        contents = [content for _, _, _, content in self._found if content is not None]
        if len(contents) == len(entries):
            return web.Response(body=b"".join([*entries, *contents]))
        response = web.StreamResponse()
        response.content_length = sum(ENTRY.size + length for _, _, length, _ in self._found)
        try:
            await response.prepare(http)
            waiting: list[Bytes] = [*entries]
            for name, (_, offset, length, content) in zip(
                self._request.outputs, self._found, strict=True
            ):
                if content is None:
                    await _write(response, b"".join(waiting))
                    waiting = []
                    path = f"{self._folder}/{name}{DATA}"
                    await _send_range(http, response, _FileRange(path, offset, length))
                else:
                    waiting.append(content)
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
