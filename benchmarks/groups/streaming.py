"""A Streaming word count, beside the same commands in a shell pipeline and under mrjob."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.model import Benchmark, Figures, Metric, Run
from minicluster.hadoop import streaming

_SLOTS = "2"


def _on_minicluster(run: Run, mapper: str, reducer: str, out: Path) -> None:
    paths = "-fs", "local", "-input", str(run.data / "input"), "-output", str(out)
    commands = "-mapper", mapper, "-reducer", reducer, "-numReduceTasks", _SLOTS
    run.client.run(streaming.build(*paths, *commands))


def _in_a_pipeline(run: Run, mapper: str, reducer: str, out: Path) -> None:
    out.mkdir()
    pipeline = f'cat "$1"/* | {mapper} | LC_ALL=C sort | {reducer} > "$2"/part-00000'
    subprocess.run(["sh", "-c", pipeline, "sh", run.data / "input", out], check=True)


def _under_mrjob(run: Run, mapper: str, reducer: str, out: Path) -> None:
    job = [sys.executable, "-m", "benchmarks.jobs.streaming", "--no-conf", "--quiet"]
    options = ["-r", "local", "--num-cores", _SLOTS, "--output-dir", str(out)]
    env = os.environ | {"LC_ALL": "C"}
    subprocess.run([*job, *options, run.data / "input"], check=True, env=env)


def _compare(name: str, rival: Callable[[Run, str, str, Path], None], run: Run) -> Figures:
    from benchmarks.jobs.streaming import MAPPER, REDUCER

    figures = {}
    for label, engine in ("streaming", _on_minicluster), (name, rival):
        began = time.monotonic()
        engine(run, MAPPER, REDUCER, run.outputs / label)
        figures[f"{label}_s"] = time.monotonic() - began
    return figures | {"speedup": figures[f"{name}_s"] / figures["streaming_s"]}


BENCHMARKS = [
    Benchmark(
        f"streaming-{name}",
        partial(_compare, name, rival),
        [Metric("streaming_s"), Metric(f"{name}_s"), Metric("speedup", higher_is_better=True)],
        datasets.WORD_COUNTS,
        has_peers=False,
    )
    for name, rival in [("pipeline", _in_a_pipeline), ("mrjob", _under_mrjob)]
]
