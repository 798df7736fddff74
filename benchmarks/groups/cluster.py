"""What the cluster itself costs: starting, idling, scheduling and tiny shuffles."""

from __future__ import annotations

import contextlib
import statistics
import time

import psutil

from benchmarks.jobs import small
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

IDLE_SETTLE_SECONDS = 5
IDLE_SAMPLE_SECONDS = 10
TASKS = 5000


def start(run: Run) -> Figures:
    return {}


def idle(run: Run) -> Figures:
    time.sleep(IDLE_SETTLE_SECONDS)
    # Listed outside the sample, as for the peers: listing costs as much as a second of idling.
    listed = _processes(run)
    before = _cpu_seconds(listed)
    time.sleep(IDLE_SAMPLE_SECONDS)
    spent = _cpu_seconds(listed) - before
    processes = _processes(run)
    spent += _cpu_seconds([process for process in processes if process not in listed])
    return {
        "idle_cpu_percent": 100 * spent / IDLE_SAMPLE_SECONDS,
        "idle_pss_mib": sum(process.memory_full_info().pss for process in processes) / 2**20,
    }


def latency(run: Run) -> Figures:
    seconds = [_time_shuffle(run, tasks=2, records=50, keys=10) for _ in range(35)]
    return {"median_s": statistics.median(seconds[5:])}


def tasks(run: Run) -> Figures:
    small.task_indices(run.client, 100)
    began = time.monotonic()
    indices = small.task_indices(run.client, TASKS)
    seconds = time.monotonic() - began
    _expect(indices, list(range(TASKS)))
    return {"tasks_per_s": TASKS / seconds}


def fanout(run: Run) -> Figures:
    names = "first_s", "warm_s"
    return {name: _time_shuffle(run, tasks=200, records=200, keys=200) for name in names}


def _processes(run: Run) -> list[psutil.Process]:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    if not {node.pid for node in run.cluster.nodes} <= {process.pid for process in processes}:
        raise BenchmarkFailed("The nodes are not among the processes that are measured.")
    return processes


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    """With that of children that have ended, since idle containers are released meanwhile."""
    times = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            times.append(process.cpu_times())
    return sum(t.user + t.system + t.children_user + t.children_system for t in times)


def _time_shuffle(run: Run, tasks: int, records: int, keys: int) -> float:
    began = time.monotonic()
    sums = small.sums_by_key(run.client, tasks, tasks, records, keys)
    seconds = time.monotonic() - began
    _expect(sorted(sums), [(key, sum(range(key, tasks * records, keys))) for key in range(keys)])
    return seconds


def _expect(answer: object, expected: object) -> None:
    if answer != expected:
        raise BenchmarkFailed(f"Wrong answer: {answer!r:.200}")


BENCHMARKS = [
    Benchmark("start", start, [Metric("wall_s"), Metric("first_result_s")]),
    Benchmark("idle", idle, [Metric("idle_pss_mib"), Metric("idle_cpu_percent")]),
    Benchmark("latency", latency, [Metric("median_s")]),
    Benchmark("tasks", tasks, [Metric("tasks_per_s", higher_is_better=True)]),
    Benchmark("fanout", fanout, [Metric("first_s"), Metric("warm_s")]),
]
