"""The programming model: local mode's overhead, each kind of edge, and what sorting saves."""

from __future__ import annotations

import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial

import minicluster as mc
from benchmarks.jobs import small
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run
from minicluster.examples import dedup

RECORDS_PER_TASK = {"rows": 500_000, "batches": 4_000_000}
DEDUP_MILLIONS = 1, 4, 8
_BATCH_ROWS = 2**17
_KEYS = 100_003


def local(run: Run) -> Figures:
    """Open a client, run a DAG of one task and close the client."""
    figures: Figures = {}
    for name, network in ("network", True), ("direct", False):
        seconds = []
        for _ in range(11):
            began = time.monotonic()
            with mc.Client.local(network=network) as client:
                indices = small.task_indices(client, 1)
            seconds.append(time.monotonic() - began)
            _expect(len(indices), 1)
        figures |= {f"{name}_first_s": seconds[0], f"{name}_s": statistics.median(seconds[1:])}
    return figures


class Swapped(mc.EdgeManager):
    def reads(self, task: int, shape: mc.EdgeShape) -> Sequence[mc.Read]:
        return [mc.Read(range(shape.source_tasks), range(1 - task, 2 - task))]


_KINDS: dict[str, Callable[[], mc.EdgeKind]] = {
    "ordered": lambda: mc.ScatterGather(),
    "unordered": lambda: mc.ScatterGather(ordered=False),
    "broadcast": lambda: mc.Broadcast(),
    "one_to_one": lambda: mc.OneToOne(),
    "custom": lambda: mc.CustomEdge(Swapped()),
    "product": lambda: mc.CartesianProduct(),
}


def write_rows(records: int, ctx: mc.Context) -> None:
    out = ctx.output()
    for number in range(records):
        out.write(number * 7919 % _KEYS, number)


def write_batches(records: int, ctx: mc.Context, keys: int = _KEYS) -> None:
    import numpy as np
    import pyarrow as pa

    for first in range(0, records, _BATCH_ROWS):
        numbers = np.arange(first, min(first + _BATCH_ROWS, records))
        ctx.output().write_batch(pa.table({"key": numbers * 7919 % keys, "value": numbers}))


def count(api: str, ordered: bool, ctx: mc.Context) -> None:
    records, given = 0, ctx.input("data")
    if api == "batches":
        records = sum(map(len, given.batches()))
    elif ordered:
        records = sum(len(list(values)) for _, values in given)
    else:
        records = sum(1 for _ in given)
    ctx.counter("job", "records").increment(records)


def _edge_seconds(run: Run, name: str, api: str, records: int) -> float:
    """Two tasks write pairs of integers, and two read them."""
    kind, is_product = _KINDS[name](), name == "product"
    write = write_rows if api == "rows" else write_batches
    dag = mc.DAG(name, {"tez.cartesian-product.max-parallelism": 2})
    reader = dag.vertex("read", partial(count, api, name == "ordered"), None if is_product else 2)
    dag.edge(dag.vertex("write", partial(write, records), 2), reader, kind, "data")
    if is_product:
        dag.edge(dag.vertex("one", partial(write_rows, 1), 1), reader, kind)
    began = time.monotonic()
    result = run.client.run(dag)
    seconds = time.monotonic() - began
    _expect(result.counters["job"]["records"], records * (4 if name == "broadcast" else 2))
    return seconds


def edges(run: Run) -> Figures:
    _edge_seconds(run, "ordered", "batches", 10)
    return {
        f"{name}_{api}_per_s": 2 * records / _edge_seconds(run, name, api, records)
        for name in _KINDS
        for api, records in RECORDS_PER_TASK.items()
    }


def measured(processor: Callable[[mc.Context], None], ctx: mc.Context) -> None:
    def peak_kib() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = peak_kib()
    processor(ctx)
    ctx.counter("job", "growth_kib").increment(peak_kib() - before)


def dedup_memory(run: Run) -> Figures:
    """How far the peak memory of the example's task grows, when each key comes twice."""
    figures = {}
    with run.cluster.client({"tez.am.container.reuse.enabled": False}) as client:
        for processor, memory_mb in (dedup.ordered, 128), (dedup.unordered, 2048):
            for millions in DEDUP_MILLIONS:
                keys, name = millions * 10**6, processor.__name__
                dag = mc.DAG(name)
                source = dag.vertex("source", partial(write_batches, keys, keys=keys), 2)
                with tempfile.TemporaryDirectory() as folder:
                    task, sinks = partial(measured, processor), {"out": mc.TextSink(f"{folder}/o")}
                    end = dag.vertex("dedup", task, 1, sinks=sinks, memory_mb=memory_mb)
                    dag.edge(source, end, mc.ScatterGather(ordered=processor is dedup.ordered))
                    counters = client.run(dag).counters
                _expect(counters["Dedup"]["DistinctKeys"], keys)
                figures[f"{name}_{millions}m_mib"] = counters["job"]["growth_kib"] / 1024
    return figures


def _expect(counted: int, expected: int) -> None:
    if counted != expected:
        raise BenchmarkFailed(f"Counted {counted:,}, not {expected:,}.")


_LOCAL = [Metric(f"{link}{when}_s") for link in ("network", "direct") for when in ("_first", "")]
_EDGES = [Metric(f"{name}_{api}_per_s", True) for name in _KINDS for api in RECORDS_PER_TASK]
_DEDUP = [Metric(f"{name}_{n}m_mib") for name in ("ordered", "unordered") for n in DEDUP_MILLIONS]
BENCHMARKS = [
    Benchmark("local", local, _LOCAL, has_peers=False),
    Benchmark("edges", edges, _EDGES, has_peers=False),
    Benchmark("dedup", dedup_memory, _DEDUP, has_peers=False),
]
