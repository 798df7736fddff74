"""Count words and list them by falling count: in Python line by line, or on Arrow's kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

import minicluster as mc

# Text that is counted with one hash table. More repeats fewer words, but needs more memory.
COUNT_AT_ONCE_BYTES = 128 << 20


def by_rows(data: Path, out: Path) -> mc.DAG:
    return _build(data, _count_rows, _rank_rows, mc.TextSink(out))


def by_columns(data: Path | str, out: Path) -> mc.DAG:
    return _build(data, _count_columns, _rank_columns, mc.ParquetSink(out))


def _build(data: Path | str, count: Any, rank: Any, sink: Any) -> mc.DAG:
    dag = mc.DAG("wordcount")
    counts = dag.vertex("count", count, 2, sources={"text": mc.TextSource(f"{data}/input")})
    ranks = dag.vertex("rank", rank, 1, sinks={"counts": sink})
    dag.edge(counts, ranks, mc.ScatterGather(ordered=False))
    return dag


def tokenize(line: str) -> list[str]:
    return line.split()


def _count_rows(ctx: Any) -> None:
    counts = Counter(chain.from_iterable(map(tokenize, ctx.input())))
    ctx.output().write_all(counts.items())


def _rank_rows(ctx: Any) -> None:
    totals: Counter[str] = Counter()
    for word, count in ctx.input():
        totals[word] = totals.get(word, 0) + count
    ctx.output().write_all(totals.most_common())


def _count_columns(ctx: Any) -> None:
    for words in _runs_of_words(ctx.input().batches()):
        counts = pc.value_counts(words)
        table = pa.table({"word": counts.field("values"), "count": counts.field("counts")})
        ctx.output().write_batch(table)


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


def _rank_columns(ctx: Any) -> None:
    sums = ctx.input().table().group_by("word", use_threads=False).aggregate([("count", "sum")])
    totals = pa.table({"word": sums["word"], "count": sums["count_sum"]})
    ctx.output().write_batch(totals.sort_by([("count", "descending")]))
