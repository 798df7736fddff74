"""What a benchmark is. A module in `groups` lists some in its BENCHMARKS."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import minicluster as mc

Figures = dict[str, float]
FIGURES_FILE = "figures.json"  # Beside the outputs.
PEERS = "spark", "dask", "ray"


class BenchmarkFailed(Exception):
    """A run crashed, took too long or gave a wrong answer."""


class Metric(NamedTuple):
    name: str  # A key of the figures, with its unit as the suffix.
    higher_is_better: bool = False


class Run(NamedTuple):
    """A started cluster of two nodes with one slot each, on both of which a task has run."""

    cluster: mc.MiniCluster
    client: mc.Client
    data: Path  # The benchmark's data set.
    outputs: Path  # Each folder written here is checked afterwards.
    scale: float  # For a benchmark that makes its own records.
    rivals: Sequence[str]  # For one that runs the peers itself.


class Dataset(NamedTuple):
    name: str
    generate: Callable[[Path, float], None]  # Into this folder, at this scale.
    check: Callable[[Path, Path], None]  # An output of this data. Raises BenchmarkFailed.


class Benchmark(NamedTuple):
    name: str
    # Called in a fresh process. `first_result_s` and `wall_s` are measured around it.
    measure: Callable[[Run], Figures]
    metrics: Sequence[Metric]
    dataset: Dataset | None = None
    has_peers: bool = True  # The peers have a workload of this name, with the same figures.
