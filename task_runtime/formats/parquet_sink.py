"""Write Parquet parts."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from minicluster.fs import filesystem
from minicluster.fs.outputs import Destination
from task_runtime.formats.parquet_source import open_parquet, read_row_groups
from task_runtime.formats.table_sink import PartWriter, TableOutput

_SAMPLE_ROWS = 16 * 1024
# A page this small is still in the processor's cache when it is written out.
_PAGE_BYTES = 2**18


class ParquetOutput(TableOutput):
    def __init__(
        self, destination: Destination, schema: pa.Schema | None, compression: str | None
    ) -> None:
        super().__init__(destination, ".parquet", schema)
        self._compression = compression or "none"

    def _create(self, path: str, schema: pa.Schema) -> PartWriter:
        return _Writer(path, schema, self._compression)

    def _read_back(self, path: str) -> Iterator[pa.RecordBatch]:
        with open_parquet(path) as file:
            yield from read_row_groups(file, list(range(file.num_row_groups)), None, 16 * 2**20)


class _Writer:
    """Each table is a row group. The first decides which columns are worth a dictionary."""

    def __init__(self, path: str, schema: pa.Schema, compression: str) -> None:
        self._stream = filesystem(path).create_arrow(path)
        self._schema = schema
        self._compression = compression
        self._parquet: pq.ParquetWriter | None = None

    def write(self, table: pa.Table) -> None:
        if self._parquet is None:
            sample = table.slice(0, _SAMPLE_ROWS)
            self._parquet = pq.ParquetWriter(
                self._stream,
                self._schema,
                compression=self._compression,
                use_dictionary=[name for name in sample.schema.names if _repeats(sample[name])],
                data_page_size=_PAGE_BYTES,
            )
        self._parquet.write_table(table)

    def close(self) -> None:
        with self._stream:
            if self._parquet:
                parquet, self._parquet = self._parquet, None
                try:
                    parquet.close()
                finally:
                    parquet.is_open = False  # Or a failed close is tried again by the collector.


def _repeats(sample: pa.ChunkedArray) -> bool:
    try:
        return bool(len(pc.unique(sample)) < 0.75 * len(sample))
    except pa.ArrowNotImplementedError:
        return False
