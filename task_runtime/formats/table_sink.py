"""What Parquet and CSV sinks share: all parts have one schema, and an empty task writes none.

With no declared schema it widens as records come, say when a column that was all None gets a
value. What was written under a narrower one is rewritten: by the task, or at commit.
"""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import pyarrow as pa

from minicluster.api.ports import OutputReport
from minicluster.fs.outputs import Destination
from task_runtime.formats import cells, columns
from task_runtime.formats.part import PartOutput
from task_runtime.formats.table_rows import RowGatherer
from task_runtime.records.columns import is_plain, to_values

_GROUP_BYTES = 16 * 2**20


class PartWriter(Protocol):
    def write(self, table: pa.Table) -> None: ...

    def close(self) -> None: ...


class TableOutput(PartOutput, RowGatherer):
    """A format gives `_create` and `_read_back`, and may store other types than it is given."""

    def __init__(self, destination: Destination, extension: str, schema: pa.Schema | None) -> None:
        super().__init__(destination, extension)
        self._declared = schema
        self._declared_names = schema.names if schema else None
        self._schema: pa.Schema | None = None
        self._group: list[pa.RecordBatch] = []
        self._group_bytes = 0
        self._writer: PartWriter | None = None
        self._writer_schema: pa.Schema | None = None
        self._start_columns(self._declared_names or ())

    def write(self, key: Any, value: Any = None) -> None:
        names = self._declared_names
        if names and (len(names) != 2 or type(key) is tuple):
            self.write_row(columns.pair_as_row(key, value, names))
            return
        if self._first_column:
            self.flush()
        RowGatherer.write(self, key, value)

    def accept(self, batch: pa.RecordBatch, pairs: bool) -> None:
        names = (pairs and self._declared_names) or batch.schema.names
        batch = pa.record_batch(list(map(self._plain, names, batch.columns)), names)
        for piece in cells.pieces(batch, self._group_limit):
            if piece.nbytes >= self._group_limit // 8:
                self._add(piece)
                self._write_group()
            else:
                # It will wait in memory, where the caller could change it or a slice pin much more.
                self._add(pa.record_batch([pa.concat_arrays([c]) for c in piece.columns], names))

    def close(self) -> OutputReport:
        self.flush()
        self._write_group()
        if self._writer is None or self._schema is None:
            return OutputReport()
        with self._writing():
            self._writer.close()
        return self._report(base64.b64encode(self._schema.serialize()).decode())

    def abort(self) -> None:
        if self._writer:
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
        super().abort()

    def reconcile(self, schemas: Mapping[str, str], spare_path: str) -> None:
        """For the committer: bring parts, given by path, to one schema. Safe to do again."""
        by_text = {
            text: pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
            for text in dict.fromkeys(schemas.values())
        }
        schema = columns.widen(list(by_text.values()))
        for path, text in schemas.items():
            if by_text[text] != schema:
                with self._writing():
                    self._copy(path, spare_path, schema).close()
                self._files.rename(spare_path, path)

    def _create(self, path: str, schema: pa.Schema) -> PartWriter:
        raise NotImplementedError

    def _read_back(self, path: str) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def _stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch

    def _undeclared_array(self, name: str, values: Sequence[Any]) -> pa.Array:
        return columns.to_array(name, values)

    @property
    def _group_limit(self) -> int:
        return min(_GROUP_BYTES, max(self._ctx.memory_bytes // 2, 2**16))

    def _plain(self, name: str, column: pa.Array) -> pa.Array:
        """A column of pickles or tuples, in a form that other programs can read."""
        if is_plain(column.type):
            return column
        if self._declared and name in self._declared.names:
            return columns.to_array(name, to_values(column), self._declared.field(name).type)
        return self._undeclared_array(name, to_values(column))

    def _add(self, batch: pa.RecordBatch) -> None:
        batch = self._stored(columns.conform(batch, self._declared) if self._declared else batch)
        if self._declared:
            self._schema = batch.schema
        elif self._schema is None or batch.schema != self._schema:
            self._schema = columns.widen([self._schema or batch.schema, batch.schema])
        size_bytes = batch.nbytes
        self._count(batch.num_rows, size_bytes)
        self._group.append(batch)
        self._group_bytes += size_bytes
        if self._group_bytes >= self._group_limit or len(self._group) >= 4096:
            self._write_group()

    def _write_group(self) -> None:
        if not self._group:
            return
        table = pa.Table.from_batches([columns.conform(b, self._schema) for b in self._group])
        self._group, self._group_bytes = [], 0
        with self._writing():
            if self._writer is None:
                self._writer = self._create(self._path, self._schema)
            elif self._writer_schema != self._schema:
                self._writer.close()
                narrow_path, self._path = self._path, self._new_path()
                self._writer = self._copy(narrow_path, self._path, self._schema)
                self._files.remove(narrow_path)
            self._writer_schema = self._schema
            self._writer.write(table)

    def _copy(self, source: str, target: str, schema: pa.Schema) -> PartWriter:
        writer = self._create(target, schema)
        for batch in self._read_back(source):
            writer.write(pa.Table.from_batches([columns.conform(batch, schema)]))
        return writer
