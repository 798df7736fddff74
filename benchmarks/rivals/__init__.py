"""The rivals of a benchmark that the peers' folder lacks: the same work on their engines.

Each has two worker processes, and runs tasks written by hand from the job's own functions.
"""

from __future__ import annotations

import importlib
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import minicluster as mc
from benchmarks.model import PEERS, Figures, Metric, Run
from benchmarks.rivals.work import SLOTS, FutureRival, Pairs, Rival, Shuffle

__all__ = ["METRICS", "SLOTS", "FutureRival", "Pairs", "Rival", "Shuffle"]

METRICS = [
    *(Metric(f"{name}_s") for name in ("job", *PEERS, "bare")),
    *(Metric(name, higher_is_better=True) for name in ("against_best", "against_bare")),
]
_TIMED_RUNS = 5
_ENOUGH_SECONDS = 2


def compare(
    run: Run, job: Callable[[], Any], work: Callable[[Rival], Any]
) -> tuple[Figures, list[Any]]:
    """The figures, and the answers with ours first. A figure is a median of warm runs."""
    figures, answers = {}, []

    def time_warm_runs(name: str, function: Callable[[], Any]) -> None:
        function()
        seconds: list[float] = []
        while len(seconds) < _TIMED_RUNS and sum(seconds) < _ENOUGH_SECONDS:
            began = time.monotonic()
            answers.append(function())
            seconds.append(time.monotonic() - began)
        figures[f"{name}_s"] = statistics.median(seconds)

    time_warm_runs("job", job)
    for name, module in {**{peer: f"on_{peer}" for peer in run.rivals}, "bare": "script"}.items():
        with closing(importlib.import_module(f"{__name__}.{module}").Engine()) as rival:
            time_warm_runs(name, partial(work, rival))
    if run.rivals:
        figures["against_best"] = min(figures[f"{p}_s"] for p in run.rivals) / figures["job_s"]
    figures["against_bare"] = figures["bare_s"] / figures["job_s"]
    return figures, answers


def compare_on_files(
    build: Callable[[Path, Path], mc.DAG], solve: Callable[[Path, Rival], pa.Table], run: Run
) -> Figures:
    """A rival's table is written beside the job's output, and so gets the same check."""
    folders = (run.outputs / str(number) for number in count())

    def write(rival: Rival) -> None:
        (out := next(folders)).mkdir()
        pq.write_table(solve(run.data, rival), out / "part-00000.parquet")

    return compare(run, lambda: run.client.run(build(run.data, next(folders))), write)[0]


def shares(folder: Path) -> list[list[Path]]:
    """Its files, dealt out to the slots."""
    return [sorted(folder.iterdir())[slot::SLOTS] for slot in range(SLOTS)]
