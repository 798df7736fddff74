"""What the testing tools cost: cluster tests under pytest, `verify`, and the idle plugin."""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run

TESTS = 100

_SUITE = f"""
import pytest
import minicluster as mc

def emit(ctx):
    ctx.output().write_all((n % 10, n) for n in ctx.input())

def add(ctx):
    ctx.output().write_all((key, sum(values)) for key, values in ctx.input())

@pytest.mark.parametrize("size", range(10, {10 + TESTS}))
def test_sums(mini_client, size):
    dag = mc.DAG("sums")
    first = dag.vertex("emit", emit, 2, sources={{"in": mc.ListSource(range(size))}})
    dag.edge(first, dag.vertex("add", add, 2, sinks={{"out": mc.CollectSink()}}))
    sums = dict(mini_client.run(dag).collected("out"))
    assert sums == {{key: sum(range(key, size, 10)) for key in range(10)}}
"""


def cluster_tests(run: Run) -> Figures:
    """The whole pytest command, with the start and stop of its own cluster."""
    Path("test_sums.py").write_text(_SUITE)
    return {"suite_s": _time(["pytest", "-q", "test_sums.py"], f"{TESTS} passed")}


def verify(run: Run) -> Figures:
    Path("words.txt").write_text("".join(f"w{n % 17} x{n % 5} the\n" for n in range(1000)))
    command = ["minicluster", "verify", "wordcount", "words.txt", "counts", "2"]
    return {"verify_s": _time(command, r"passed \d+ varied runs")}


def idle_plugin(run: Run) -> Figures:
    """A suite of one empty test, with the plugin and without, in turns."""
    Path("test_plain.py").write_text("def test_plain(): pass\n")
    command = ["pytest", "-q", "test_plain.py"]
    added = [
        _time(command, "1 passed") - _time([*command, "-p", "no:minicluster"], "1 passed")
        for _ in range(15)
    ]
    return {"added_ms": 1000 * statistics.median(added)}


def _time(command: list[str], expected: str) -> float:
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    seconds = time.monotonic() - began
    if done.returncode or not re.search(expected, done.stdout):
        raise BenchmarkFailed(f"{' '.join(command)} said: {(done.stdout + done.stderr)[-2000:]}")
    return seconds


BENCHMARKS = [
    Benchmark("cluster-tests", cluster_tests, [Metric("suite_s")], has_peers=False),
    Benchmark("verify", verify, [Metric("verify_s")], has_peers=False),
    Benchmark("idle-plugin", idle_plugin, [Metric("added_ms")], has_peers=False),
]
