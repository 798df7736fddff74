"""Read CSV with Arrow's parser, a block of whole records at a time. No type is ever guessed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from minicluster.api.errors import FatalError
from minicluster.fs import csv_records, text
from minicluster.fs.inputs import FileSplit
from task_runtime.formats.blocks import Block, count_lines, read_blocks
from task_runtime.formats.dates import read_date
from task_runtime.formats.source import SourceInput

_BLOCK_BYTES = 2**20
_QUOTED = rb'"(?:[^"]++|"")*+"'
_ROW_NUMBER = re.compile(r"Row #(\d+): ")
_COLUMN_NUMBER = re.compile(r"In CSV column #(\d+): ")


class _Layout(NamedTuple):
    """What a file's first lines say."""

    delimiter: bytes
    schema: pa.Schema
    unnamed: int  # Columns past the schema's, which delimiters at the end of each line make.
    padded: bool  # Typed with a space after each delimiter.
    data_offset: int  # Where the records after the header begin.


class CsvInput(SourceInput):
    def __init__(
        self,
        encoding: str,
        dialect: csv_records.Dialect,
        schema: pa.Schema | None,
        sample: FileSplit | None,
    ) -> None:
        self._encoding = encoding
        self._dialect = dialect
        self._declared = schema or pa.schema([])
        self._sample = sample

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        for split in self._ctx.splits:
            if layout := self._layout_of(split):
                blocks = read_blocks(split, self._encoding, min(self._batch_bytes, _BLOCK_BYTES))
                skip = 0 if split.start else layout.data_offset
                for block in _whole_records(blocks, layout.delimiter, skip):
                    yield from _table_of(block, layout).to_batches()

    def _empty_schema(self) -> pa.Schema:
        for split in (*self._ctx.splits, self._sample):
            if split and (layout := self._layout_of(split)):
                return layout.schema
        return self._declared

    def _layout_of(self, split: FileSplit) -> _Layout | None:
        """None for a file with no record."""
        whole = split._replace(start=0, end=split.file_bytes)
        blocks = read_blocks(whole, self._encoding, csv_records.HEAD_BYTES)
        dialect = self._dialect
        for head in blocks:
            head.decode()
            try:
                start, delimiter = csv_records.read_preamble(head.data, dialect)
            except csv_records.UnclearDelimiter as choices:
                raise FatalError(
                    f"The delimiter of {split.path} could be {choices}. Say which, with delimiter=."
                ) from None
            if start < len(head.data):
                break
            skipped = count_lines(head.data)
            dialect = dialect._replace(skip_lines=max(0, dialect.skip_lines - skipped))
        else:
            return None
        self._refuse_title(head, start)
        first = next(
            _whole_records(itertools.chain([head], blocks), delimiter, head.offset + start)
        )
        record = next(_records(first.data, delimiter))[0]
        bare = re.sub(_QUOTED, b"q", record)
        padded = self._dialect.header and 0 < bare.count(delimiter) == bare.count(delimiter + b" ")
        parse = pa.csv.ParseOptions(delimiter=delimiter.decode())
        line = (_unpadded(record, delimiter) if padded else record) + b"\n"
        names = _parse(line, None, parse, None).schema.names
        if b'"' not in record:
            names = [name.strip(" ") for name in names]
        data_offset = first.offset + len(record) * self._dialect.header
        width = len(names)
        while self._dialect.header and len(names) > 1 and not names[-1]:
            names.pop()
        schema = self._schema_for(names, first)
        return _Layout(delimiter, schema, width - len(names), padded, data_offset)

    def _refuse_title(self, head: Block, start: int) -> None:
        """Unless the job has said where the header is, a lone cell there could be either."""
        if not self._dialect.header or self._dialect.skip_lines or self._declared:
            return
        if lines := csv_records.title_lines(head.data, self._dialect):
            raise head.error(
                start,
                f"this looks like a title above the header. If so, give skip_lines={lines}. "
                "If the file has this one column, name it in schema=",
            )

    def _schema_for(self, first_record: list[str], place: Block) -> pa.Schema:
        declared = self._declared.names
        names = first_record
        if not self._dialect.header:
            names = [declared[i] if i < len(declared) else f"f{i}" for i in range(len(names))]
        elif respelled := {name.casefold(): name for name in declared if name not in names}:
            names = [n if n in declared else respelled.get(n.casefold(), n) for n in names]
        for name in names:
            if names.count(name) > 1:
                raise place.error(
                    0,
                    f"the header names more than one column {name!r}. Give each its own name, "
                    "or skip_lines= for a title, or header=False if there is none",
                )
        for name in declared:
            if name not in names:
                raise place.error(0, f"the schema has {name!r}, but the columns here are {names}")
        types = dict(zip(declared, self._declared.types, strict=True))
        return pa.schema({name: types.get(name, pa.string()) for name in names})


def _whole_records(blocks: Iterator[Block], delimiter: bytes, skip: int) -> Iterator[Block]:
    """Drops the first `skip` bytes, and joins blocks that end inside a quoted field."""
    pending: list[Block] = []
    in_quotes = False
    for block in blocks:
        if block.offset < skip:
            block = block._replace(data=block.data[skip - block.offset :], offset=skip)
        pending.append(block)
        in_quotes = csv_records.ends_in_quotes(block.data, delimiter, in_quotes)
        if in_quotes and block.offset - pending[0].offset > text.MAX_RECORD_BYTES:
            break
        if not in_quotes:
            if data := b"".join([piece.data for piece in pending]):
                yield pending[0]._replace(data=data)
            pending = []
    if in_quotes:
        data = pending[0].data
        records = (found.start() for found in _records(data, delimiter))
        raise pending[0].error(
            max(records, default=0),
            'a quote opens in this record and never closes. Inside quotes, write " as ""',
        )


