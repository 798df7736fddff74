"""Read a split of a text file as blocks of whole lines in UTF-8, whatever its encoding on disk."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from minicluster.api.errors import FatalError
from minicluster.fs import filesystem, text
from minicluster.fs.inputs import FileSplit

_RECOUNT_BYTES = 2**20


class Block(NamedTuple):
    """Knows its place, so that an error can name the line."""

    data: bytes
    split: FileSplit
    encoding: str
    offset: int  # In the split's blocks, joined.

    def decode(self) -> str:
        try:
            return self.data.decode()
        except UnicodeDecodeError as error:
            raise self.error(
                error.start,
                f"these bytes are not valid {self.encoding}. Give the source the file's "
                "encoding, such as encoding='cp1252' or encoding='utf-16'",
            ) from None

    def error(self, position: int, problem: str) -> FatalError:
        """Counts lines from the start of the file, which only an error is worth."""
        path = self.split.path
        line = 1 + count_lines(self.data[:position])
        if self.split.start:
            before = read_blocks(
                self.split._replace(start=0, end=self.split.start), self.encoding, _RECOUNT_BYTES
            )
            line += sum(count_lines(block.data) for block in before)
        if self.offset:
            for block in read_blocks(self.split, self.encoding, _RECOUNT_BYTES):
                line += count_lines(block.data[: self.offset - block.offset])
                if block.offset + len(block.data) >= self.offset:
                    break
        return FatalError(f"{path}, line {line}: {problem}.")


def read_blocks(split: FileSplit, encoding: str, block_bytes: int) -> Iterator[Block]:
    """The lines that start in the split, with their ends and without a BOM. Not yet validated."""
    chunks = _read_chunks(split, block_bytes)
    if encoding != "utf-8":
        chunks = _transcode(chunks, encoding)
    offset = 0
    try:
        for data in text.whole_lines(chunks):
            if offset == split.start == 0:
                data = data.removeprefix(codecs.BOM_UTF8)
            if data:
                yield Block(data, split, encoding, offset)
            offset += len(data)
    except text.RecordTooLong:
        raise FatalError(
            f"{split}: a line is longer than the limit of {text.MAX_RECORD_BYTES >> 20} MiB. "
            "Check that this is a text file."
        ) from None
    except UnicodeError as error:
        raise FatalError(f"{split.path} is not {encoding}: {error}. Check encoding=.") from None
    except (OSError, EOFError) as error:
        raise OSError(f"Cannot read {split}: {error}") from None


def _read_chunks(split: FileSplit, chunk_bytes: int) -> Iterator[bytes]:
    files = filesystem(split.path)
    if split.start == split.end:
        return
    if compression := text.compression_of(split.path):
        import pyarrow as pa

        with pa.CompressedInputStream(files.open_arrow(split.path), compression) as stream:
            yield from iter(lambda: stream.read(chunk_bytes), b"")
        return
    with files.open(split.path) as file:
        start = text.line_start(file, split.start, limit=split.end)
        if start < split.end:
            end = max(text.line_start(file, split.end), split.end)
            yield from text.read_range(file, start, end, chunk_bytes)


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    """Lets bytes that cannot be decoded through, to be reported with their line by `decode`."""
    assert isinstance(error, UnicodeDecodeError)
    return "\udc80", error.end  # A lone surrogate, which is never valid.


codecs.register_error("minicluster.mark", _mark_bad_bytes)


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    for decoded in codecs.iterdecode(chunks, encoding, "minicluster.mark"):
        yield decoded.encode(errors="surrogatepass")


def count_lines(data: bytes) -> int:
    returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + returns
