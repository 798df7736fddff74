"""Turn Arrow columns into the very text that `str` gives for their values, by kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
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
    """The rows of text columns that have no nulls. `separator` is one byte."""
    rows = pc.binary_join_element_wise(*columns, _scalar(b""), _scalar(separator))
    # Each row ends in a separator. Overwriting it is much cheaper than joining more pieces.
    offsets, data = arrays.offsets_and_data(rows)
    data[offsets[1:] - 1] = ord("\n")
    return content(rows)


def concatenate(*parts: pa.Array | bytes) -> pa.Array:
    arguments = [_scalar(part) if isinstance(part, bytes) else part for part in (*parts, b"")]
    return pc.binary_join_element_wise(*arguments)


@functools.lru_cache(maxsize=1024)
def _scalar(text: bytes) -> pa.Scalar:
    """Not `pa.scalar`, which imports pandas where it is installed."""
    return arrays.from_bytes([text], pa.binary())[0]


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
    where = where.fill_null(False)
    if not where.true_count:
        return text
    return pc.replace_with_mask(text, where, by_python(column.filter(where), spell))


def _arrow_text(column: pa.Array) -> pa.Array:
    return column.cast(pa.string()).cast(pa.binary())


def _float_text(column: pa.Array) -> pa.Array:
    # Both write the shortest digits that read back exactly. But Arrow leaves ".0" off, and they
    # turn to exponents at different sizes.
    text, whole = _arrow_text(column), pc.equal(pc.floor(column), column)
    if whole.true_count:
        endings = pc.if_else(whole, _scalar(b".0"), _scalar(b""))
        text = pc.binary_join_element_wise(text, endings, _scalar(b""))
    size = pc.abs(column)
    tiny = pc.and_(pc.less(size, 1e-4), pc.greater(size, 0))
    return respell(text, column, pc.or_(tiny, pc.greater_equal(size, 1e10)), str)


def _timestamp_text(column: pa.Array) -> pa.Array:
    try:
        return pc.replace_substring(_arrow_text(column.cast(pa.timestamp("us"))), ".000000", "")
    except pa.ArrowInvalid:  # Some have nanoseconds, which no datetime can hold. They keep them.
        text = pc.replace_substring(_arrow_text(column), ".000000000", "")
        return pc.replace_substring_regex(text, r"(\.\d{6})000$", r"\1")
