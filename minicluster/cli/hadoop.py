"""hadoop and hadoop-home: stand in for Hadoop's command."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from functools import partial

import click

import minicluster as mc
from minicluster.cli.options import name_option
from minicluster.cli.output import show
from minicluster.hadoop.home import HADOOP_VERSION, make_home


@click.command(
    "hadoop", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@name_option
@click.argument("command", metavar="fs|jar|version")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
def hadoop_command(name: str, command: str, words: tuple[str, ...]) -> None:
    """Run Hadoop Streaming jobs and file commands, with Hadoop's options and exit codes.

    \b
    minicluster hadoop fs -help
    minicluster hadoop jar hadoop-streaming.jar -help
    """
    if command == "version":
        show(f"Hadoop {HADOOP_VERSION}\nThis is minicluster {mc.__version__}, with no Java.")
    elif command in ("fs", "dfs"):
        from minicluster.hadoop.shell import run_fs

        sys.exit(run_fs(words))
    elif command == "jar":
        from minicluster.hadoop.jar import run_jar

        sys.exit(run_jar(words, partial(_connect, name)))
    else:
        raise click.UsageError(f"`hadoop {command}` is not supported. Use fs, jar or version.")


@contextlib.contextmanager
def _connect(name: str, dag: mc.DAG, must_outlast_us: bool) -> Iterator[mc.Client]:
    from minicluster.cli.submit import cluster_for_job

    with (
        cluster_for_job(name, {}, temporary_allowed=not must_outlast_us) as address,
        mc.Client.at(address, dict(dag.conf), app_name=dag.name) as client,
    ):
        yield client


@click.command("hadoop-home")
@name_option
def hadoop_home_command(name: str) -> None:
    """Print a folder to use as HADOOP_HOME, for mrjob and other tools that call `hadoop`."""
    click.echo(make_home(name))
