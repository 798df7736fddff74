"""hadoop and hadoop-home: stand in for Hadoop's command."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from functools import cache, partial

import click

import minicluster as mc
from minicluster.cli import completion
from minicluster.cli.options import name_option
from minicluster.cli.output import show
from minicluster.fs import hdfs
from minicluster.hadoop.home import home_of_named
from minicluster.hadoop.identity import HADOOP_VERSION
from minicluster.launch.layout import Run, StateDir
from minicluster.launch.state import ClusterAddress, find_cluster, read_address


@click.command(
    "hadoop", context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
@name_option
@click.option("--run", hidden=True, help="The start stamp of a cluster that has no name.")
@click.argument("command", metavar="fs|jar|version")
@click.argument(
    "words", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...", shell_complete=completion.files
)
def hadoop_command(name: str, run: str | None, command: str, words: tuple[str, ...]) -> None:
    """Run Hadoop Streaming jobs and file commands, with Hadoop's options and exit codes.

    \b
    minicluster hadoop fs -help
    minicluster hadoop jar hadoop-streaming.jar -help
    """
    hdfs.use(cache(lambda: hdfs.of_cluster(_address(name, run))))
    if command == "version":
        show(f"Hadoop {HADOOP_VERSION}\nThis is minicluster {mc.__version__}, with no Java.")
    elif command in ("fs", "dfs"):
        from minicluster.hadoop.shell import run_fs

        sys.exit(run_fs(words))
    elif command == "jar":
        from minicluster.hadoop.jar import run_jar

        sys.exit(run_jar(words, partial(_connect, name, run)))
    else:
        raise click.UsageError(f"`hadoop {command}` is not supported. Use fs, jar or version.")


def _address(name: str, run: str | None) -> ClusterAddress:
    if run is None:
        try:
            return find_cluster(name)
        except mc.ClusterUnreachable as error:
            hint = "A path with no scheme is on its file system, unless you give `-fs local`."
            raise mc.ClusterUnreachable(f"{error} {hint}") from None
    if address := read_address(Run(StateDir(), run)):
        return address
    raise mc.ClusterUnreachable("The cluster that this HADOOP_HOME belongs to has stopped.")


@contextlib.contextmanager
def _connect(name: str, run: str | None, dag: mc.DAG, lasting: bool) -> Iterator[mc.Client]:
    from minicluster.cli.submit import cluster_for_job

    with contextlib.ExitStack() as stack:
        if run or lasting:
            address = _address(name, run)
        else:
            address = stack.enter_context(cluster_for_job(name, {}, temporary_allowed=True))
        yield stack.enter_context(mc.Client.at(address, dict(dag.conf), app_name=dag.name))


@click.command("hadoop-home")
@name_option
def hadoop_home_command(name: str) -> None:
    """Print a folder to use as HADOOP_HOME, for mrjob and other tools that call `hadoop`."""
    click.echo(home_of_named(name))
