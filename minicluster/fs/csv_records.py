"""Where CSV records begin in a file's bytes, given that a quoted field may hold line ends.

The master cuts files and tasks read them by these same rules. Fields are parsed by Arrow.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import BinaryIO

from minicluster.fs import text

HEAD_BYTES = 64 * 1024
# A BOM, and the line with which Excel is told the delimiter.
_MARKS = re.compile(rb"(?:\xef\xbb\xbf)?(?:sep=([^\r\n\"])(?:\r\n?|\n))?")
_FIRST_RECORD = re.compile(rb'(?:"[^"]*+"|[^\r\n])*+')
_DELIMITERS = (b",", b";", b"\t", b"|")
_SCAN_BYTES = 2**18


class UnclearDelimiter(Exception):
    """The text says which ones it might be."""


def read_preamble(head: bytes, given: str | None, header: bool) -> tuple[int, bytes]:
    """Where the first record starts in `head`, the file's first lines; and the delimiter."""
    marks = _MARKS.match(head)
    assert marks
    known = given.encode() if given else marks[1]
    empty_rows = re.compile(
        rb"(?: *[\r\n]|[%b]+[\r\n])*+" % re.escape(known or b"".join(_DELIMITERS))
    )
    preamble = empty_rows.match(head, marks.end())
    assert preamble
    if known:
        return preamble.end(), known
    line = _FIRST_RECORD.match(head, preamble.end())
    assert line
    bare = re.sub(rb'"[^"]*"', b"", line[0])
    used = [delimiter for delimiter in _DELIMITERS if delimiter in bare]
    if all(bare.count(b",") > bare.count(other) for other in used if other != b","):
        return preamble.end(), b","
    # In a row of data, unlike a header, a lone semicolon may well be text.
    if header and len(used) == 1:
        return preamble.end(), used[0]
    raise UnclearDelimiter(" or ".join(repr(d.decode()) for d in dict.fromkeys([b",", *used])))


def ends_in_quotes(lines: bytes, delimiter: bytes, began_in_quotes: bool) -> bool:
    """Whether a quoted field is still open after `lines`.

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


def record_starts(
    file: BinaryIO, size_bytes: int, offsets: Sequence[int], given: str | None, header: bool
) -> list[int]:
    """A record start at or soon after each of the rising `offsets`, and past the first record."""
    head = next(text.whole_lines(text.read_range(file, 0, size_bytes, HEAD_BYTES)), b"")
    position, delimiter = read_preamble(head, given, header)
    if position == len(head):
        return []
    starts = []
    for offset in [position + 1, *offsets]:
        in_quotes = False
        while position < size_bytes and (position < offset or in_quotes):
            # Line by line at first. Growing steps get through a huge or unclosed field quickly.
            target = max(offset, position + 1 + (position - offset) // 8)
            end = text.line_start(file, min(target, size_bytes))
            for lines in text.whole_lines(text.read_range(file, position, end, _SCAN_BYTES)):
                in_quotes = ends_in_quotes(lines, delimiter, in_quotes)
            position = max(end, position + 1)
        starts.append(position)
    return starts[1:]
