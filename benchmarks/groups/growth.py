"""What ten times the data costs: a sort of 1 GB and of 10 GB at scale 1, in default containers.

Rows are made and checked inside the tasks, so that only the shuffle needs room on the disk.
"""

from __future__ import annotations

import time
from functools import partial

import numpy as np
import psutil
import pyarrow as pa

import minicluster as mc
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

MAPS, REDUCERS = 8, 8
_BATCH_ROWS = 50_000
_PAYLOAD_BYTES = 88  # With the key and an offset, a row takes 100 bytes.
_MIB = 2**20
_TURNS = "first", "warm"


class _Tally:
    """What a task has seen. The sum of the keys wraps around."""

    def __init__(self) -> None:
        self.rows = self.key_sum = self.peak_bytes = 0
        self._process = psutil.Process()

    def add(self, keys: np.ndarray) -> None:
        self.rows += len(keys)
        self.key_sum += int(keys.sum())
        self.peak_bytes = max(self.peak_bytes, self._process.memory_info().rss)

    def row(self) -> dict[str, int]:
        return {"rows": self.rows, "key_sum": self.key_sum % 2**64, "peak_bytes": self.peak_bytes}


def _make(rows: int, keys: int, ctx: mc.Context) -> None:
    random, tally = np.random.default_rng(ctx.task_index), _Tally()
    noise = pa.py_buffer(random.bytes(_PAYLOAD_BYTES * _BATCH_ROWS))
    fixed = pa.Array.from_buffers(pa.binary(_PAYLOAD_BYTES), _BATCH_ROWS, [None, noise])
    payloads = fixed.cast(pa.binary())
    while size := min(_BATCH_ROWS, rows - tally.rows):
        drawn = random.integers(0, keys, size, np.uint64)
        ctx.output("sort").write_batch(pa.table({"key": drawn, "payload": payloads[:size]}))
        tally.add(drawn)
    ctx.output("made").write(ctx.task_index, tally.row())


def _check_order(ctx: mc.Context) -> None:
    tally, ends = _Tally(), []
    for batch in ctx.input().batches():
        keys = batch["key"].to_numpy()
        if (keys[1:] < keys[:-1]).any():
            raise mc.FatalError("A batch is out of order.")
        ends += keys[[0, -1]].tolist()
        tally.add(keys)
    ctx.output().write(ctx.task_index, tally.row() | {"ends": ends})


def _sort(client: mc.Client, rows: int, keys: int) -> tuple[float, float]:
    """The seconds that it takes, and the most MiB that a container was seen to hold."""
    began = time.monotonic()
    dag = mc.DAG("growth")
    maker = partial(_make, max(1, rows // MAPS), keys)
    make = dag.vertex("make", maker, MAPS, sinks={"made": mc.CollectSink()})
    sort = dag.vertex("sort", _check_order, REDUCERS, sinks={"sorted": mc.CollectSink()})
    dag.edge(make, sort, mc.ScatterGather(partitioner=mc.RangePartitioner()))
    result = client.run(dag)
    seconds = time.monotonic() - began
    made, read = ([tally for _, tally in result.collected(name)] for name in ("made", "sorted"))
    ends = [key for tally in read for key in tally["ends"]]
    if ends != sorted(ends):
        raise BenchmarkFailed("The batches are out of order.")
    for name in "rows", "key_sum":
        if (sum(t[name] for t in made) - sum(t[name] for t in read)) % 2**64:
            raise BenchmarkFailed(f"What was read differs from what was written in {name}.")
    return seconds, max(tally["peak_bytes"] for tally in made + read) / _MIB


def _measure(keys: int, run: Run) -> Figures:
    rows = round(10_000_000 * run.scale)
    _sort(run.client, MAPS, keys)  # The first job pays for imports.
    figures = {}
    # Memory that has just been freed is quicker to touch, so only like runs are compared.
    for size, count in ("small", rows), ("large", 10 * rows):
        for turn in _TURNS:
            figures[f"{size}_{turn}_s"], figures["peak_mib"] = _sort(run.client, count, keys)
    return figures | {
        f"growth_{t}": figures[f"large_{t}_s"] / figures[f"small_{t}_s"] for t in _TURNS
    }


_NAMES = [f"{size}_{turn}_s" for turn in _TURNS for size in ("small", "large")]
_METRICS = [Metric(name) for name in (*_NAMES, "growth_first", "growth_warm", "peak_mib")]
BENCHMARKS = [
    Benchmark(name, partial(_measure, keys), _METRICS, has_peers=False)
    for name, keys in [("sort-growth", 2**63), ("one-key-growth", 1)]
]
