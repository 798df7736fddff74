"""Where lines begin in a file's bytes.

The master cuts files and tasks read them by these same rules. A line ends with LF, CRLF or CR.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

EXTENSIONS = {"gzip": ".gz", "bz2": ".bz2", "zstd": ".zst"}
MAX_RECORD_BYTES = 256 * 2**20
LINE_END = re.compile(rb"\r\n?|\n")

_COMPRESSIONS = {extension: name for name, extension in EXTENSIONS.items()} | {".zstd": "zstd"}
# In these, a byte that looks like a line end or a quote always is one.
_SPLITTABLE_ENCODINGS = ("utf-8", "ascii", "iso8859-", "cp125")
_PROBE_BYTES = 8 * 1024


class RecordTooLong(Exception):
    """No record ended within MAX_RECORD_BYTES."""


def compression_of(path: str) -> str | None:
    return _COMPRESSIONS.get(os.path.splitext(path)[1].lower())


def is_splittable(path: str, encoding: str) -> bool:
    return not compression_of(path) and encoding.startswith(_SPLITTABLE_ENCODINGS)


def line_start(file: BinaryIO, offset: int, limit: int | None = None) -> int:
    """The first line start at or after `offset`, or the file's end. Gives up past `limit`."""
    if offset == 0:
        return 0
    position = file.seek(offset - 1)
    while (limit is None or position < limit) and (probe := file.read(_PROBE_BYTES)):
        if found := LINE_END.search(probe):
            cut_crlf = found[0] == b"\r" and found.end() == len(probe) and file.read(1) == b"\n"
            return position + found.end() + cut_crlf
        position += len(probe)
    return position


def read_range(file: BinaryIO, start: int, end: int, chunk_bytes: int) -> Iterator[bytes]:
    file.seek(start)
    while start < end:
        chunk = file.read(min(chunk_bytes, end - start))
        if not chunk:
            raise EOFError("the file became shorter while the job ran")
        start += len(chunk)
        yield chunk


def whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only between lines."""
    pending: list[bytes | memoryview] = []
    pending_bytes = 0
    for chunk in chunks:
        # A CR at the very end may be half of a CRLF.
        cut = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if cut:
            yield b"".join([*pending, memoryview(chunk)[:cut]])
            pending, pending_bytes = [], 0
        pending.append(chunk[cut:])
        pending_bytes += len(chunk) - cut
        if pending_bytes > MAX_RECORD_BYTES:
            raise RecordTooLong
    if pending_bytes:
        yield b"".join(pending)
