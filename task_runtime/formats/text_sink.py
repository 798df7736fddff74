"""Write records as lines of TAB-separated columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from minicluster.api.ports import OutputReport
from minicluster.fs.outputs import Destination
from task_runtime.formats.part import LineOutput

if TYPE_CHECKING:
    import pyarrow as pa

_BYTES = (bytes, bytearray)
# An f-string gives the same text as `cell` for these.
_SIMPLE = frozenset((str, int, float))


def cell(value: Any) -> str:
    """The text of one value. Bytes come out of the final encoding as they went in."""
    return value.decode(errors="surrogateescape") if isinstance(value, _BYTES) else str(value)


def _line(values: Iterable[Any]) -> str:
    return "\t".join([cell(value) for value in values if value is not None])


class TextOutput(LineOutput):
    def __init__(self, destination: Destination, compression: str | None, empty_part: bool) -> None:
        super().__init__(destination, "", compression)
        self._empty_part = empty_part

    def close(self) -> OutputReport:
        report = super().close()
        return report if report.records or self._empty_part else OutputReport()

    def write(self, key: Any, value: Any = None) -> None:
        if (type(value) is int or type(value) in _SIMPLE) and (
            type(key) is str or type(key) in _SIMPLE
        ):
            line = f"{key}\t{value!s}"
        elif value is None and type(key) is str:
            line = key
        else:
            line = _line((key, value))
        self._lines.append(line)
        self._room -= len(line) or 1
        if self._room < 0:
            self._flush()

    def write_row(self, row: Mapping[str, Any]) -> None:
        self.write(_line(row.values()))

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        from task_runtime.formats import cells

        self._flush()
        for piece in cells.pieces(batch):
            self._write_bytes(cells.tab_separated(piece), piece.num_rows)
