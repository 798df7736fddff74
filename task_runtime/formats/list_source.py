"""Read a task's share of a ListSource."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from minicluster.api.sources import StagedChunk
from minicluster.fs import filesystem
from task_runtime.formats.source import SourceInput

if TYPE_CHECKING:
    import pyarrow as pa


class ListInput(SourceInput):
    def _read_rows(self) -> Iterator[list[Any]]:
        for start, stop, skip, chunks in self._ctx.splits:
            wanted = stop - start
            for chunk in chunks:
                pickled = chunk if isinstance(chunk, bytes) else _fetch(chunk)
                items = pickle.loads(pickled)[skip : skip + wanted]
                skip, wanted = 0, wanted - len(items)
                yield items

    def _empty_schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema([])


def _fetch(chunk: StagedChunk) -> bytes:
    with filesystem(chunk.path).open(chunk.path) as file:
        file.seek(chunk.offset)
        return file.read(chunk.size_bytes)
