"""What users wait for around a job: commands, clusters of other sizes, long and wide DAGs."""

from __future__ import annotations

import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import minicluster as mc
from benchmarks.jobs import small
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

CHAIN_VERTICES = 50
_CLUSTER_SIZES = (1, 3, 8, 32)


def _seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        began = time.monotonic()
        work()
        times.append(time.monotonic() - began)
    return statistics.median(times)


def _command(*words: object) -> None:
    program = Path(sys.executable).with_name("minicluster")
    subprocess.run([program, *map(str, words)], check=True, capture_output=True)


def commands(run: Run) -> Figures:
    name = "--name", f"benchmark-{time.time_ns()}"
    run.outputs.mkdir(exist_ok=True)
    outputs = (run.outputs / f"counts-{n}" for n in itertools.count())
    figures = {"help_s": _seconds(partial(_command, "--help"), 5)}
    figures["start_s"] = _seconds(partial(_command, "start", *name))
    try:
        figures["status_s"] = _seconds(partial(_command, "status", *name), 5)
        figures["submit_s"] = _seconds(
            lambda: _command("submit", *name, "wordcount", __file__, next(outputs), 2), 5
        )
    finally:
        figures["stop_s"] = _seconds(partial(_command, "stop", *name))
    return figures


def _start_and_use(nodes: int) -> None:
    with mc.MiniCluster(nodes=nodes, vcores=1) as cluster:
        ids = [node.id for node in cluster.nodes]
        if small.nodes_reached(cluster.client(), ids) != ids:
            raise BenchmarkFailed(f"A task did not run on each of {nodes} nodes.")


def cluster_sizes(run: Run) -> Figures:
    return {f"nodes_{n}_s": _seconds(partial(_start_and_use, n)) for n in _CLUSTER_SIZES}


def _add_one(ctx: Any) -> None:
    ctx.output().write_all((key, value + 1) for key, value in ctx.input())


def _run_chain(client: mc.Client) -> None:
    dag = mc.DAG("chain")
    zeros = mc.ListSource([(key, 0) for key in range(100)])
    vertices = [dag.vertex("v0", _add_one, 2, sources={"zeros": zeros})]
    vertices += [dag.vertex(f"v{n}", _add_one, 2) for n in range(1, CHAIN_VERTICES - 1)]
    vertices.append(dag.vertex("last", _add_one, 2, sinks={"out": mc.CollectSink()}))
    for source, destination in itertools.pairwise(vertices):
        dag.edge(source, destination, mc.ScatterGather(ordered=False))
    if dict(client.run(dag).collected("out")) != dict.fromkeys(range(100), CHAIN_VERTICES):
        raise BenchmarkFailed("The chain gave a wrong answer.")


def chain(run: Run) -> Figures:
    return {name: _seconds(partial(_run_chain, run.client)) for name in ("first_s", "warm_s")}


def _run_tasks(client: mc.Client, tasks: int) -> None:
    if small.task_indices(client, tasks) != list(range(tasks)):
        raise BenchmarkFailed(f"{tasks} tasks gave a wrong answer.")


def task_growth(run: Run) -> Figures:
    sizes = 1000, 10_000, 100_000
    return {f"tasks_{n}_s": _seconds(partial(_run_tasks, run.client, n)) for n in sizes}


BENCHMARKS = [
    Benchmark(name, measure, [Metric(f"{m}_s") for m in metrics], has_peers=False)
    for name, measure, metrics in [
        ("commands", commands, ["help", "start", "status", "submit", "stop"]),
        ("cluster-sizes", cluster_sizes, [f"nodes_{n}" for n in _CLUSTER_SIZES]),
        ("chain", chain, ["first", "warm"]),
        ("task-growth", task_growth, ["tasks_1000", "tasks_10000", "tasks_100000"]),
    ]
]
