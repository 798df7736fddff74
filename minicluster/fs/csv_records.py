"""Where CSV records begin in a file's bytes, given that a quoted field may hold line ends.

The master cuts files and tasks read them by these same rules. Fields are parsed by Arrow.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from minicluster.fs import text

HEAD_BYTES = 64 * 1024
# A BOM, and the line with which Excel is told the delimiter.
_MARKS = re.compile(rb"(?:\xef\xbb\xbf)?(?:sep=([^\r\n\"])(?:\r\n?|\n))?")
_FIRST_RECORD = re.compile(rb'(?:"[^"]*+"|[^\r\n])*+')
_DELIMITERS = (b",", b";", b"\t", b"|")
_SCAN_BYTES = 2**18
_LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|$)")
_QUOTED = re.compile(rb'"[^"]*"')
_OPENING_LINES = 20  # Where a header is looked for.


class Dialect(NamedTuple):
    """What the job says of its files."""

    delimiter: str | None = None
    header: bool = True
    skip_lines: int = 0
    declared: Sequence[str] = ()  # The columns of its schema.


class UnclearDelimiter(Exception):
    """The text says which ones it might be."""


def read_preamble(head: bytes, dialect: Dialect) -> tuple[int, bytes]:
    """Where the first record starts in `head`, the file's first lines; and the delimiter."""
    start, known = _marks(head, dialect)
    empty_rows = re.compile(
        rb"(?: *[\r\n]|[%b]+[\r\n])*+" % re.escape(known or b"".join(_DELIMITERS))
    )
    preamble = empty_rows.match(head, _past_title(head, start, known, dialect))
    assert preamble
    if known:
        return preamble.end(), known
    line = _FIRST_RECORD.match(head, preamble.end())
    assert line
    bare = _QUOTED.sub(b"", line[0])
    used = [delimiter for delimiter in _DELIMITERS if delimiter in bare]
    if all(bare.count(b",") > bare.count(other) for other in used if other != b","):
        return preamble.end(), b","
    # In a row of data, unlike a header, a lone semicolon may well be text.
    if dialect.header and len(used) == 1:
        return preamble.end(), used[0]
    raise UnclearDelimiter(" or ".join(repr(d.decode()) for d in dict.fromkeys([b",", *used])))


def _marks(head: bytes, dialect: Dialect) -> tuple[int, bytes | None]:
    """Where they end, and the delimiter if they or the job name it."""
    marks = _MARKS.match(head)
    assert marks
    return marks.end(), dialect.delimiter.encode() if dialect.delimiter else marks[1]


def _past_title(head: bytes, start: int, known: bytes | None, dialect: Dialect) -> int:
    """Past the lines to skip, and any others above one that names all the schema's columns."""
    lines = list(
        itertools.islice(
            _LINE.finditer(head, start), dialect.skip_lines, dialect.skip_lines + _OPENING_LINES
        )
    )
    if dialect.header and dialect.declared:
        wanted = {name.casefold() for name in dialect.declared}
        for line, delimiter in itertools.product(lines, [known] if known else _DELIMITERS):
            cells = (
                cell.strip(b' "').decode(errors="replace") for cell in line[1].split(delimiter)
            )
            above = head[lines[0].start() : line.start()]
            if wanted <= set(map(str.casefold, cells)) and _is_title(above, delimiter, len(wanted)):
                return line.start()
    return lines[0].start() if lines else len(head)


def _is_title(above: bytes, delimiter: bytes, names_found: int) -> bool:
    """Not the first part of a header that wraps, nor a table whose next row holds a name."""
    if ends_in_quotes(above, delimiter, False):
        return False
    lines = _QUOTED.sub(b"q", above).splitlines()
    return names_found > 1 or not any(delimiter in line.strip(b" " + delimiter) for line in lines)


def title_lines(head: bytes, dialect: Dialect) -> int:
    """The lines to skip, if `head` opens with lines of one cell and goes on as a wider table."""
    start, known = _marks(head, dialect)
    delimiters = [known] if known else _DELIMITERS
    lines = _QUOTED.sub(b"q", head[start:]).splitlines()[:_OPENING_LINES]
    cells = [line.rstrip(b" " + b"".join(delimiters)) for line in lines]
    title = list(itertools.takewhile(lambda c: not any(map(c.__contains__, delimiters)), cells))
    table = [line for line, filled in zip(lines, cells, strict=True) if filled]
    table = table[sum(map(bool, title)) :]
    counts = ({line.count(delimiter) for line in table} for delimiter in delimiters)
    is_regular = len(table) > 1 and any(len(each) == 1 and each != {0} for each in counts)
    return len(title) if any(title) and is_regular else 0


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
    file: BinaryIO, size_bytes: int, offsets: Sequence[int], dialect: Dialect
) -> list[int]:
    """A record start at or soon after each of the rising `offsets`, and past the first record."""
    head = next(text.whole_lines(text.read_range(file, 0, size_bytes, HEAD_BYTES)), b"")
    position, delimiter = read_preamble(head, dialect)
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
