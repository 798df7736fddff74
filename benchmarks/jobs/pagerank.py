"""PageRank on NumPy, as one DAG with a vertex for each round, and as a script.

A link is a row of `source`, `target` and `share`: one over the source's number of links.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import minicluster as mc
from benchmarks import bare

ROUNDS = 10
DAMPING = 0.85


def build(data: Path, out: Path) -> mc.DAG:
    """In a round, each task passes rank along its own links, and tells all what each page got."""
    dag = mc.DAG("pagerank")
    pages = pq.read_metadata(data / "pages.parquet").num_rows
    links = {"links": mc.ParquetSource(data / "links")}
    rounds = [
        dag.vertex(f"round-{n}", partial(_round, pages, n), bare.SLOTS, sources=links)
        for n in range(ROUNDS)
    ]
    last = dag.vertex("ranks", partial(_publish, pages), 1, sinks={"out": mc.ParquetSink(out)})
    for earlier, later in zip(rounds, [*rounds[1:], last], strict=True):
        dag.edge(earlier, later, mc.Broadcast())
    return dag


def _round(pages: int, number: int, ctx: mc.Context) -> None:
    ranks = _read_ranks(ctx.input(f"round-{number - 1}"), pages) if number else np.ones(pages)
    received = np.zeros(pages)
    for links in ctx.input("links").batches():
        _pass_on(ranks, links, received)
    ctx.output().write_batch(pa.table({"received": received}))


def _publish(pages: int, ctx: mc.Context) -> None:
    ctx.output().write_batch(pa.table({"rank": _read_ranks(ctx.input(), pages)}))


def _read_ranks(received: mc.Input, pages: int) -> Any:
    return _ranks(received.table()["received"].to_numpy().reshape(-1, pages))


def _pass_on(ranks: Any, links: pa.RecordBatch, received: Any) -> None:
    source, target, share = (column.to_numpy() for column in links.columns)
    np.add.at(received, target, ranks[source] * share)


def _ranks(received: Any) -> Any:
    return 1 - DAMPING + DAMPING * np.sum(received, axis=0)


def script(data: Path) -> pa.Table:
    ranks = np.ones(pq.read_metadata(data / "pages.parquet").num_rows)
    files = sorted((data / "links").iterdir())
    shares = [files[slot :: bare.SLOTS] for slot in range(bare.SLOTS)]
    for _ in range(ROUNDS):
        ranks = _ranks(bare.in_parallel(partial(_bare_round, ranks), shares))
    return pa.table({"rank": ranks})


def _bare_round(ranks: Any, files: list[Path]) -> Any:
    received = np.zeros(len(ranks))
    for path in files:
        for links in pq.ParquetFile(path).iter_batches(use_threads=False):
            _pass_on(ranks, links, received)
    return received
