"""Write one JSON object per line. Arrow is imported only by a task that writes batches."""

from __future__ import annotations

import datetime
import decimal
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from minicluster.fs.outputs import Destination
from task_runtime.formats.part import LineOutput

if TYPE_CHECKING:
    import pyarrow as pa


def _plain(value: Any) -> Any:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return str(value)  # As a number, most readers would round it.
    if isinstance(value, Mapping):
        return dict(value)
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(
        f"JSON has no form for the {type(value).__name__} {value!r:.80}. "
        "Convert it to text, numbers, lists and dicts before writing it."
    )


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


class JsonOutput(LineOutput):
    _surrogates = "backslashreplace"  # Which gives JSON's own escape.

    def __init__(self, destination: Destination, compression: str | None) -> None:
        super().__init__(destination, ".jsonl", compression)

    def write(self, key: Any, value: Any = None) -> None:
        self.write_row({"key": key, "value": value})

    def write_row(self, row: Mapping[str, Any]) -> None:
        self._lines.append(line := _encode(row if type(row) is dict else {**row}))
        self._room -= len(line)
        if self._room < 0:
            self._flush()

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        from task_runtime.formats import cells

        self._flush()
        for piece in cells.pieces(batch):
            parts: list[pa.Array | bytes] = []
            between = "{"
            for name, column in zip(piece.schema.names, piece.columns, strict=True):
                text, quote = _as_json(column)
                parts += f"{between}{_encode(name)}:{quote}".encode(), text
                between = f"{quote},"
            if parts:
                parts.append(f"{between[:-1]}}}\n".encode())
                self._write_bytes(cells.row_by_row(parts, piece.num_rows), piece.num_rows)


def _as_json(column: pa.Array) -> tuple[pa.Array, str]:
    """The same text as `_encode` gives each value, less the quote that goes around them all."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from task_runtime.formats import cells
    from task_runtime.formats.columns import is_text

    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        return _as_json(column.dictionary_decode())
    if is_text(kind):
        bare = cells.as_text(column)
        if not column.null_count and not cells.may_contain(bare, b'"\\', below=0x20):
            return bare, '"'
        escaped = pc.match_substring_regex(bare, r'["\\\x00-\x1f]')
        text = cells.respell(cells.concatenate(b'"', bare, b'"'), column, escaped, _encode)
    elif types.is_integer(kind):
        text = cells.as_text(column)
    elif types.is_float64(kind) or types.is_float32(kind):
        text = cells.respell(
            cells.as_text(column), column, pc.invert(pc.is_finite(column)), _encode
        )
    elif types.is_timestamp(kind) and kind.tz is None:
        text = cells.concatenate(b'"', pc.replace_substring(cells.as_text(column), " ", "T"), b'"')
    elif types.is_boolean(kind):
        text = pc.if_else(column, b"true", b"false")
    else:
        text = cells.by_python(column, _encode)
    return text.fill_null(b"null") if text.null_count else text, ""
