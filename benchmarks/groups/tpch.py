"""TPC-H queries 1 and 3. The data is tpchgen-cli's, and the right answers are DuckDB's."""

from __future__ import annotations

import subprocess
import sysconfig
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import rivals
from benchmarks.jobs import tpch
from benchmarks.model import Benchmark, BenchmarkFailed, Dataset

_TABLES = "customer", "orders", "lineitem"
_Q1 = """
    select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
        sum(l_extendedprice * (1 - l_discount)),
        sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
        count(*), avg(l_quantity), avg(l_extendedprice), avg(l_discount)
    from lineitem where l_shipdate <= date '1998-12-01' - interval 90 day
    group by all order by l_returnflag, l_linestatus
"""
_Q3 = """
    select l_orderkey, o_orderdate, o_shippriority, sum(l_extendedprice * (1 - l_discount)) revenue
    from customer join orders on c_custkey = o_custkey join lineitem on l_orderkey = o_orderkey
    where c_mktsegment = 'BUILDING' and o_orderdate < '1995-03-15' and l_shipdate > '1995-03-15'
    group by all order by revenue desc, o_orderdate limit 10
"""


def _generate(folder: Path, scale: float) -> None:
    program = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    options = f"--scale-factor={scale}", f"--tables={','.join(_TABLES)}", f"--output-dir={folder}"
    subprocess.run([program, "parquet", "--parts=8", "--quiet", *options], check=True)


def _check(query: str, data: Path, out: Path) -> None:
    import duckdb

    with duckdb.connect() as database:
        for table in _TABLES:
            database.read_parquet(f"{data}/{table}/*.parquet").create_view(table)
        expected = database.sql(query).fetchall()
    found = [row.values() for row in pq.read_table(out).to_pylist()]
    # Sums are exact decimals. Only the means are floats.
    rounded = [
        [[f"{cell:.9g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
        for rows in (found, expected)
    ]
    if rounded[0] != rounded[1]:
        raise BenchmarkFailed(f"The answer is {rounded[0]}, but DuckDB's is {rounded[1]}.")


BENCHMARKS = [
    Benchmark(
        name,
        partial(rivals.compare_on_files, build, by_hand),
        rivals.METRICS,
        Dataset("tpch", _generate, partial(_check, query)),
        has_peers=False,
    )
    for name, build, by_hand, query in [
        ("tpch-q1", tpch.q1, tpch.q1_by_hand, _Q1),
        ("tpch-q3", tpch.q3, tpch.q3_by_hand, _Q3),
    ]
]
