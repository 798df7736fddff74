"""simulate: what a job would do on another cluster, by the production master in virtual time."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from minicluster.api.config import Config, master
from minicluster.api.counters import DAG_COUNTER
from minicluster.api.loading import load
from minicluster.cli import completion
from minicluster.cli.options import conf_option, json_option
from minicluster.cli.output import show_json, show_table
from minicluster.journal.words import size

F = TypeVar("F", bound=Callable[..., None])

_SIMULATE = "am.backends.simulated.what_if:simulate"
_POSITIVE = click.FloatRange(0, 1e9, min_open=True)
_NOT_NEGATIVE = click.FloatRange(0, 1e9)
_SHARE = click.FloatRange(0, 1)


def _option(name: str, kind: Any, default: object, meaning: str) -> Callable[[F], F]:
    return click.option(name, type=kind, default=default, show_default=True, help=meaning)


@click.command("simulate")
@_option("--nodes", click.IntRange(1, 10_000), None, "[default: 10, or those that --app used]")
@_option("--racks", click.IntRange(1, 10_000), 1, "With --app, only if --nodes is given.")
@_option("--vcores", click.IntRange(1, 256), None, "Slots per node. [default: 2, or --app's]")
@_option("--disk-mib", _POSITIVE, 1024.0, "What a node reads from disk per second.")
@_option("--link-mbit", _POSITIVE, 10_000.0, "A node's link, each way.")
@_option("--rack-mbit", _POSITIVE, None, "A rack's link, each way. [default: unlimited]")
@_option("--latency-ms", _NOT_NEGATIVE, 0.0, "Added to each read over the network.")
@click.option(
    "--app",
    help="Take the job from this finished application's history: its id or folder.",
    shell_complete=completion.histories,
)
@_option("--dag", click.IntRange(1), None, "Only this DAG of --app, counting from 1.")
@_option("--maps", click.IntRange(1, 1_000_000), 100, "Each reads one block.")
@_option("--reducers", click.IntRange(0, 100_000), 0, "They share the maps' output evenly.")
@_option("--block-mib", _NOT_NEGATIVE, 128.0, "The size of a block.")
@_option("--replication", click.IntRange(1, 10), 3, "Copies of a block.")
@_option("--remote-share", _SHARE, 0.0, "Share of the blocks that lie on one outside server.")
@_option("--shuffle-share", _NOT_NEGATIVE, 0.1, "A map's output over its input.")
@_option("--task-s", _NOT_NEGATIVE, 0.0, "A task's work, besides reading.")
@_option("--node-failures", click.IntRange(0, 10_000), 0, "Nodes lost for a while in mid-job.")
@_option("--task-failures", click.FloatRange(0, 0.5), 0.0, "Share of attempts that fail.")
@_option("--seed", click.INT, 0, "For replicas and failures.")
@click.option("--no-locality", is_flag=True, help="Place tasks with no regard to their data.")
@conf_option
@json_option
def simulate_command(
    app: str | None, no_locality: bool, conf: dict[str, str], as_json: bool, **model: Any
) -> None:
    """Predict a job's time, locality and network traffic.

    The production master and scheduler run in virtual time, on a model of disks and links.
    """
    checked = Config.check(conf | ({master.LOCALITY.name: False} if no_locality else {}))
    history_dir = None
    if app is not None:
        from minicluster.launch.state import find_application

        history_dir = app if os.path.isdir(app) else find_application(app).history_dir
    prediction = load(_SIMULATE)(history_dir=history_dir, conf=checked, **model)
    if as_json:
        show_json(prediction._asdict() | {"counters": dict(prediction.counters)})
        return
    counts = prediction.counters[DAG_COUNTER]
    placed = {level: counts[f"{level.upper()}_LOCAL_TASKS"] for level in ("data", "rack", "other")}
    rows = [
        ("Makespan", _duration(prediction.makespan_s)),
        ("Network", size(prediction.network_bytes)),
        ("Between racks", size(prediction.cross_rack_bytes)),
        *((f"{level.title()}-local tasks", f"{n:,}") for level, n in placed.items()),
        ("Attempts", f"{counts['TOTAL_LAUNCHED_TASKS']:,}"),
    ]
    show_table(["PREDICTION", ""], rows)


def _duration(seconds: float) -> str:
    """In one unit, unlike `words.duration`, so that predictions can be divided and compared."""
    if seconds < 120:
        return f"{seconds:.2f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.2f} h"
