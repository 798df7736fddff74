"""TPC-H queries 1 and 3 on Arrow's kernels: as DAGs, and for the rivals, with the same steps."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import minicluster as mc
from benchmarks import rivals

Step = Callable[[pa.Table], pa.Table]
Scans = dict[str, tuple[list[str], Step]]  # By table: the columns to read, and what to do first.

_FLAGS = ["l_returnflag", "l_linestatus"]
_Q1_COLUMNS = [*_FLAGS, "l_quantity", "l_extendedprice", "l_discount", "l_tax", "l_shipdate"]
_Q1_SUMS = ["quantity", "price", "discounted", "charge", "discount", "orders"]
_Q3_DAY = dt.date(1995, 3, 15)
_ORDER = ["l_orderkey", "o_orderdate", "o_shippriority"]
_ONE = Decimal(1)


def _discounted(items: pa.Table) -> pa.ChunkedArray:
    return pc.multiply(items["l_extendedprice"], pc.subtract(_ONE, items["l_discount"]))


def _unviewed(table: pa.Table) -> pa.Table:
    """The generator declares its text as string views, which Arrow cannot filter."""
    fields = [f.with_type(pa.string()) if f.type == pa.string_view() else f for f in table.schema]
    return table.cast(pa.schema(fields))


def _sums(table: pa.Table, keys: list[str], names: list[str]) -> pa.Table:
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in names])
    return sums.select([*keys, *(f"{name}_sum" for name in names)]).rename_columns(keys + names)


def _price_sums(items: pa.Table) -> pa.Table:
    items = _unviewed(items).filter(pc.less_equal(items["l_shipdate"], dt.date(1998, 9, 2)))
    discounted = _discounted(items)
    # The product's precision would exceed what 128 bits hold.
    charge = pc.multiply(discounted.cast(pa.decimal128(20, 4)), pc.add(_ONE, items["l_tax"]))
    terms = [items["l_quantity"], items["l_extendedprice"], discounted, charge, items["l_discount"]]
    columns = [*items.select(_FLAGS).columns, *terms, pa.repeat(1, len(items))]
    return _sums(pa.table(columns, _FLAGS + _Q1_SUMS), _FLAGS, _Q1_SUMS)


def _price_summary(parts: pa.Table) -> pa.Table:
    sums = _sums(parts, _FLAGS, _Q1_SUMS).sort_by([(flag, "ascending") for flag in _FLAGS])
    for name in "quantity", "price", "discount":
        mean = pc.divide(sums[name].cast(pa.float64()), sums["orders"])
        sums = sums.append_column(f"mean_{name}", mean)
    return sums.drop_columns("discount")


def _builders(customers: pa.Table) -> pa.Table:
    is_builder = pc.equal(_unviewed(customers)["c_mktsegment"], "BUILDING")
    return customers.select(["c_custkey"]).filter(is_builder)


def _early_orders(orders: pa.Table) -> pa.Table:
    return orders.filter(pc.less(orders["o_orderdate"], _Q3_DAY))


def _late_items(items: pa.Table) -> pa.Table:
    items = items.filter(pc.greater(items["l_shipdate"], _Q3_DAY))
    return pa.table({"l_orderkey": items["l_orderkey"], "revenue": _discounted(items)})


def _top_ten(orders: pa.Table) -> pa.Table:
    return orders.sort_by([("revenue", "descending"), ("o_orderdate", "ascending")])[:10]


def _unshipped(customer: pa.Table, orders: pa.Table, lineitem: pa.Table) -> pa.Table:
    orders = orders.filter(pc.is_in(orders["o_custkey"], customer["c_custkey"]))
    items = lineitem.join(orders, "l_orderkey", "o_orderkey", "inner", use_threads=False)
    return _top_ten(_sums(items, _ORDER, ["revenue"]))


_Q3_SCANS: Scans = {
    "customer": (["c_custkey", "c_mktsegment"], _builders),
    "orders": (["o_orderkey", "o_custkey", "o_orderdate", "o_shippriority"], _early_orders),
    "lineitem": (["l_orderkey", "l_extendedprice", "l_discount", "l_shipdate"], _late_items),
}


def q1(data: Path, out: Path) -> mc.DAG:
    dag = mc.DAG("q1")
    items = _scan(dag, data, "lineitem", _Q1_COLUMNS, _price_sums)
    _finish(dag, items, _price_summary, out)
    return dag


def q3(data: Path, out: Path) -> mc.DAG:
    dag = mc.DAG("q3")
    join = dag.vertex("join", _join, rivals.SLOTS)
    for table, scan in _Q3_SCANS.items():
        kind = mc.Broadcast() if table == "customer" else mc.ScatterGather(ordered=False)
        dag.edge(_scan(dag, data, table, *scan), join, kind)
    _finish(dag, join, _top_ten, out)
    return dag


def _scan(dag: mc.DAG, data: Path, table: str, columns: list[str], step: Step) -> mc.Vertex:
    source = mc.ParquetSource(data / table, columns=columns)
    return dag.vertex(table, partial(_each_batch, step), sources={"rows": source})


def _finish(dag: mc.DAG, parts: mc.Vertex, step: Step, out: Path) -> None:
    last = dag.vertex("finish", partial(_whole, step), 1, sinks={"out": mc.ParquetSink(out)})
    dag.edge(parts, last, mc.ScatterGather(ordered=False))


def _each_batch(step: Step, ctx: mc.Context) -> None:
    for batch in ctx.input().batches():
        ctx.output().write_batch(step(pa.Table.from_batches([batch])))


def _whole(step: Step, ctx: mc.Context) -> None:
    ctx.output().write_batch(step(ctx.input().table()))


def _join(ctx: mc.Context) -> None:
    ctx.output().write_batch(_unshipped(*(ctx.input(name).table() for name in _Q3_SCANS)))


def q1_by_hand(data: Path, rival: rivals.Rival) -> pa.Table:
    return _by_hand(data, rival, {"lineitem": (_Q1_COLUMNS, _price_sums)}, _price_summary)


def q3_by_hand(data: Path, rival: rivals.Rival) -> pa.Table:
    return _by_hand(data, rival, _Q3_SCANS, _unshipped)


def _by_hand(
    data: Path, rival: rivals.Rival, scans: Scans, last: Callable[..., pa.Table]
) -> pa.Table:
    """A task for each file, then one that is given a table for each scan."""
    files = [path for table in scans for path in sorted((data / table).iterdir())]
    return rival.map_reduce(partial(_scan_file, scans), files, partial(_gathered, files, last))


def _scan_file(scans: Scans, path: Path) -> pa.Table:
    columns, step = scans[path.parent.name]
    return step(pq.ParquetFile(path).read(columns, use_threads=False))


def _gathered(files: list[Path], last: Callable[..., pa.Table], parts: list[pa.Table]) -> pa.Table:
    tables = groupby(zip(files, parts, strict=True), lambda pair: pair[0].parent)
    return last(*(pa.concat_tables(part for _, part in pairs) for _, pairs in tables))
