"""The rival of a benchmark that the peers lack: the same work in a script, with no cluster.

It has two worker processes, and neither scheduler, checksums nor a bound on memory. Tasks written
by hand for Dask or Ray would do all that it does.
"""

from __future__ import annotations

import multiprocessing
import pickle
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import accumulate, chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import minicluster as mc
from benchmarks.model import Figures, Metric, Run

SLOTS = 2
METRICS = [Metric("job_s"), Metric("bare_s"), Metric("speedup", higher_is_better=True)]

Pairs = Iterable[tuple[Any, Any]]


def compare(job: Callable[[], Any], script: Callable[[], Any]) -> tuple[Figures, Any, Any]:
    """The figures, then the two answers. Each runs twice, and its second run is timed."""
    figures, answers = {}, []
    for name, work in ("job_s", job), ("bare_s", script):
        work()
        began = time.monotonic()
        answers.append(work())
        figures[name] = time.monotonic() - began
    return figures | {"speedup": figures["bare_s"] / figures["job_s"]}, answers[0], answers[1]


def compare_on_files(
    build: Callable[[Path, Path], mc.DAG], script: Callable[[Path], pa.Table], run: Run
) -> Figures:
    """The script's table is written beside the job's output, and so gets the same check."""
    folders = (run.outputs / str(number) for number in count())

    def write_script() -> None:
        (out := next(folders)).mkdir()
        pq.write_table(script(run.data), out / "part-00000.parquet")

    return compare(lambda: run.client.run(build(run.data, next(folders))), write_script)[0]


def in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    return list(_pool().map(function, items))


def shuffle(
    emit: Callable[[int], Pairs],
    maps: int,
    reduce: Callable[[Pairs], Any],
    reducers: int,
    partitioner: Callable[[Any, int], int] | None = None,
) -> list[Any]:
    """What each reducer returns. A map leaves one file, with a pickle for each reducer."""
    with tempfile.TemporaryDirectory() as folder:
        offsets = in_parallel(partial(_map, folder, emit, reducers, partitioner), range(maps))
        return in_parallel(partial(_reduce, folder, reduce), zip(*offsets, strict=True))


@cache
def _pool() -> ProcessPoolExecutor:
    # Children of one fork server agree on the hash of a string.
    return ProcessPoolExecutor(SLOTS, multiprocessing.get_context("forkserver"))


def _map(
    folder: str,
    emit: Callable[[int], Pairs],
    reducers: int,
    partitioner: Callable[[Any, int], int] | None,
    task: int,
) -> list[int]:
    buckets: list[list[Any]] = [[] for _ in range(reducers)]
    for pair in emit(task):
        chosen = partitioner(pair[0], reducers) if partitioner else hash(pair[0]) % reducers
        buckets[chosen].append(pair)
    with open(f"{folder}/{task}", "wb") as file:
        return [0, *accumulate(file.write(pickle.dumps(bucket)) for bucket in buckets)][:-1]


def _reduce(folder: str, reduce: Callable[[Pairs], Any], offsets: Iterable[int]) -> Any:
    def buckets() -> Iterator[Pairs]:
        for task, offset in enumerate(offsets):
            with open(f"{folder}/{task}", "rb") as file:
                file.seek(offset)
                yield pickle.load(file)

    return reduce(chain.from_iterable(buckets()))
