"""Gather pairs for the client, as the run of pickles that `CollectSink.decode` reads."""

from __future__ import annotations

import contextlib
import copy
import datetime
import os
import pickle
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO

import cloudpickle

from minicluster.api.ports import Output, OutputReport, SinkContext
from minicluster.fs import blobs, filesystem
from task_runtime.formats.part import naming_full_disk

if TYPE_CHECKING:
    import pyarrow as pa

# Payloads are journalled, and the master holds those of all tasks at once.
_PAYLOAD_LIMIT_BYTES = 8 * 1024
_RUN_BYTES = 2**18
_IMMUTABLE = frozenset((type(None), bool, int, float, str, bytes, datetime.date, datetime.datetime))


class CollectOutput(Output):
    _dumps = staticmethod(pickle.dumps)
    _pair_limit = 16
    _records = 0
    _size_bytes = 0
    _payload = b""  # The pickles while they are few; then the path of their file.
    _file: BinaryIO | None = None

    def open(self, ctx: SinkContext) -> None:
        self._ctx = ctx
        self._pairs: list[tuple[Any, Any]] = []

    def write(self, key: Any, value: Any = None) -> None:
        if type(key) not in _IMMUTABLE or type(value) not in _IMMUTABLE:
            key, value = _snapshot(key), _snapshot(value)
            self._dumps = cloudpickle.dumps
        self._pairs.append((key, value))
        if len(self._pairs) >= self._pair_limit:
            self._flush()
            self._ctx.task.keep_alive()

    def write_row(self, row: Mapping[str, Any]) -> None:
        if not row:
            raise ValueError("A row needs at least one column, which is its key.")
        (_, key), *others = row.items()
        self.write(key, dict(others) if len(others) > 1 else others[0][1] if others else None)

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        from task_runtime.formats.cells import pieces
        from task_runtime.records.reading import batch_pairs

        for piece in pieces(batch):
            self.write_all(batch_pairs(piece))

    def close(self) -> OutputReport:
        self._flush()
        if self._file:
            with naming_full_disk(self._folder):
                self._file.close()
        self._ctx.counters.add("OUTPUT_RECORDS", self._records)
        self._ctx.counters.add("OUTPUT_BYTES", self._size_bytes)
        return OutputReport(self._payload, self._size_bytes, (), b"", self._records)

    def abort(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            filesystem(self._path).remove(self._path)

    @property
    def _folder(self) -> str:
        return blobs.dag_folder(self._ctx.task.container.staging_dir, self._ctx.task.dag)

    def _flush(self) -> None:
        if not (count := len(self._pairs)):
            return
        pickled = self._dumps(self._pairs)
        self._pairs = []
        self._records += count
        self._size_bytes += len(pickled)
        if count >= self._pair_limit:
            self._pair_limit = _next_run_length(count, len(pickled))
        if self._size_bytes <= _PAYLOAD_LIMIT_BYTES:
            self._payload += pickled
            return
        with naming_full_disk(self._folder):
            (self._file or self._move_to_file()).write(pickled)

    def _move_to_file(self) -> BinaryIO:
        files = filesystem(self._folder)
        files.make_folder(self._folder)
        self._path = f"{self._folder}/{os.urandom(12).hex()}"
        self._file = files.create(self._path)
        self._file.write(self._payload)
        self._payload = os.fsencode(self._path)
        return self._file


def _next_run_length(records: int, size_bytes: int) -> int:
    """How many records to buffer next, judging by the last run. Cheaper than measuring each."""
    return max(1, min(4 * records, 256, _RUN_BYTES * records // max(size_bytes, 1)))


def _snapshot(value: Any) -> Any:
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    # Flat containers are the usual case, and deepcopy takes several times as long over them.
    if kind is dict and _IMMUTABLE.issuperset(map(type, [*value, *value.values()])):
        return value.copy()
    if (kind is tuple or kind is list) and _IMMUTABLE.issuperset(map(type, value)):
        return value[:]
    return copy.deepcopy(value)
