"""What all built-in sources share: being read once, counting, and showing progress."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from minicluster.api.config.formats import BATCH_BYTES
from minicluster.api.errors import FatalError
from minicluster.api.ports import Input, SourceContext

if TYPE_CHECKING:
    import pyarrow as pa

RECORDS = "INPUT_RECORDS_PROCESSED"
# Python objects are made in runs small enough to stay in the processor's cache.
_ROW_RUN = 2048
ROW_RUN_BYTES = 128 * 1024


class SourceInput(Input):
    """A format gives `_read_batches`, and `_read_rows` if its rows are not the batches' dicts."""

    _ctx: SourceContext
    _reading: Generator[Any, None, None] | None = None
    _current_run: Iterator[Any] = iter(())

    def open(self, ctx: SourceContext) -> None:
        self._ctx = ctx

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._begin(self._counted_rows()))

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._begin(self._counted_batches())

    def table(self) -> pa.Table:
        import pyarrow as pa

        runs = itertools.groupby(self.batches(), operator.attrgetter("schema"))
        tables = [pa.Table.from_batches(list(batches)) for _, batches in runs]
        if not tables:
            return pa.Table.from_batches([], self._empty_schema())
        try:
            return pa.concat_tables(tables, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise FatalError(
                f"The records of source {self._ctx.name!r} do not fit one table: {error}. "
                "Read it by rows or by batches()."
            ) from None

    def close(self) -> None:
        if unread := operator.length_hint(self._current_run):
            self._ctx.counters.add(RECORDS, -unread)
        if self._reading:
            self._reading.close()

    def _read_rows(self) -> Iterator[list[Any]]:
        from task_runtime.records.reading import batch_rows

        for batch in self._read_batches():
            for start in range(0, batch.num_rows, _ROW_RUN):
                yield list(batch_rows(batch.slice(start, _ROW_RUN)))

    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def _empty_schema(self) -> pa.Schema:
        """The schema of `table()` in a task that gets no record."""
        raise NotImplementedError

    @property
    def _batch_bytes(self) -> int:
        # Decoding holds a few copies of a batch at once.
        return min(self._ctx.task.conf[BATCH_BYTES], max(self._ctx.memory_bytes // 4, 2**16))

    def _begin(self, reading: Generator[Any, None, None]) -> Iterator[Any]:
        if self._reading:
            raise RuntimeError(
                f"Input {self._ctx.name!r} was read already, and can be read only once. "
                "To go over it twice, keep it: rows = list(input), or table = input.table()."
            )
        self._reading = reading
        return reading

    def _counted_rows(self) -> Generator[Iterator[Any], None, None]:
        for rows in self._read_rows():
            self._ctx.task.keep_alive()
            self._ctx.counters.add(RECORDS, len(rows))
            self._current_run = iter(rows)
            yield self._current_run

    def _counted_batches(self) -> Generator[pa.RecordBatch, None, None]:
        for batch in self._read_batches():
            self._ctx.task.keep_alive()
            if batch.num_rows:
                self._ctx.counters.add(RECORDS, batch.num_rows)
                yield batch
