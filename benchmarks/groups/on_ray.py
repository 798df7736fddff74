"""`sort` and `join` on a Ray cluster, beside Ray Data on that same cluster.

The cluster has two nodes of one CPU. In the `-tls` benchmarks they have addresses of their own,
so our traffic is encrypted, while Ray's is not.
"""

from __future__ import annotations

import importlib.metadata
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks import datasets, isolated_ray
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

_RUNS = ("first", "warm")


def _ray_data_packages(folder: Path) -> Path:
    """Apart from our environment, where Arrow would import pandas in every benchmark."""
    if not folder.exists():
        numpy = f"numpy=={importlib.metadata.version('numpy')}"
        install = [sys.executable, "-m", "pip", "install", "-q", "--target", str(folder)]
        subprocess.run([*install, "pandas", "polars", numpy], check=True, stdout=sys.stderr)
    return folder


def _measure(job: str, network: str, run: Run) -> Figures:
    if obstacle := isolated_ray.obstacle():
        raise BenchmarkFailed(obstacle)
    packages = _ray_data_packages(run.data.parent / "ray-data-packages")
    arguments = map(str, ["both", job, run.data, run.outputs, network, packages])
    command = [sys.executable, "-m", "benchmarks.jobs.on_ray", *arguments]
    with isolated_ray.scratch_folder() as scratch:
        isolated_ray.run(command, scratch, {}, stdout=sys.stderr, check=True)
        ours, theirs = (json.loads((scratch / f"{e}.json").read_text()) for e in ("ours", "theirs"))
    figures = {}
    for name in _RUNS:
        figures[f"{name}_s"], figures[f"ray_data_{name}_s"] = ours[name], theirs[name]
        figures[f"{name}_ratio"] = theirs[name] / ours[name]
    return figures


_METRICS = [
    metric
    for name in _RUNS
    for metric in (Metric(f"{name}_s"), Metric(f"ray_data_{name}_s"), Metric(f"{name}_ratio", True))
]
BENCHMARKS = [
    Benchmark(f"ray-{job}{suffix}", partial(_measure, job, network), _METRICS, dataset, False)
    for job, dataset in [("sort", datasets.SORT), ("join", datasets.JOIN)]
    for suffix, network in [("", "loopback"), ("-tls", "apart")]
]
