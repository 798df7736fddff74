"""Turn the figures of many runs into medians, ratios and a table."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich import box
from rich.table import Table

from benchmarks.engines import OURS
from benchmarks.model import Benchmark, Figures

_NEAR = 1.5  # Runs differ by about 30%.


class Row(NamedTuple):
    benchmark: str
    metric: str
    runs: dict[str, list[float]]  # By engine.
    medians: dict[str, float]
    best_peer: str | None
    ratio: float | None  # Above 1 when we are ahead. None with no peer, or if the divisor is 0.


def summarize(benchmark: Benchmark, figures: Mapping[str, Sequence[Figures]]) -> list[Row]:
    rows = []
    for name, higher_is_better in benchmark.metrics:
        # A peer may lack a figure.
        having = {engine: done for engine, done in figures.items() if done and name in done[0]}
        runs = {engine: [run[name] for run in done] for engine, done in having.items()}
        medians = {engine: statistics.median(values) for engine, values in runs.items()}
        best = ratio = None
        if OURS in medians and (peers := medians.keys() - {OURS}):
            best = (max if higher_is_better else min)(sorted(peers), key=medians.__getitem__)
            above, below = (OURS, best) if higher_is_better else (best, OURS)
            ratio = medians[above] / medians[below] if medians[below] else None
        rows.append(Row(benchmark.name, name, runs, medians, best, ratio))
    return rows


def contenders(benchmark: Benchmark, figures: Mapping[str, Sequence[Figures]]) -> set[str]:
    """Us, and the peers that are near the best peer in some figure."""
    kept = {OURS}
    for row in summarize(benchmark, figures):
        best = row.medians.get(row.best_peer or OURS, 0)
        kept.update(e for e, own in row.medians.items() if max(own, best) <= _NEAR * min(own, best))
    return kept


def table(rows: Sequence[Row], peers: Sequence[str]) -> Table:
    engines = [OURS, *peers]
    result = Table("benchmark", "median of", box=box.SIMPLE_HEAD)
    for heading in [*engines, "ratio to best peer"] if peers else engines:
        result.add_column(heading, justify="right")
    for row in rows:
        cells = [_number(row.medians[e]) if e in row.medians else "-" for e in engines]
        if peers:
            cells.append("-" if row.ratio is None else f"{row.ratio:.2f}x {row.best_peer}")
        result.add_row(row.benchmark, row.metric, *cells)
    return result


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
