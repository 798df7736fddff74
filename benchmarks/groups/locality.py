"""The cluster's file system: what it costs, and what placing tasks near their blocks gains."""

from __future__ import annotations

import filecmp
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import minicluster as mc
from benchmarks import datasets
from benchmarks.jobs import wordcount
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

ROUNDS = 5
COPY_MIB = 256
REPLICAS = 2
BLOCKS = 120
BLOCK_BYTES = 2 * 2**20
LINE = b"x" * 127 + b"\n"


def words(run: Run) -> Figures:
    """The same job on the same text, from local files and from the file system, in turn."""
    run.cluster.dfs.put(run.data / "input", "/words/input")
    seconds: dict[str, list[float]] = {"local_s": [], "hdfs_s": []}
    for _ in range(1 + ROUNDS):
        for name, data in (("local_s", run.data), ("hdfs_s", "hdfs:///words")):
            shutil.rmtree(run.outputs / name, ignore_errors=True)  # The last of each is checked.
            dag = wordcount.by_columns(data, run.outputs / name)
            seconds[name].append(_seconds(partial(run.client.run, dag)))
    figures = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    return figures | {"hdfs_to_local": figures["hdfs_s"] / figures["local_s"]}


def copy(run: Run) -> Figures:
    dfs = run.cluster.dfs
    dfs.write_bytes("/first", b"Starts the name node and the data nodes.")
    seconds: dict[str, list[float]] = {"cp": [], "put": [], "get": []}
    with tempfile.TemporaryDirectory(dir=run.outputs.parent) as folder:
        original, copied = Path(folder, "original"), Path(folder, "copy")
        with original.open("wb") as file:
            file.writelines(os.urandom(2**20) for _ in range(COPY_MIB))
        peak_before = _peak_mib()
        for _ in range(ROUNDS):
            seconds["cp"].append(_seconds(lambda: subprocess.check_call(["cp", original, copied])))
            copied.unlink()
            seconds["put"].append(_seconds(lambda: dfs.put(original, "/big", None, REPLICAS)))
            seconds["get"].append(_seconds(lambda: dfs.get("/big", copied)))
            if not filecmp.cmp(original, copied, shallow=False):
                raise BenchmarkFailed("The file came back changed.")
            copied.unlink()
            dfs.rm("/big")
    cp, put, get = map(statistics.median, seconds.values())
    return {
        "cp_mib_per_s": COPY_MIB / cp,
        "put_replica_mib_per_s": COPY_MIB * REPLICAS / put,
        "get_mib_per_s": COPY_MIB / get,
        "memory_growth_mib": _peak_mib() - peak_before,
    }


def count_lines(ctx: Any) -> None:
    ctx.counter("scan", "lines").increment(sum(len(batch) for batch in ctx.input().batches()))


def locality(run: Run) -> Figures:
    """A scan of 120 blocks on 6 nodes in 2 racks with 100 Mbit links, placement on and off."""
    lines = BLOCK_BYTES // len(LINE)
    figures = {}
    with mc.MiniCluster(6, 2, vcores=1, conf={"minicluster.link.node.mbit": 100}) as cluster:
        with cluster.dfs.create("/lines", BLOCK_BYTES, REPLICAS) as file:
            file.writelines([LINE * lines] * BLOCKS)
        dag = mc.DAG("locality")
        dag.vertex("scan", count_lines, sources={"text": mc.TextSource("hdfs:///lines")})
        with cluster.client({"minicluster.link.node.mbit": 0}) as client:
            client.run(dag)
            recorded = client.run(dag).app_id
        for name, enabled in (("on", True), ("off", False)):
            figures[f"{name}_simulated_s"] = _predict(recorded, enabled)
            with cluster.client({"minicluster.locality.enabled": enabled}) as client:
                client.run(dag)  # Starts the containers.
                began = time.monotonic()
                counters = client.run(dag).counters
                figures[f"{name}_s"] = time.monotonic() - began
            if counters["scan"]["lines"] != lines * BLOCKS:
                raise BenchmarkFailed(f"Wrong answer: {counters['scan']}")
            local_tasks, read = counters["DAGCounter"]["DATA_LOCAL_TASKS"], counters["TaskCounter"]
            figures[f"{name}_local_percent"] = 100 * local_tasks / BLOCKS
            remote_bytes = read["RACK_LOCAL_BYTES"] + read["OTHER_LOCAL_BYTES"]
            figures[f"{name}_network_mib"] = remote_bytes / 2**20
    return figures


def _predict(app_id: str, locality: bool) -> float:
    """The simulator's time with slow links, from a run that had none."""
    options = f"--app {app_id} --dag 2 --link-mbit 100 --json {'--no-locality' * (not locality)}"
    command = [sys.executable, "-m", "minicluster", "simulate", *options.split()]
    return float(json.loads(subprocess.check_output(command))["makespan_s"])


def _seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


_SPEEDS = ("cp_mib_per_s", "put_replica_mib_per_s", "get_mib_per_s")
BENCHMARKS = [
    Benchmark(
        "dfs-wordcount",
        words,
        [Metric("local_s"), Metric("hdfs_s"), Metric("hdfs_to_local")],
        datasets.WORDS,
        has_peers=False,
    ),
    Benchmark(
        "dfs-copy",
        copy,
        [*(Metric(name, higher_is_better=True) for name in _SPEEDS), Metric("memory_growth_mib")],
        has_peers=False,
    ),
    Benchmark(
        "locality",
        locality,
        [
            Metric(f"{name}_{figure}", higher_is_better=figure == "local_percent")
            for figure in ("s", "simulated_s", "local_percent", "network_mib")
            for name in ("on", "off")
        ],
        has_peers=False,
    ),
]
