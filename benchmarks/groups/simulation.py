"""What `minicluster simulate` costs at 1,000 nodes, and how that grows with the job."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time

from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run


def _simulate(maps: int, reducers: int) -> tuple[float, float]:
    """Its seconds and peak MiB."""
    job = f"--nodes 1000 --racks 25 --maps {maps} --reducers {reducers} --json"
    began = time.monotonic()
    command = [sys.executable, "-m", "minicluster", "simulate", *job.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        prediction = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    if prediction["counters"]["DAGCounter"]["NUM_SUCCEEDED_TASKS"] != maps + reducers:
        raise BenchmarkFailed(f"Not every task was simulated: {prediction}")
    return time.monotonic() - began, usage.ru_maxrss / 1024


def _measure(run: Run) -> Figures:
    tenth_s, _ = _simulate(10_000, 100)
    full_s, peak_mib = _simulate(100_000, 1000)
    return {"full_s": full_s, "tenth_s": tenth_s, "peak_mib": peak_mib}


BENCHMARKS = [
    Benchmark(
        "simulate",
        _measure,
        [Metric("full_s"), Metric("tenth_s"), Metric("peak_mib")],
        has_peers=False,
    )
]
