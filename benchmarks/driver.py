"""The timed process: start a cluster, run one benchmark, stop, and leave the figures as JSON."""

from __future__ import annotations

import importlib
import json
import sys
import time
from pathlib import Path

import minicluster as mc
from benchmarks.jobs.small import nodes_reached
from benchmarks.model import FIGURES_FILE, BenchmarkFailed, Run


def main(
    group: str, name: str, data: str, outputs: str, scale: str, launched: str, *rivals: str
) -> None:
    [benchmark] = [b for b in importlib.import_module(group).BENCHMARKS if b.name == name]
    with mc.MiniCluster(nodes=2, vcores=1) as cluster, cluster.client() as client:
        nodes = [node.id for node in cluster.nodes]
        if sorted(reached := nodes_reached(client, nodes)) != nodes:
            raise BenchmarkFailed(f"Expected one task on each node, but they ran on {reached}.")
        figures = {"first_result_s": time.monotonic() - float(launched)}
        figures |= benchmark.measure(
            Run(cluster, client, Path(data), Path(outputs), float(scale), rivals)
        )
    Path(outputs).with_name(FIGURES_FILE).write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
