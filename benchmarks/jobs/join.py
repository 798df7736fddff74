"""Join facts to a dimension, shuffling both, and total the amounts of each category."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyarrow as pa

import minicluster as mc
from benchmarks.jobs.sort import copy

# Enough for each task's hash table to stay in the processor's cache.
JOIN_TASKS = 16


def build(data: Path, out: Path) -> mc.DAG:
    dag = mc.DAG("join")
    join = dag.vertex("join", _join, JOIN_TASKS)
    for side in ("fact", "dim"):
        read = dag.vertex(side, copy, sources={"rows": mc.ParquetSource(data / side)})
        dag.edge(read, join, mc.ScatterGather(ordered=False, key="key"))
    total = dag.vertex("total", _total, 1, sinks={"totals": mc.ParquetSink(out)})
    dag.edge(join, total, mc.ScatterGather(ordered=False))
    return dag


def _join(ctx: Any) -> None:
    dim, fact = ctx.input("dim").table(), ctx.input("fact").table()
    if dim.num_rows and fact.num_rows:
        joined = fact.join(dim, "key", join_type="inner", use_threads=False)
        ctx.output().write_batch(_sum_by_category(joined, "amount"))


def _total(ctx: Any) -> None:
    ctx.output().write_batch(_sum_by_category(ctx.input().table(), "total"))


def _sum_by_category(table: pa.Table, column: str) -> pa.Table:
    sums = table.group_by("category", use_threads=False).aggregate([(column, "sum")])
    return pa.table({"category": sums["category"], "total": sums[f"{column}_sum"]})
