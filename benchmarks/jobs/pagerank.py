"""PageRank on NumPy, as one DAG with a vertex for each round, and for the rivals.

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
from benchmarks import rivals
from benchmarks.rivals.work import on_list

ROUNDS = 10
DAMPING = 0.85
# Each task keeps to one node, whose container holds its links.
_NODES = [f"node-{n}" for n in range(rivals.SLOTS)]


def build(data: Path, out: Path) -> mc.DAG:
    """In a round, each task passes rank along its own links, and tells all what each page got."""
    dag = mc.DAG("pagerank")
    pages = pq.read_metadata(data / "pages.parquet").num_rows
    links = {"links": mc.ParquetSource(data / "links")}
    rounds = [
        dag.vertex(
            f"round-{n}", partial(_round, pages, n), rivals.SLOTS, sources=links, hints=_NODES
        )
        for n in range(ROUNDS)
    ]
    last = dag.vertex("ranks", partial(_publish, pages), 1, sinks={"out": mc.ParquetSink(out)})
    for earlier, later in zip(rounds, [*rounds[1:], last], strict=True):
        dag.edge(earlier, later, mc.Broadcast())
    return dag


def _round(pages: int, number: int, ctx: mc.Context) -> None:
    ranks = _read_ranks(ctx.input(f"round-{number - 1}"), pages) if number else np.ones(pages)
    # A container keeps the links that it has read for its tasks of later rounds.
    links = ctx.registry.get_or_create(
        ("links", ctx.task_index), lambda: list(ctx.input("links").batches()), "dag"
    )
    ctx.output().write_batch(pa.table({"received": _received(ranks, links)}))


def _publish(pages: int, ctx: mc.Context) -> None:
    ctx.output().write_batch(pa.table({"rank": _read_ranks(ctx.input(), pages)}))


def _read_ranks(received: mc.Input, pages: int) -> Any:
    return _ranks(received.table()["received"].to_numpy().reshape(-1, pages))


def _received(ranks: Any, links: list[pa.RecordBatch]) -> Any:
    received = np.zeros(len(ranks))
    for batch in links:
        source, target, share = (column.to_numpy() for column in batch.columns)
        np.add.at(received, target, ranks[source] * share)
    return received


def _ranks(received: Any) -> Any:
    return 1 - DAMPING + DAMPING * np.sum(received, axis=0)


def by_hand(data: Path, rival: rivals.Rival) -> pa.Table:
    ranks = np.ones(pq.read_metadata(data / "pages.parquet").num_rows)
    shares = rivals.shares(data / "links")
    if isinstance(rival, rivals.FutureRival):  # The links are read once, and stay on the workers.
        submit = rival.submit
        held = [submit(_links_of, files) for files in shares]
        future = submit(np.ones, len(ranks))
        for _ in range(ROUNDS):
            future = submit(on_list, _ranks, *[submit(_received, future, links) for links in held])
        return pa.table({"rank": rival.result(future)})
    for _ in range(ROUNDS):
        ranks = rival.map_reduce(partial(_received_from_files, ranks), shares, _ranks)
    return pa.table({"rank": ranks})


def _links_of(files: list[Path]) -> list[pa.RecordBatch]:
    return [b for path in files for b in pq.ParquetFile(path).iter_batches(use_threads=False)]


def _received_from_files(ranks: Any, files: list[Path]) -> Any:
    return _received(ranks, _links_of(files))
