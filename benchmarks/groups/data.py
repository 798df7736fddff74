"""Jobs on files: timed from building the DAG until its output is committed, then once more."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import minicluster as mc
from benchmarks import datasets
from benchmarks.jobs import join, sort, wordcount
from benchmarks.model import Benchmark, Figures, Metric, Run


def _run_twice(build: Callable[[Path, Path], mc.DAG], run: Run) -> Figures:
    figures = {}
    for name in ("first", "warm"):
        began = time.monotonic()
        run.client.run(build(run.data, run.outputs / name))
        figures[f"{name}_s"] = time.monotonic() - began
    return figures


BENCHMARKS = [
    Benchmark(name, partial(_run_twice, build), [Metric("first_s"), Metric("warm_s")], dataset)
    for name, build, dataset in [
        ("sort", sort.build, datasets.SORT),
        ("join", join.build, datasets.JOIN),
        ("wordcount-columns", wordcount.by_columns, datasets.WORDS),
        ("wordcount-rows", wordcount.by_rows, datasets.WORDS),
    ]
]
