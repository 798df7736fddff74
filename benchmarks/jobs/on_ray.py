"""Inside the namespaces: start Ray, and time one job on each engine, each in a fresh process."""

from __future__ import annotations

import importlib
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import minicluster as mc
from benchmarks.isolated_ray import RayCluster
from benchmarks.jobs.small import nodes_reached

_ray: Any = ray  # Much of it has no types.


def _twice(engine: str, outputs: str, job: Callable[[Path], object]) -> None:
    seconds = {}
    for name in ("first", "warm"):
        began = time.monotonic()
        job(Path(outputs, f"{engine}-{name}"))
        seconds[name] = time.monotonic() - began
    Path(f"{engine}.json").write_text(json.dumps(seconds))


def ours(job: str, data: str, outputs: str, address: str) -> None:
    build = importlib.import_module(f"benchmarks.jobs.{job}").build
    with mc.Client.ray(address, {"tez.staging-dir": "staging"}) as client:
        nodes_reached(client, [node["NodeID"] for node in _ray.nodes()])
        _twice("ours", outputs, lambda out: client.run(build(Path(data), out)))


def theirs(job: str, data: str, outputs: str, address: str) -> None:
    packages = {"env_vars": {"PYTHONPATH": os.environ["PYTHONPATH"]}}
    _ray.init(address, runtime_env=packages, logging_level=logging.WARNING)
    context = importlib.import_module("ray.data").DataContext.get_current()
    context.enable_progress_bars = False
    context.shuffle_compression = "none"
    context.execution_options.preserve_order = True
    for node in _ray.nodes():
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        _ray.get(_ray.remote(lambda: None).options(scheduling_strategy=there).remote())
    _twice("theirs", outputs, lambda out: {"sort": _sort, "join": _join}[job](data, str(out)))
    for out in Path(outputs).glob("theirs-*"):  # As the checks expect them.
        for number, file in enumerate(sorted(out.iterdir())):
            file.rename(out / f"part-{number:05}.parquet")


def _sort(data: str, out: str) -> None:
    rows = _ray.data.read_parquet(f"{data}/input", override_num_blocks=8)
    rows.sort("key").write_parquet(out, compression="none", use_dictionary=False)


def _join(data: str, out: str) -> None:
    """Summing block by block is several times as fast as its `groupby`."""

    def summed(rows: Any, column: str) -> Any:
        def totals(block: Any) -> Any:
            sums = block.group_by("category").aggregate([(column, "sum")])
            return sums.rename_columns({f"{column}_sum": "total"})

        return rows.map_batches(totals, batch_format="pyarrow", batch_size=None)

    fact = _ray.data.read_parquet(f"{data}/fact", override_num_blocks=4)
    dim = _ray.data.read_parquet(f"{data}/dim", override_num_blocks=2)
    joined = fact.join(dim, "inner", num_partitions=4, on=("key",))
    summed(summed(joined, "amount").repartition(1), "total").write_parquet(out)


def both(job: str, data: str, outputs: str, network: str, packages: str) -> None:
    sizes = [f"--memory={8 * 2**30}", f"--object-store-memory={4 * 2**30}"]
    cluster = RayCluster(2, apart=network == "apart", options=sizes)
    with_pandas = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{packages}"}
    for engine, env in (("ours", {}), ("theirs", with_pandas)):
        arguments = [engine, job, data, outputs, cluster.address]
        command = [sys.executable, "-m", "benchmarks.jobs.on_ray", *arguments]
        subprocess.run(command, env=os.environ | env, check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
