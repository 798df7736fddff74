"""The command line of the benchmarks."""

from __future__ import annotations

import importlib
import json
import pkgutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console

from benchmarks import groups, report
from benchmarks.engines import OURS, Alone, Peers, run_ours
from benchmarks.model import PEERS, Benchmark, BenchmarkFailed, Figures, Metric

_TABLE_WIDTH = 120
_SLOW_RUN_SECONDS = 10


def _select(only: Sequence[str]) -> list[tuple[str, Benchmark]]:
    """Benchmarks, each with the name of its group's module."""
    found = [
        (module.name, benchmark)
        for module in pkgutil.iter_modules(groups.__path__, f"{groups.__name__}.")
        for benchmark in importlib.import_module(module.name).BENCHMARKS
    ]
    names = [{group.rpartition(".")[2], benchmark.name} for group, benchmark in found]
    wanted = {name.strip() for given in only for name in given.split(",")}
    known = set().union(*names)
    if unknown := wanted - known - {"all"}:
        choices = ", ".join(sorted(known))
        raise click.UsageError(f"There is no benchmark {min(unknown)!r}. Choose from {choices}.")
    return [
        (group, benchmark)
        for (group, benchmark), own in zip(found, names, strict=True)
        if own & wanted or "all" in wanted or (not wanted and benchmark.has_peers)
    ]


def _measure(
    group: str, benchmark: Benchmark, setting: Alone | Peers, peers: Sequence[str], pairs: int
) -> tuple[list[report.Row], list[str]]:
    """The rows of one benchmark, and its failures.

    An engine that fails is not run again, nor is a slow peer that another has left far behind.
    """
    apart = peers if isinstance(setting, Peers) else []
    rivals = peers if Metric("against_best", True) in benchmark.metrics else []
    figures: dict[str, list[Figures]] = {engine: [] for engine in (OURS, *apart)}
    failures = []
    slow: set[str] = set()
    for turn in range(pairs):
        spared = slow - report.contenders(benchmark, figures)
        # Whoever runs after another inherits its warm or dirty caches, so the order alternates.
        for engine in [e for e in figures if e not in spared][:: -1 if turn % 2 else 1]:
            began = time.monotonic()
            try:
                if engine != OURS and isinstance(setting, Peers):
                    run = setting.run(engine, benchmark)
                else:
                    run = run_ours(group, benchmark, setting, rivals)
            except BenchmarkFailed as error:
                failures.append(f"{benchmark.name} on {engine}: {error}")
                del figures[engine]
            else:
                figures[engine].append(run)
                if time.monotonic() - began > _SLOW_RUN_SECONDS:
                    slow.add(engine)
                shown = ", ".join(f"{name} {value:.4g}" for name, value in run.items())
                click.echo(f"{benchmark.name} on {engine}: {shown}", err=True)
    return report.summarize(benchmark, figures), failures


@click.command()
@click.option(
    "--only",
    multiple=True,
    metavar="NAME,...",
    help="Benchmarks or groups to run, or all.  [default: those that the peers have too]",
)
@click.option(
    "--peers",
    "peers_home",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder with peers.py: use its data and verifier, and run its engines too.",
)
@click.option(
    "--peer",
    "peers",
    multiple=True,
    type=click.Choice([*PEERS, "none"]),
    help="An engine to compare with; may be repeated.  [default: all with --peers, else dask]",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Where to keep the inputs between runs.  [default: a temporary folder]",
)
@click.option(
    "--scale",
    type=click.FloatRange(min=0, min_open=True),
    help="Size of the inputs; 1 sorts 1 GB.  [default: 1 with --peers, else 0.1]",
)
@click.option(
    "--pairs", type=click.IntRange(min=1), default=3, show_default=True, help="Runs per engine."
)
@click.option("--json", "as_json", is_flag=True, help="Print every run's figures as JSON.")
def main(
    only: Sequence[str],
    peers_home: Path | None,
    peers: Sequence[str],
    data: Path | None,
    scale: float | None,
    pairs: int,
    as_json: bool,
) -> None:
    """Time minicluster on two nodes of one vcore, each run in a fresh process.

    Every answer is checked. A ratio above 1 means that minicluster is ahead.
    """
    selected = _select(only)
    if peers and not peers_home and all(benchmark.has_peers for _, benchmark in selected):
        raise click.UsageError("--peer needs --peers, the folder that holds peers.py.")
    if peers_home and not (peers_home / "peers.py").is_file():
        raise click.UsageError(f"There is no peers.py in {peers_home}.")
    peers = [peer for peer in PEERS if peer in (peers or (PEERS if peers_home else ["dask"]))]
    rows, failures = [], []
    with tempfile.TemporaryDirectory(prefix="minicluster-data-") as temporary:
        data = data or Path(temporary)
        for group, benchmark in selected:
            setting: Alone | Peers = Alone(data, scale or (1 if peers_home else 0.1))
            if peers_home and benchmark.has_peers:
                setting = Peers(peers_home, data, setting.scale)
            try:
                setting.prepare(benchmark)
            except BenchmarkFailed as error:
                raise click.ClickException(str(error)) from None
            measured, failed = _measure(group, benchmark, setting, peers, pairs)
            rows += measured
            failures += failed
    if as_json:
        results = [row._asdict() for row in rows]
        click.echo(json.dumps({"results": results, "failures": failures}, indent=2))
    else:
        Console(width=_TABLE_WIDTH).print(report.table(rows, peers if peers_home else []))
    if failures:
        raise click.ClickException("\n".join(failures))


if __name__ == "__main__":
    main()
