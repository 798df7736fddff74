"""Each source and sink, by rows and by batches, as a multiple of the bare Arrow call's time.

Ours is one whole task in local mode, from its start to its success. Both are the best of five.
Rows cost Arrow `from_pylist` or `to_pylist` too. It has no JSON writer: batches are compared with
its CSV writer, and rows with `json.dumps`. Lists and collected records are compared with pickle.
"""

from __future__ import annotations

import functools
import json
import pickle
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import minicluster as mc
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

ROWS = {"rows": 300_000, "batches": 600_000}
_TRIES = 5


@functools.cache
def table(rows: int) -> Any:
    import numpy as np
    import pyarrow as pa

    random = np.random.default_rng(0)
    words = [bytes(random.integers(97, 123, 3 + n % 8, np.uint8)).decode() for n in range(5000)]
    lines = [" ".join(words[n : n + 6]) for n in range(len(words))]
    word, line = (pa.array(w).take(random.integers(0, len(w), rows)) for w in (words, lines))
    price = random.integers(0, 10**6, rows) / 100
    return pa.table({"word": word, "id": np.arange(rows), "price": price, "line": line})


@functools.cache
def dicts() -> Any:
    return table(ROWS["rows"]).to_pylist()


@functools.cache
def pairs() -> list[tuple[str, int]]:
    return [(row["word"], row["id"]) for row in dicts()]


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def write_pairs(ctx: mc.Context) -> None:
    out = ctx.output()
    for key, value in pairs():
        out.write(key, value)


def write_dicts(ctx: mc.Context) -> None:
    out = ctx.output()
    for row in dicts():
        out.write_row(row)


def write_table(ctx: mc.Context) -> None:
    ctx.output().write_batch(table(ROWS["batches"]))


def read_rows(ctx: mc.Context) -> None:
    drain(ctx.input())


def read_batches(ctx: mc.Context) -> None:
    drain(ctx.input().batches())


def _bare_json(path: str) -> None:
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in dicts())


def _listed(table: Any) -> None:
    """A few rows at a time, which is faster than all at once."""
    runs = (table.slice(start, 2048) for start in range(0, len(table), 2048))
    drain(run.to_pylist() for run in runs)


def _sinks() -> dict[str, tuple[Callable[[str], mc.Sink], Any, Callable[[str], object]]]:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    whole = table(ROWS["batches"])
    arrow_csv = functools.partial(pa.csv.write_csv, whole)

    def arrow_text(path: str) -> None:
        columns = {"key": [key for key, _ in pairs()], "value": [value for _, value in pairs()]}
        plain = pa.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        pa.csv.write_csv(pa.table(columns), path, plain)

    return {
        "text_rows": (mc.TextSink, write_pairs, arrow_text),
        "text_batches": (mc.TextSink, write_table, arrow_csv),
        "csv_rows": (
            mc.CsvSink,
            write_dicts,
            lambda path: pa.csv.write_csv(pa.Table.from_pylist(dicts()), path),
        ),
        "csv_batches": (mc.CsvSink, write_table, arrow_csv),
        "json_rows": (mc.JsonLinesSink, write_dicts, _bare_json),
        "json_batches": (mc.JsonLinesSink, write_table, arrow_csv),
        "parquet_rows": (
            mc.ParquetSink,
            write_dicts,
            lambda path: pq.write_table(pa.Table.from_pylist(dicts()), path),
        ),
        "parquet_batches": (mc.ParquetSink, write_table, lambda path: pq.write_table(whole, path)),
        "collect_rows": (
            lambda _: mc.CollectSink(),
            write_pairs,
            lambda _: pickle.dumps([(key, value) for key, value in pairs()]),
        ),
        "collect_batches": (
            lambda _: mc.CollectSink(),
            write_table,
            lambda _: pickle.dumps(whole.to_pylist()),
        ),
    }


