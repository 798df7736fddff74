"""Where lines and CSV records begin in a file's bytes.

The master cuts files and tasks read them by these same rules. A line ends with LF, CRLF or CR.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator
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


def ends_in_quotes(lines: bytes, delimiter: bytes, began_in_quotes: bool) -> bool:
    """Whether a quoted CSV field is still open after `lines`.

    An even run of quotes changes nothing. An odd run at the start of a field opens one or closes
    one. An odd run elsewhere closes one or is plain text, as in `5" disk`: either way none is
    open after it. So reading backwards seldom has far to go.
    """
    flipped = False
    end = len(lines)
    while (last := lines.rfind(b'"', 0, end)) >= 0:
        end = last
        while lines[end - 1 : end] == b'"':
            end -= 1
        if (last - end) % 2 == 0:
            if end and lines[end - 1 : end] not in (delimiter, b"\n", b"\r"):
                return flipped
            flipped = not flipped
    return began_in_quotes != flipped


def csv_record_finder(file: BinaryIO, delimiter: bytes) -> Callable[[int], int]:
    """A function from rising offsets to the first record start at or after each."""
    file.seek(0)
    position = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0

    def record_start(offset: int) -> int:
        nonlocal position
        in_quotes = False
        while position < offset or in_quotes:
            end = line_start(file, max(offset, position + 1))
            if end == position:
                break
            for lines in whole_lines(read_range(file, position, end, 2**18)):
                in_quotes = ends_in_quotes(lines, delimiter, in_quotes)
            position = end
        return position

    return record_start
