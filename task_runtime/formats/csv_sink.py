"""Write CSV parts. Values are spelled as in a text sink, and quoted only where they must be."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from minicluster.api.errors import FatalError
from minicluster.fs import text
from minicluster.fs.outputs import Destination
from task_runtime.formats import cells
from task_runtime.formats.part import create_stream
from task_runtime.formats.table_sink import PartWriter, TableOutput
from task_runtime.formats.text_sink import cell
from task_runtime.records import arrays

_READ_BACK_BYTES = 16 * 2**20


class CsvOutput(TableOutput):
    def __init__(
        self,
        destination: Destination,
        schema: pa.Schema | None,
        delimiter: str,
        header: bool,
        compression: str | None,
    ) -> None:
        super().__init__(destination, ".csv" + text.EXTENSIONS.get(compression or "", ""), schema)
        self._delimiter = delimiter
        self._header = header
        self._compression = compression

    def _stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        # All text, so that only the names need to agree, and a column may mix types.
        return pa.record_batch([cells.as_text(c) for c in batch.columns], batch.schema.names)

    def _undeclared_array(self, name: str, values: Sequence[Any]) -> pa.Array:
        texts = [v if v is None else cell(v).encode(errors="surrogateescape") for v in values]
        return pa.array(texts, pa.binary())

    def _create(self, path: str, schema: pa.Schema) -> PartWriter:
        writer = _Writer(create_stream(path, self._compression), self._delimiter.encode())
        if self._header:
            writer.write_header(schema.names)
        return writer

    def _read_back(self, path: str) -> Iterator[pa.RecordBatch]:
        if not self._header:
            raise FatalError(
                "Rows with different columns were written to a CsvSink with header=False, where "
                "no reader could tell them apart. Give the sink a schema=."
            )
        parse = pa.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True)
        read = pa.csv.ReadOptions(use_threads=False, block_size=_READ_BACK_BYTES)

        def stream() -> pa.NativeFile:
            return pa.input_stream(self._files.open_arrow(path), self._compression)

        convert = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(
                pa.csv.open_csv(stream(), read, parse).schema.names, pa.binary()
            ),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        yield from pa.csv.open_csv(stream(), read, parse, convert)


class _Writer:
    def __init__(self, stream: Any, delimiter: bytes) -> None:
        self._stream = stream
        self._delimiter = delimiter

    def write_header(self, names: Sequence[str]) -> None:
        # A reader takes the delimiter from the header, and trims names that are not quoted.
        special = b",;\t|" + self._delimiter + b" " * any(n != n.strip() for n in names)
        quoted = _quote(pa.array(names, pa.binary()), special).to_pylist()
        self._stream.write(self._delimiter.join(quoted) + b"\n")

    def write(self, table: pa.Table) -> None:
        for batch in cells.pieces(table):
            fields = [_quote(column, self._delimiter) for column in batch.columns]
            if all(field.null_count for field in fields):
                # A row of nothing but None must not look like an empty row, which readers skip.
                blank = functools.reduce(pc.and_, map(pc.is_null, fields))
                fields[0] = pc.if_else(blank, b'""', fields[0])
            filled = [field.fill_null(b"") if field.null_count else field for field in fields]
            self._stream.write(cells.lines(filled, self._delimiter))

    def close(self) -> None:
        self._stream.close()


def _quote(column: pa.Array, delimiters: bytes) -> pa.Array:
    """An empty string is quoted too, which sets it apart from None."""
    special = b'"\r\n' + delimiters
    lengths = np.diff(arrays.offsets_and_data(column)[0])
    needed = arrays.from_booleans(lengths == 0)
    if cells.may_contain(column, special):
        pattern = "[" + "".join(f"\\x{byte:02x}" for byte in special) + "]"
        needed = pc.or_(needed, pc.match_substring_regex(column, pattern))
        column = pc.replace_substring(column, '"', '""')
    if not needed.true_count:
        return column
    return pc.if_else(needed, cells.concatenate(b'"', column, b'"'), column)
