"""Read a task's share of a ListSource."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from minicluster.api.sources import StagedChunk
from minicluster.fs import filesystem
from task_runtime.formats.source import SourceInput

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_ITEMS = 16 * 1024


class ListInput(SourceInput):
    def _read_rows(self) -> Iterator[list[Any]]:
        return (items for items, _ in self._read_chunks())

    def _read_chunks(self) -> Iterator[tuple[list[Any], int]]:
        """Runs of items, each with the size of its pickle."""
        for start, stop, skip, chunks in self._ctx.splits:
            wanted = stop - start
            for chunk in chunks:
                pickled = chunk if isinstance(chunk, bytes) else _fetch(chunk)
                items = pickle.loads(pickled)[skip : skip + wanted]
                skip, wanted = 0, wanted - len(items)
                yield items, len(pickled)

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        """Dicts are rows, pairs have columns `key` and `value`, and the rest one column `item`."""
        items: list[Any] = []
        # Items take several times their pickled size while they become a batch.
        room = limit = self._ctx.memory_bytes // 16
        for run, size_bytes in self._read_chunks():
            items += run
            room -= size_bytes
            if items and (len(items) >= _BATCH_ITEMS or room <= 0):
                yield _batch_of(items)
                items, room = [], limit
        if items:
            yield _batch_of(items)

    def _empty_schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema([])


def _fetch(chunk: StagedChunk) -> bytes:
    with filesystem(chunk.path).open(chunk.path) as file:
        file.seek(chunk.offset)
        return file.read(chunk.size_bytes)


def _batch_of(items: list[Any]) -> pa.RecordBatch:
    import pyarrow as pa

    from task_runtime.records.columns import inferred_column, is_plain, to_column

    columns: dict[str, Sequence[Any]] = {"item": items}
    if all(isinstance(item, dict) for item in items):
        names = dict.fromkeys(itertools.chain.from_iterable(items))
        columns = {name: [item.get(name) for item in items] for name in names}
    elif all(type(item) is tuple and len(item) == 2 for item in items):
        columns = dict(zip(("key", "value"), zip(*items, strict=True), strict=True))
    arrays = {}
    for name, values in columns.items():
        array = to_column(values)
        arrays[name] = array if is_plain(array.type) else inferred_column(values)
        if arrays[name] is None:
            raise TypeError(
                f"No Arrow type holds column {name!r} of the list exactly. Read it by rows."
            )
    return pa.record_batch(arrays)