def _sources() -> dict[str, tuple[Callable[[str], mc.Source], Callable[[str], object]]]:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet as pq

    schema = table(1).schema
    listed = pickle.dumps(dicts())
    one_column = pa.csv.ParseOptions(delimiter="\x01", quote_char=False)

    def arrow_csv(path: str, types: Any, names: Any = None, parse: Any = None) -> Any:
        read = pa.csv.ReadOptions(use_threads=False, column_names=names)
        return pa.csv.read_csv(path, read, parse, pa.csv.ConvertOptions(column_types=types))

    def arrow_text(path: str) -> Any:
        return arrow_csv(path, {"line": pa.string()}, ["line"], one_column)

    def arrow_json(path: str) -> Any:
        return pa.json.read_json(path, pa.json.ReadOptions(use_threads=False))

    def parquet(path: str, rows: int = 2**16) -> Any:
        return pq.ParquetFile(path).iter_batches(rows, use_threads=False)

    return {
        "text_rows": (mc.TextSource, lambda path: _listed(arrow_text(path)["line"])),
        "text_batches": (mc.TextSource, arrow_text),
        "csv_rows": (lambda p: mc.CsvSource(p, schema), lambda p: _listed(arrow_csv(p, schema))),
        "csv_batches": (lambda p: mc.CsvSource(p, schema), lambda p: arrow_csv(p, schema)),
        "json_rows": (mc.JsonLinesSource, lambda path: _listed(arrow_json(path))),
        "json_batches": (mc.JsonLinesSource, arrow_json),
        "parquet_rows": (
            mc.ParquetSource,
            lambda p: drain(b.to_pylist() for b in parquet(p, 2048)),
        ),
        "parquet_batches": (mc.ParquetSource, lambda path: drain(parquet(path))),
        "list_rows": (lambda _: mc.ListSource(dicts()), lambda _: drain(pickle.loads(listed))),
        "list_batches": (
            lambda _: mc.ListSource(dicts()),
            lambda _: pa.Table.from_pylist(pickle.loads(listed)),
        ),
    }


def _task_seconds(client: mc.Client, records: int, processor: Any, **ports: Any) -> float:
    dag = mc.DAG("formats")
    dag.vertex("only", processor, 1, **ports)
    [attempt] = client.run(dag).attempts("only")
    counted = attempt.counters["TaskCounter"]
    if (moved := counted["INPUT_RECORDS_PROCESSED"] + counted["OUTPUT_RECORDS"]) != records:
        raise BenchmarkFailed(f"The task moved {moved:,} records, not {records:,}.")
    return (attempt.ended_at or 0) - (attempt.started_at or 0)


def _seconds(call: Callable[[str], object], path: str) -> float:
    began = time.monotonic()
    call(path)
    return time.monotonic() - began


def sinks(run: Run) -> Figures:
    figures = {}
    with mc.Client.local(network=False) as client:
        for name, (sink, processor, bare) in _sinks().items():
            ours, theirs, records = [], [], ROWS[name.partition("_")[2]]
            for _ in range(_TRIES):
                with tempfile.TemporaryDirectory() as folder:
                    theirs.append(_seconds(bare, f"{folder}/bare"))
                with tempfile.TemporaryDirectory() as folder:
                    ports = {"out": sink(f"{folder}/out")}
                    ours.append(_task_seconds(client, records, processor, sinks=ports))
            figures[f"{name}_x"] = min(ours) / min(theirs)
    return figures


def _make_input(client: mc.Client, kind: str, rows: int, folder: str) -> str:
    if kind == "list":
        return ""
    dag = mc.DAG("input")
    ports = {"out": _sinks()[f"{kind}_batches"][0](f"{folder}/in")}
    dag.vertex("only", lambda ctx: ctx.output().write_batch(table(rows)), 1, sinks=ports)
    client.run(dag)
    return str(next(Path(folder, "in").glob("part-*")))


def sources(run: Run) -> Figures:
    figures = {}
    with mc.Client.local(network=False) as client:
        for name, (source, bare) in _sources().items():
            kind, _, api = name.partition("_")
            ours, theirs, records = [], [], ROWS["rows" if kind == "list" else api]
            processor = read_rows if api == "rows" else read_batches
            with tempfile.TemporaryDirectory() as folder:
                path = _make_input(client, kind, records, folder)
                for _ in range(_TRIES):
                    theirs.append(_seconds(bare, path))
                    ports = {"in": source(path)}
                    ours.append(_task_seconds(client, records, processor, sources=ports))
            figures[f"{name}_x"] = min(ours) / min(theirs)
    return figures


def _metrics(in_memory: str) -> list[Metric]:
    kinds = "text", "csv", "json", "parquet", in_memory
    return [Metric(f"{kind}_{api}_x") for kind in kinds for api in ROWS]


BENCHMARKS = [
    Benchmark("sources", sources, _metrics("list"), has_peers=False),
    Benchmark("sinks", sinks, _metrics("collect"), has_peers=False),
]
