"""Read lines of text. Arrow is imported only by a task that asks for batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from minicluster.fs.inputs import FileSplit
from task_runtime.formats.blocks import Block, count_lines, read_blocks
from task_runtime.formats.source import RECORDS, ROW_RUN_BYTES, SourceInput

if TYPE_CHECKING:
    import pyarrow as pa

_RAW_BLOCK_BYTES = 2**20


class TextInput(SourceInput):
    def __init__(self, encoding: str | None) -> None:
        self._as_bytes = encoding is None
        self._encoding = encoding or "utf-8"

    @property
    def splits(self) -> Sequence[FileSplit]:
        """The pieces of files that this task reads."""
        return self._ctx.splits

    def blocks(self, split: FileSplit) -> Iterator[bytes]:
        """The lines of one of `splits`, many at a time and with their ends, as for a pipe."""
        for block in read_blocks(split, self._encoding, min(_RAW_BLOCK_BYTES, self._batch_bytes)):
            if not self._as_bytes:
                block.decode()
            self._ctx.task.keep_alive()
            unended = not block.data.endswith((b"\n", b"\r"))
            self._ctx.counters.add(RECORDS, count_lines(block.data) + unended)
            yield block.data

    def _read_rows(self) -> Iterator[list[str] | list[bytes]]:
        for block in self._blocks():
            yield block.data.splitlines() if self._as_bytes else split_lines(block)

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        # Small blocks are taken apart in the cache, and many small files share a batch.
        blocks: list[Block] = []
        size_bytes, batch_bytes = 0, self._batch_bytes
        for block in self._blocks():
            blocks.append(block)
            size_bytes += len(block.data)
            if size_bytes >= batch_bytes:
                yield _batch_of(blocks, self._empty_schema())
                blocks, size_bytes = [], 0
        if blocks:
            yield _batch_of(blocks, self._empty_schema())

    def _empty_schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema([("line", pa.binary() if self._as_bytes else pa.string())])

    def _blocks(self) -> Iterator[Block]:
        block_bytes = min(ROW_RUN_BYTES, self._batch_bytes)
        for split in self._ctx.splits:
            yield from read_blocks(split, self._encoding, block_bytes)


def split_lines(block: Block) -> list[str]:
    """Not `splitlines`, which also cuts at form feeds and other characters within a line."""
    decoded = block.decode()
    if "\r" in decoded:
        decoded = decoded.replace("\r\n", "\n").replace("\r", "\n")
    lines = decoded.split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def _batch_of(blocks: list[Block], schema: pa.Schema) -> pa.RecordBatch:
    import numpy as np
    import pyarrow as pa

    kind = schema[0].type
    contents, ends, size_bytes = [], [np.zeros(1, np.int64)], 0
    for block in blocks:
        data = block.data
        if kind == pa.string() and not data.isascii():
            block.decode()
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data.endswith(b"\n"):
            data += b"\n"
        newlines = (np.frombuffer(data, np.uint8) == ord("\n")).nonzero()[0]
        ends.append(newlines - np.arange(-size_bytes, len(newlines) - size_bytes))
        contents.append(data.replace(b"\n", b""))
        size_bytes += len(contents[-1])
    offsets = np.concatenate(ends, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(contents))]
    lines = pa.Array.from_buffers(kind, len(offsets) - 1, buffers)
    return pa.RecordBatch.from_arrays([lines], ["line"])