def _records(data: bytes, delimiter: bytes) -> Iterator[re.Match[bytes]]:
    """Each record that is not an empty line, without its line end. Slow: not for every block."""
    escaped = re.escape(delimiter)
    field = rb'(?:"(?:[^"]++|"")*+"?)?[^\r\n%b]*+' % escaped
    return re.finditer(rb"(?=[^\r\n])%b(?:%b%b)*+" % (field, escaped, field), data)


def _table_of(block: Block, layout: _Layout) -> pa.Table:
    if not block.data.isascii():
        block.decode()
    if layout.padded:
        block = block._replace(data=_unpadded(block.data, layout.delimiter))
        if csv_records.ends_in_quotes(block.data, layout.delimiter, False):
            raise block.error(0, "a quoted value below follows a space. Remove such spaces")
    try:
        table = _parse_records(block.data, layout)
        if table.num_columns == 1 or not _may_have_empty_rows(table):
            return _named_columns(table, block, layout)
    except pa.ArrowInvalid:
        pass
    # The slow way, without the empty rows that spreadsheets save as bare delimiters, and with
    # dates in other spellings.
    records = _records(block.data, layout.delimiter)
    kept = [record for record in records if not _is_empty(record[0], layout.delimiter)]
    starts = [record.start() for record in kept]
    dated = [field for field in layout.schema if pa.types.is_date(field.type)]
    as_text = pa.schema(f.with_type(pa.string()) if f in dated else f for f in layout.schema)
    try:
        data = b"\n".join([*(record[0] for record in kept), b"", b""])
        table = _parse_records(data, layout._replace(schema=as_text))
    except pa.ArrowInvalid as error:
        raise _locate(str(error), block, layout, starts) from None
    for field in dated:
        dates = _dates(table[field.name].to_pylist(), field, block, starts)
        table = table.set_column(layout.schema.get_field_index(field.name), field.name, dates)
    return _named_columns(table, block, layout)


def _dates(texts: list[str], field: pa.Field, block: Block, starts: list[int]) -> pa.Array:
    dates = list(map(read_date, texts))
    for given, date, start in zip(texts, dates, starts, strict=False):
        if given and not date:
            raise block.error(
                start,
                f"column {field.name!r}: {given[:80]!r} is no date, or could be more than one. "
                "Write it as 2024-12-31, or leave the column out of the schema",
            )
    return pa.array(dates, field.type)


def _named_columns(table: pa.Table, block: Block, layout: _Layout) -> pa.Table:
    width = len(layout.schema)
    for number, column in enumerate(table.columns[width:], width + 1):
        if column.null_count < len(column):
            raise block.error(
                0,
                f"column {number} has values from here on, but no name in the header. Name it, "
                "or give header=False and skip_lines=1",
            )
    return table.select(range(width))


def _is_empty(record: bytes, delimiter: bytes) -> bool:
    return not record.strip(delimiter if delimiter in record else b" \t")


def _unpadded(data: bytes, delimiter: bytes) -> bytes:
    return re.sub(rb"(%b)|(%b) +" % (_QUOTED, re.escape(delimiter)), rb"\1\2", data)


def _may_have_empty_rows(table: pa.Table) -> bool:
    empty = None
    for column in table.columns:
        if column.type == pa.string():
            here = pc.equal(pc.binary_length(column), 0)
        elif column.null_count:
            here = pc.is_null(column)
        else:
            return False
        empty = here if empty is None else pc.and_(empty, here)
        if not pc.any(empty).as_py():
            return False
    return True


def _locate(message: str, block: Block, layout: _Layout, starts: list[int]) -> FatalError:
    row, column = _ROW_NUMBER.search(message), _COLUMN_NUMBER.search(message)
    problem = _COLUMN_NUMBER.sub("", _ROW_NUMBER.sub("", message, count=1), count=1)[:300]
    if column:
        name = layout.schema.names[int(column[1])]
        problem = f"column {name!r}: {problem}. Correct it, or leave the column out of the schema"
    else:
        problem += (
            f". Every row needs the columns {layout.schema.names}; "
            f"a value that holds {layout.delimiter.decode()!r} needs quotes"
        )
    return block.error(starts[min(int(row[1]), len(starts)) - 1] if row else 0, problem)


def _parse_records(data: bytes, layout: _Layout) -> pa.Table:
    parse = pa.csv.ParseOptions(delimiter=layout.delimiter.decode())
    convert = pa.csv.ConvertOptions(column_types=layout.schema, null_values=[""], check_utf8=False)
    unnamed = [f"\0{number}" for number in range(layout.unnamed)]
    return _parse(data, layout.schema.names + unnamed, parse, convert)


def _parse(
    data: bytes,
    names: list[str] | None,
    parse: pa.csv.ParseOptions,
    convert: pa.csv.ConvertOptions | None,
) -> pa.Table:
    # As one block, so that Arrow never has to look for a record's start.
    read = pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
    return pa.csv.read_csv(pa.BufferReader(data), read, parse, convert)
