"""Read lines of text. Arrow is imported only by a task that asks for batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from task_runtime.formats.blocks import Block, read_blocks
from task_runtime.formats.source import ROW_RUN_BYTES, SourceInput

if TYPE_CHECKING:
    import pyarrow as pa


class TextInput(SourceInput):
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding

    def _read_rows(self) -> Iterator[list[str]]:
        for block in self._blocks():
            yield split_lines(block)

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        # Small blocks are taken apart in the cache, and many small files share a batch.
        blocks: list[Block] = []
        size_bytes, batch_bytes = 0, self._batch_bytes
        for block in self._blocks():
            blocks.append(block)
            size_bytes += len(block.data)
            if size_bytes >= batch_bytes:
                yield _batch_of(blocks)
                blocks, size_bytes = [], 0
        if blocks:
            yield _batch_of(blocks)

    def _empty_schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema([("line", pa.string())])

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


def _batch_of(blocks: list[Block]) -> pa.RecordBatch:
    import numpy as np
    import pyarrow as pa

    contents, ends, size_bytes = [], [np.zeros(1, np.int64)], 0
    for block in blocks:
        data = block.data
        if not data.isascii():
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
    lines = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    return pa.RecordBatch.from_arrays([lines], ["line"])
