"""Read JSON Lines: rows by Python's parser, which keeps them exact, and batches by Arrow's."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from minicluster.fs.inputs import FileSplit
from task_runtime.formats.blocks import Block, read_blocks
from task_runtime.formats.source import ROW_RUN_BYTES, SourceInput
from task_runtime.formats.text_source import split_lines

if TYPE_CHECKING:
    import pyarrow as pa

_scan = json.JSONDecoder().raw_decode


class JsonInput(SourceInput):
    def __init__(self, encoding: str, schema: pa.Schema | None, sample: FileSplit | None) -> None:
        self._encoding = encoding
        self._declared = schema
        self._sample = sample
        self._known = schema  # What the blocks so far have shown, so that batches agree.

    def _read_rows(self) -> Iterator[list[dict[str, Any]]]:
        for split in self._ctx.splits:
            yield from map(_objects, read_blocks(split, self._encoding, ROW_RUN_BYTES))

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        for split in self._ctx.splits:
            for block in read_blocks(split, self._encoding, min(self._batch_bytes, 2**21)):
                yield from self._table_of(block).to_batches()

    def _empty_schema(self) -> pa.Schema:
        import pyarrow as pa

        if self._sample:
            for block in read_blocks(self._sample, self._encoding, ROW_RUN_BYTES):
                return self._table_of(block).schema
        return self._declared or pa.schema([])

    def _table_of(self, block: Block) -> pa.Table:
        import pyarrow as pa

        if not block.data.isascii():
            block.decode()
        # Some versions of Arrow crash if the first line is no object.
        if not block.data.lstrip().startswith(b"{"):
            return self._table_by_python(block)
        try:
            try:
                table = _parse(block.data, self._known)
            except pa.ArrowInvalid:
                table = _parse(block.data, self._declared)
        except pa.ArrowInvalid:
            return self._table_by_python(block)
        declared = self._declared.names if self._declared else []
        inferred = [field for field in table.schema if field.name not in declared]
        fields = [*(self._declared or ()), *map(_without_timestamps, inferred)]
        if table.schema != pa.schema(fields):
            table = _parse(block.data, pa.schema(fields))
        # Some take the line `null` for a row, and all read an integer past int64 as a float.
        maybe_null_line = all(c.null_count for c in table.columns) and b"\nnull" in block.data
        if maybe_null_line or any(_may_be_rounded(table[field.name]) for field in inferred):
            return self._table_by_python(block)
        self._known = table.schema
        return table

    def _table_by_python(self, block: Block) -> pa.Table:
        """The slow way, which takes NaN and Infinity, rounds nothing and names any fault."""
        import pyarrow as pa

        from task_runtime.formats import columns

        objects = _objects(block)
        types = {field.name: field.type for field in self._declared or ()}
        names = dict.fromkeys(itertools.chain(types, *objects))
        try:
            batch = pa.record_batch(
                {
                    n: columns.to_array(n, [row.get(n) for row in objects], types.get(n))
                    for n in names
                }
            )
            schema = pa.schema({n: types.get(n, batch[n].type) for n in names})
            return pa.Table.from_batches([columns.conform(batch, schema)])
        except columns.Misfit as misfit:
            raise block.error(
                0,
                f"the objects from here on do not fit Arrow's columns. {misfit.problem}. "
                "Give the source a schema=, or read it by rows, which keeps each value as it is",
            ) from None


def _objects(block: Block) -> list[dict[str, Any]]:
    objects = []
    lines = split_lines(block)
    for line in lines:
        try:
            value, end = _scan(line)
        except ValueError:
            value, end = None, -1
        if end == len(line) and type(value) is dict:
            objects.append(value)
        elif line.strip():
            objects.append(_unusual_object(block, lines, line))
    return objects


def _unusual_object(block: Block, lines: list[str], line: str) -> dict[str, Any]:
    """A line that has spaces around its object, or else is wrong."""
    try:
        value = json.loads(line)
    except ValueError as error:
        problem = f"this is not JSON ({getattr(error, 'msg', error)})"
    else:
        if isinstance(value, dict):
            return value
        problem = f"this is a JSON {type(value).__name__}"
    position = sum(map(len, block.data.splitlines(keepends=True)[: lines.index(line)]))
    raise block.error(
        position, f'{problem}. Each line must hold one whole object, as in {{"a": 1}}'
    )


def _parse(data: bytes, schema: pa.Schema | None) -> pa.Table:
    import pyarrow as pa
    import pyarrow.json

    return pa.json.read_json(
        pa.BufferReader(data),
        pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pa.json.ParseOptions(explicit_schema=schema),
    )


def _without_timestamps(field: pa.Field) -> pa.Field:
    """Arrow takes text that looks like a date for one. Text stays text here."""
    import pyarrow as pa

    kind = field.type
    if pa.types.is_timestamp(kind):
        return field.with_type(pa.string())
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_without_timestamps(member) for member in kind]))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_without_timestamps(kind.value_field)))
    return field


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return _may_be_rounded(pc.list_flatten(column))
    return bool(
        pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
    )
