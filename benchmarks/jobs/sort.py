"""Sort Parquet rows by key, across all output files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import minicluster as mc


def build(data: Path, out: Path) -> mc.DAG:
    dag = mc.DAG("sort")
    read = dag.vertex("read", copy, sources={"rows": mc.ParquetSource(data / "input")})
    write = dag.vertex("write", copy, 4, sinks={"sorted": mc.ParquetSink(out, compression=None)})
    dag.edge(read, write, mc.ScatterGather(key="key", partitioner=mc.RangePartitioner()))
    return dag


def copy(ctx: Any) -> None:
    out = ctx.output()
    for batch in ctx.input().batches():
        out.write_batch(batch)
