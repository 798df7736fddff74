"""Read Parquet. A split takes the row groups whose midpoint lies in its range."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from minicluster.api.errors import FatalError
from minicluster.fs import filesystem
from minicluster.fs.inputs import FileSplit
from task_runtime.formats.source import SourceInput

# Read column chunks a piece at a time, since a row group may be larger than the container.
_READ_BUFFER_BYTES = 2**18
_PROBE_ROWS = 8
_MAX_BATCH_ROWS = 2**19


class ParquetInput(SourceInput):
    def __init__(self, columns: list[str] | None, sample: FileSplit | None) -> None:
        self._columns = columns
        self._sample = sample

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        for split in _merged(self._ctx.splits):
            self._ctx.task.keep_alive()
            if split.start < split.end:
                with open_parquet(split.path) as file:
                    self._check_columns(file, split.path)
                    groups = _row_groups_of(split, file.metadata)
                    yield from read_row_groups(file, groups, self._columns, self._batch_bytes)

    def _empty_schema(self) -> pa.Schema:
        for split in (*self._ctx.splits, self._sample):
            if split and split.end:
                with open_parquet(split.path) as file:
                    self._check_columns(file, split.path)
                    schema = file.schema_arrow
                    return pa.schema(map(schema.field, self._columns)) if self._columns else schema
        return pa.schema([])

    def _check_columns(self, file: pq.ParquetFile, path: str) -> None:
        # Arrow would leave an unknown column out without a word.
        names = file.schema_arrow.names if self._columns else []
        for column in self._columns or ():
            if column not in names:
                raise FatalError(f"{path} has no column {column!r}. Choose from {names}.")


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    with filesystem(path).open_arrow(path) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise FatalError(
                f"Cannot read {path} as Parquet: {error} "
                "To leave a file out, name the others with a glob such as *.parquet."
            ) from None
        except OSError as error:
            raise OSError(f"Cannot read {path}: {error}") from None


def read_row_groups(
    file: pq.ParquetFile, groups: list[int], columns: list[str] | None, batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    groups = [index for index in groups if file.metadata.row_group(index).num_rows]
    # Small row groups are read together, so that batches are not small too.
    sizes = itertools.accumulate(file.metadata.row_group(i).total_byte_size for i in groups)
    runs: dict[int, list[int]] = {}
    for index, size_so_far in zip(groups, sizes, strict=True):
        runs.setdefault(size_so_far // batch_bytes, []).append(index)
    fields = [field for field in file.schema_arrow if not columns or field.name in columns]
    for run in runs.values():
        rows = _batch_rows(file, run, fields, batch_bytes)
        yield from file.iter_batches(rows, run, columns, use_threads=False)


def _batch_rows(
    file: pq.ParquetFile, run: list[int], fields: list[pa.Field], batch_bytes: int
) -> int:
    """A batch length that divides these row groups evenly, within `batch_bytes`."""
    groups = [file.metadata.row_group(index) for index in run]
    fixed = [f for f in fields if pa.types.is_primitive(f.type) or pa.types.is_decimal(f.type)]
    decoded = sum(field.type.bit_width for field in fixed) / 8
    # Encoded sizes can be far below the truth, as when a dictionary holds long values. Looking
    # costs a page of each column, so those of a known width are left out.
    if varying := [field.name for field in fields if field not in fixed]:
        probe = next(file.iter_batches(_PROBE_ROWS, run[:1], varying, use_threads=False))
        decoded += probe.nbytes / probe.num_rows
    row_bytes = max(1, decoded, *(g.total_byte_size / g.num_rows for g in groups))
    limit = max(1, min(_MAX_BATCH_ROWS, int(batch_bytes / row_bytes)))
    rows: int = sum(group.num_rows for group in groups)
    return math.ceil(rows / math.ceil(rows / limit))


def _merged(splits: Sequence[FileSplit]) -> list[FileSplit]:
    """Joins neighbours, so that a task parses a file's footer once."""
    merged: list[FileSplit] = []
    for split in splits:
        if merged and (merged[-1].path, merged[-1].end) == (split.path, split.start):
            split = split._replace(start=merged.pop().start)
        merged.append(split)
    return merged


def _row_groups_of(split: FileSplit, metadata: pq.FileMetaData) -> list[int]:
    """Places row groups by their share of the file, since some writers record wrong offsets."""
    sizes = [metadata.row_group(i).total_byte_size + 1 for i in range(metadata.num_row_groups)]
    ends, total = itertools.accumulate(sizes), sum(sizes)
    midpoints = [
        (2 * end - size) * split.file_bytes // (2 * total)
        for end, size in zip(ends, sizes, strict=True)
    ]
    return [
        index for index, midpoint in enumerate(midpoints) if split.start <= midpoint < split.end
    ]
