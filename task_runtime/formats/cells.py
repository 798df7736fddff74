"""Turn Arrow columns into the very text that `str` gives for their values, by kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from task_runtime.formats.columns import is_text
from task_runtime.formats.text_sink import cell
from task_runtime.records import arrays
from task_runtime.records.columns import to_values

_PIECE_BYTES = 2**20


def pieces(
    batch: pa.RecordBatch | pa.Table, piece_bytes: int = _PIECE_BYTES
) -> Iterator[pa.RecordBatch]:
    """Slices that are not empty and about `piece_bytes` at most."""
    if not isinstance(batch, pa.RecordBatch | pa.Table):
        raise TypeError(
            f"write_batch takes a pyarrow RecordBatch or Table, not a {type(batch).__name__}. "
            "Convert it with pyarrow.table(...), or use write_row."
        )
    for chunk in batch.to_batches() if isinstance(batch, pa.Table) else [batch]:
        step = max(1, chunk.num_rows * piece_bytes // max(chunk.nbytes, 1))
        for start in range(0, chunk.num_rows, step):
            yield chunk.slice(start, step)


def tab_separated(batch: pa.RecordBatch) -> memoryview:
    """A line per row, leaving out nulls."""
    columns = [as_text(column) for column in batch.columns]
    if not columns:
        return memoryview(b"\n" * batch.num_rows)
    if any(column.null_count for column in columns):
        line = columns[0]
        for column in columns[1:]:
            line = pc.coalesce(concatenate(line, b"\t", column), line, column)
        columns = [line.fill_null(b"")]
    return lines(columns, b"\t")


def lines(columns: Sequence[pa.Array], separator: bytes) -> memoryview:
    """The rows of text columns that have no nulls."""
    parts = [part for column in columns for part in (column, separator)]
    return row_by_row([*parts[:-1], b"\n"], len(columns[0]))


def row_by_row(parts: Sequence[pa.Array | bytes], rows: int) -> memoryview:
    """Each row's parts, end to end: text columns with no nulls, and bytes for every row.

    Taking from one array of them all is twice as fast as Arrow's join.
    """
    pool = [_one_row(part) if isinstance(part, bytes) else part for part in parts]
    order, start = np.empty((rows, len(pool)), np.int32), 0
    for place, part in enumerate(pool):
        order[:, place] = np.arange(start, start + len(part), dtype=np.int32)
        start += len(part)
    return content(*arrays.take([pa.concat_arrays(pool)], order.ravel()))


def concatenate(*parts: pa.Array | bytes) -> pa.Array:
    arguments = [_one_row(part)[0] if isinstance(part, bytes) else part for part in (*parts, b"")]
    return pc.binary_join_element_wise(*arguments)


@functools.lru_cache(maxsize=1024)
def _one_row(text: bytes) -> pa.Array:
    """Not `pa.array`, which imports pandas where it is installed."""
    return arrays.from_bytes([text], pa.binary())


def content(column: pa.Array) -> memoryview:
    """The bytes of a text column's values, end to end."""
    offsets, data = arrays.offsets_and_data(column)
    return data[offsets[0] : offsets[-1]].data


def may_contain(column: pa.Array, characters: bytes, below: int = 0) -> bool:
    """A quick look at a text column for any of `characters`, or any byte under `below`."""
    data = np.frombuffer(content(column), np.uint8)
    if len(data) and data.min() < below:
        return True
    return any(map(data.tobytes().__contains__, characters))


def as_text(column: pa.Array) -> pa.Array:
    """A binary column: the UTF-8 of each value's `cell`, and null for null."""
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return as_text(column.dictionary_decode())
    if is_text(kind) or types.is_binary(kind) or types.is_large_binary(kind):
        return column.cast(pa.binary())
    if types.is_integer(kind) or types.is_date32(kind):
        return _arrow_text(column)
    if types.is_boolean(kind):
        return pc.if_else(column, b"True", b"False")
    if types.is_float64(kind) or types.is_float32(kind):
        return _float_text(column.cast(pa.float64()))
    if types.is_timestamp(kind) and kind.tz is None:
        return _timestamp_text(column)
    return by_python(column, cell)


def by_python(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    texts = [
        None if value is None else spell(value).encode(errors="surrogateescape")
        for value in to_values(column)
    ]
    return pa.array(texts, pa.binary())


def respell(
    text: pa.Array, column: pa.Array, where: pa.Array, spell: Callable[[Any], str]
) -> pa.Array:
    """`text`, with Python's spelling of `column` in the few rows that a kernel cannot do."""
    if not where.true_count:
        return text
    where = where.fill_null(False)
    return pc.replace_with_mask(text, where, by_python(column.filter(where), spell))


def _arrow_text(column: pa.Array) -> pa.Array:
    return column.cast(pa.string()).cast(pa.binary())


def _float_text(column: pa.Array) -> pa.Array:
    """orjson is thrice as fast as Arrow, and spells as Python does where that uses no exponent."""
    if not len(column):
        return _arrow_text(column)
    values, valid = arrays.fixed_values(column), arrays.validity(column)
    listed = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] + b","
    commas = np.flatnonzero(np.frombuffer(listed, np.uint8) == ord(","))
    lengths = np.diff(commas, prepend=-1) - 1
    text = arrays.from_lengths(pa.binary(), lengths, listed.replace(b",", b""), valid)
    size = np.abs(values)
    alike = (size >= 1e-4) & (size < 1e16) | (size == 0)
    return respell(text, column, arrays.from_booleans(~alike, valid), str)


def _timestamp_text(column: pa.Array) -> pa.Array:
    try:
        return pc.replace_substring(_arrow_text(column.cast(pa.timestamp("us"))), ".000000", "")
    except pa.ArrowInvalid:  # Some have nanoseconds, which no datetime can hold. They keep them.
        text = pc.replace_substring(_arrow_text(column), ".000000000", "")
        return pc.replace_substring_regex(text, r"(\.\d{6})000$", r"\1")
