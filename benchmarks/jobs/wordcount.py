"""Count words and list them by falling count: in Python line by line, or on Arrow's kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import minicluster as mc
from benchmarks.jobs.small import add_up
from benchmarks.jobs.sort import copy

# Text that is counted with one hash table. More repeats fewer words, but needs more memory.
COUNT_AT_ONCE_BYTES = 32 << 20


def by_rows(data: Path, out: Path) -> mc.DAG:
    return _build(data, _count_rows, _add_rows, _list_rows, mc.TextSink(out))


def by_columns(data: Path | str, out: Path) -> mc.DAG:
    return _build(data, _count_columns, _add_columns, copy, mc.ParquetSink(out))


def _build(data: Path | str, count: Any, add: Any, rank: Any, sink: Any) -> mc.DAG:
    dag = mc.DAG("wordcount")
    counts = dag.vertex("count", count, 2, sources={"text": mc.TextSource(f"{data}/input")})
    totals = dag.vertex("add", add, 2)
    ranks = dag.vertex("rank", rank, 2, sinks={"counts": sink})
    dag.edge(counts, totals, mc.ScatterGather(ordered=False))
    by_count = mc.ScatterGather(key="count", descending=True, partitioner=mc.RangePartitioner())
    dag.edge(totals, ranks, by_count)
    return dag


def tokenize(line: str) -> list[str]:
    return line.split()


def _count_rows(ctx: Any) -> None:
    counts = Counter(chain.from_iterable(map(tokenize, ctx.input())))
    ctx.output().write_all(counts.items())


def _add_rows(ctx: Any) -> None:
    totals = add_up(ctx.input())
    ctx.output().write_all(zip(totals.values(), totals, strict=True))


def _list_rows(ctx: Any) -> None:
    for count, words in ctx.input():
        ctx.output().write_all(zip(words, repeat(count)))


def _count_columns(ctx: Any) -> None:
    for words in _runs_of_words(ctx.input().batches()):
        by_word = pa.table({"word": words}).group_by("word", use_threads=False)
        counts = by_word.aggregate([([], "count_all")])
        ctx.output().write_batch(pa.table({"word": counts["word"], "count": counts["count_all"]}))


def _runs_of_words(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.ChunkedArray]:
    run, size = [], 0
    for batch in batches:
        run.append(pc.split_pattern(batch["line"], " ").flatten())
        size += batch.nbytes
        if size >= COUNT_AT_ONCE_BYTES:
            yield pa.chunked_array(run)
            run, size = [], 0
    if run:
        yield pa.chunked_array(run)


def _add_columns(ctx: Any) -> None:
    sums = ctx.input().table().group_by("word", use_threads=False).aggregate([("count", "sum")])
    ctx.output().write_batch(pa.table({"word": sums["word"], "count": sums["count_sum"]}))
