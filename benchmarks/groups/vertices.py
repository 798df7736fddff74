"""What a DAG at the limit of vertices costs, beside one of a tenth its size."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable
from functools import partial

import minicluster as mc
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run
from minicluster.api.dag import MAX_VERTICES

_Edges = Callable[[range], Iterable[tuple[int, int]]]
_SHAPES: dict[str, _Edges] = {
    "roots": lambda vertices: (),
    "chain": itertools.pairwise,
    "fan-in": lambda vertices: ((source, 0) for source in vertices[1:]),
}


def _count(ctx: mc.Context) -> None:
    ctx.counter("job", "ran").increment()


def _seconds(client: mc.Client, edges: _Edges, vertices: int) -> float:
    began = time.perf_counter()
    dag = mc.DAG("many")
    for number in range(vertices):
        dag.vertex(f"v{number}", _count, 1)
    for source, destination in edges(range(vertices)):
        dag.edge(f"v{source}", f"v{destination}")
    if (ran := client.run(dag).counters["job"]["ran"]) != vertices:
        raise BenchmarkFailed(f"{ran} of {vertices} vertices ran.")
    return time.perf_counter() - began


def _measure(edges: _Edges, run: Run) -> Figures:
    with run.cluster.client() as client:
        _seconds(client, edges, 20)
        tenth_s = _seconds(client, edges, MAX_VERTICES // 10)
        return {"tenth_s": tenth_s, "full_s": _seconds(client, edges, MAX_VERTICES)}


BENCHMARKS = [
    Benchmark(
        f"vertices-{name}",
        partial(_measure, edges),
        [Metric("full_s"), Metric("tenth_s")],
        has_peers=False,
    )
    for name, edges in _SHAPES.items()
]
