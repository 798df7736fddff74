"""verify: tell whether a job would break on a cluster, and why."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import sys
import textwrap
import time
from typing import Any

import click

from minicluster.api.errors import DAGFailed
from minicluster.cli import FAILED, completion
from minicluster.cli.arguments import bind
from minicluster.cli.options import (
    DEFAULT_CLUSTER,
    args_argument,
    conf_option,
    json_option,
    ship_option,
    target_argument,
)
from minicluster.cli.output import say, show, show_json
from minicluster.cli.targets import load_target, users_code
from minicluster.fs import hdfs
from minicluster.journal.words import count
from minicluster.launch.state import find_cluster
from minicluster.testing.verification import RUNS, TOLERANCE, Request
from minicluster.testing.verifying.conditions import MEANINGS, SKIPPABLE

_NAME_WIDTH = max(map(len, MEANINGS))


@click.command(
    "verify",
    context_settings={"ignore_unknown_options": True},
    epilog="\b\nConditions:\n"
    + "\n".join(f"  {name:{_NAME_WIDTH}}  {meaning}" for name, meaning in SKIPPABLE.items()),
)
@click.option(
    "--runs",
    type=click.IntRange(min=0),
    default=RUNS,
    show_default=True,
    metavar="N",
    help="Seeded mixtures of conditions and faults, after each condition alone.",
)
@click.option("--seed", default=0, show_default=True, metavar="S", help="Seeds every choice.")
@click.option(
    "--may-differ",
    multiple=True,
    metavar="NAME",
    help="Do not compare this SINK, SINK.COLUMN or counter GROUP[.NAME].",
)
@click.option("--skip", multiple=True, metavar="CONDITION", help="Leave this one out.")
@click.option(
    "--only",
    multiple=True,
    metavar="CONDITION[@VERTEX]",
    help="Make one varied run, under all of these. Takes faults too.",
)
@click.option("--tolerance", default=TOLERANCE, show_default=True, help="Relative, for floats.")
@click.option(
    "--name",
    default=DEFAULT_CLUSTER,
    help="The cluster that has hdfs:/// inputs.",
    shell_complete=completion.clusters,
)
@conf_option
@ship_option
@json_option
@target_argument
@args_argument
def verify_command(
    name: str, target: str, args: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Run the job TARGET cleanly, then under varied conditions, and compare the results.

    TARGET and ARGs are those of `submit`. The job runs on a temporary cluster, and its sinks are
    redirected. Exits with 1 on a difference.
    """
    if target.startswith("-"):
        raise click.NoSuchOption(target)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    began = time.monotonic()
    request = Request(target, args, **options)
    # The job's own prints are not the result.
    with contextlib.redirect_stdout(sys.stderr):
        function = load_target(target)
        bound = bind(target, function, args, command="verify")

        def build() -> Any:
            with users_code(f"Building the DAG of {target}"):
                return function(*bound.args, **bound.kwargs)

        say(f"Running {target} cleanly, then under varied conditions.")
        try:
            finding, report = request.run(
                build, args, lambda: hdfs.of_cluster(find_cluster(name)), _show_progress
            )
        except DAGFailed as error:
            say(f"{str(error).rstrip()}\n\nThe job fails in every mode, so nothing was compared.")
            raise click.exceptions.Exit(FAILED) from None
    if as_json:
        difference = finding and dataclasses.asdict(finding)
        show_json({"same": not finding, "difference": difference, **dataclasses.asdict(report)})
    elif finding:
        show(f"\n{finding}")
    else:
        for caution in report.cautions:
            show(f"\nCaution: {textwrap.indent(caution, '  ').lstrip()}")
        runs = count(len(report.tried), "varied run")
        cautions = f", with {count(len(report.cautions), 'caution')}" if report.cautions else ""
        show(f"\n{target} passed {runs} in {time.monotonic() - began:.1f} s{cautions}.")
    if finding:
        raise click.exceptions.Exit(FAILED)


def _show_progress(name: str, meaning: str, verdict: str) -> None:
    say(f"  {verdict:7}  {name:{_NAME_WIDTH}}  {meaning}")
