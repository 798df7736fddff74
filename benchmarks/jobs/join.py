"""Join facts to a dimension, shuffling both, and total the amounts of each category."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import minicluster as mc
from benchmarks import rivals
from benchmarks.jobs.sort import copy

# Enough for each task's hash table to stay in the processor's cache.
JOIN_TASKS = 16


def build(data: Path, out: Path) -> mc.DAG:
    dag = mc.DAG("join")
    join = dag.vertex("join", _join, JOIN_TASKS)
    for side in ("fact", "dim"):
        read = dag.vertex(side, copy, sources={"rows": mc.ParquetSource(data / side)})
        dag.edge(read, join, mc.ScatterGather(ordered=False, key="key"))
    return _totalled(dag, join, out)


def by_broadcast(data: Path, out: Path) -> mc.DAG:
    """The facts stay where they are read, and every joining task gets the whole dimension."""
    dag = mc.DAG("broadcast-join")
    dim = dag.vertex("dim", copy, sources={"rows": mc.ParquetSource(data / "dim")})
    facts = {"fact": mc.ParquetSource(data / "fact")}
    join = dag.vertex("join", _join, rivals.SLOTS, sources=facts)
    dag.edge(dim, join, mc.Broadcast())
    return _totalled(dag, join, out)


def by_hand(data: Path, rival: rivals.Rival) -> pa.Table:
    """As `by_broadcast`, but each task reads the dimension for itself."""
    join = partial(_join_files, data / "dim")
    return rival.map_reduce(join, rivals.shares(data / "fact"), _total_of_parts)


def _join_files(dim: Path, files: list[Path]) -> pa.Table:
    return _join_and_sum(*(pq.read_table(paths, use_threads=False) for paths in (dim, files)))


def _total_of_parts(parts: list[pa.Table]) -> pa.Table:
    return _sum_by_category(pa.concat_tables(parts), "total")


def _totalled(dag: mc.DAG, join: mc.Vertex, out: Path) -> mc.DAG:
    total = dag.vertex("total", _total, 1, sinks={"totals": mc.ParquetSink(out)})
    dag.edge(join, total, mc.ScatterGather(ordered=False))
    return dag


def _join(ctx: Any) -> None:
    dim, fact = ctx.input("dim").table(), ctx.input("fact").table()
    if dim.num_rows and fact.num_rows:
        ctx.output().write_batch(_join_and_sum(dim, fact))


def _join_and_sum(dim: pa.Table, fact: pa.Table) -> pa.Table:
    return _sum_by_category(fact.join(dim, "key", join_type="inner", use_threads=False), "amount")


def _total(ctx: Any) -> None:
    ctx.output().write_batch(_sum_by_category(ctx.input().table(), "total"))


def _sum_by_category(table: pa.Table, column: str) -> pa.Table:
    sums = table.group_by("category", use_threads=False).aggregate([(column, "sum")])
    return pa.table({"category": sums["category"], "total": sums[f"{column}_sum"]})
