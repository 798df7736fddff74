"""submit: load a job, find it a cluster, run its DAGs and report."""

from __future__ import annotations

import contextlib
import inspect
import signal
import sys
import time
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import click

import minicluster as mc
from minicluster.api.config import master
from minicluster.api.counters import DAG_COUNTER, LOCALITY_BYTES, TASK_COUNTER, is_built_in
from minicluster.api.dag import all_sinks
from minicluster.cli import completion, progress
from minicluster.cli.arguments import bind
from minicluster.cli.options import (
    DEFAULT_CLUSTER,
    args_argument,
    conf_option,
    json_option,
    name_option,
    ship_option,
    target_argument,
)
from minicluster.cli.output import say, show, show_json, show_table
from minicluster.cli.targets import drive, example_names, load_target, users_code
from minicluster.dfs import paths
from minicluster.fs import hdfs
from minicluster.launch.state import find_cluster, running_clusters

if TYPE_CHECKING:
    from minicluster.faults import Fault
    from minicluster.launch.state import ClusterAddress


@click.command(
    "submit",
    context_settings={"ignore_unknown_options": True},
    epilog=f"Examples: {', '.join(example_names())}.",
)
@name_option
@click.option("--local", is_flag=True, help="Use local mode: no cluster, and breakpoints work.")
@click.option("--ray", metavar="ADDRESS", help="Use the Ray cluster at HOST:PORT, or 'auto'.")
@conf_option
@ship_option
@click.option(
    "--faults",
    "faults_file",
    metavar="FILE",
    help="Inject these, into the first DAG.",
    shell_complete=completion.files,
)
@click.option("--detach", is_flag=True, help="Print the application's id, and leave it running.")
@click.option("--counters", is_flag=True, help="Print all counters, not only the job's own.")
@json_option
@target_argument
@args_argument
def submit_command(
    name: str,
    local: bool,
    ray: str | None,
    conf: dict[str, str],
    ship: tuple[str, ...],
    faults_file: str | None,
    detach: bool,
    counters: bool,
    as_json: bool,
    target: str,
    args: tuple[str, ...],
) -> None:
    """Run the job TARGET: job.py[:function], module:function, or an example's name.

    The function, by default `build`, gets the ARGs, converted by its annotations. It returns a
    DAG, or yields several and is sent each result. With no cluster running, the job gets a
    temporary one. Ctrl-C kills it.
    """
    if target.startswith("-"):
        raise click.NoSuchOption(target)
    if local and ray is not None:
        raise click.UsageError("Give --local or --ray, not both.")
    if detach and ray is not None:
        raise mc.Refused("On Ray a job ends with this command. Run it through `ray job submit`.")
    local = mc.Config.check(conf)[master.LOCAL_MODE] or local
    if local and detach:
        raise mc.Refused("A job in local mode ends with this command, so it cannot be detached.")
    faults: list[Fault] = []
    if faults_file is not None:
        from minicluster.faults import read_faults

        faults = read_faults(faults_file)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reports: list[dict[str, Any]] = []
    with contextlib.ExitStack() as stack:
        if as_json:
            stack.callback(_show_reports, reports)
            # The job's own prints would spoil the JSON.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        job = _build(target, args)
        if detach and not isinstance(job, mc.DAG):
            raise mc.Refused(f"{target} yields its DAGs one by one, so it cannot be detached.")
        app_name = job.name if isinstance(job, mc.DAG) else target
        if ray is not None:
            client = stack.enter_context(mc.Client.ray(ray, conf, app_name=app_name))
        elif local:
            hdfs.use(lambda: hdfs.of_cluster(find_cluster(name)))
            client = stack.enter_context(mc.Client.local(conf=conf))
        else:
            address = stack.enter_context(cluster_for_job(name, conf, temporary_allowed=not detach))
            client = stack.enter_context(mc.Client.at(address, conf, app_name=app_name))

        def run(dag: mc.DAG) -> mc.Result:
            began = time.monotonic()
            if not local and ray is None and not address.name:
                _check_outputs_outlast_cluster(dag)
            handle = _submit(client, dag, ship, faults)
            faults.clear()
            try:
                # Bars would draw over the prompt of a debugger.
                progress.follow(handle, handle.wait, bars=not local)
            except KeyboardInterrupt:
                say(f"Killed DAG {dag.name!r}.")
                raise
            result = handle.wait()
            for fault in result.faults if faults_file else ():
                say(f"Injected {fault.description}{''.join(f' on {n}' for n in fault.nodes[:1])}.")
            if as_json:
                reports.append(_report(result))
            if result.state != "SUCCEEDED":
                raise mc.DAGFailed(result)
            say(f"DAG {dag.name!r} SUCCEEDED in {time.monotonic() - began:.2f} s.")
            if not as_json:
                _show_result(dag, result, all_counters=counters, pairs=dag is job)
            if not local and (summary := _locality_summary(result)):
                say(summary)
            return result

        try:
            if not isinstance(job, mc.DAG):
                if not drive(job, target, run):
                    say(f"{target} yielded no DAG, so nothing ran.")
            elif detach:
                handle = _submit(client, job, ship, faults)
                reports.append(_leave_running(client, handle, quiet=as_json))
            else:
                run(job)
        except mc.DAGFailed as error:
            failed = error.result
            say(failed.diagnostics.rstrip())
            logs = "" if local else f" Logs: minicluster logs {failed.app_id}"
            say(f"\nDAG {failed.name!r} {failed.state}.{logs}")
            raise click.exceptions.Exit(1) from None


def _build(target: str, args: tuple[str, ...]) -> mc.DAG | Generator[Any, mc.Result, Any]:
    function = load_target(target)
    bound = bind(target, function, args)
    with users_code(f"Building the DAG of {target}"):
        job: mc.DAG | Generator[Any, mc.Result, Any] = function(*bound.args, **bound.kwargs)
    if isinstance(job, mc.DAG):
        job.verify()
    elif not inspect.isgenerator(job):
        raise mc.Refused(f"{target} returned {job!r}. It must return a DAG, or yield DAGs.")
    return job


@contextlib.contextmanager
def cluster_for_job(
    name: str, conf: dict[str, str], *, temporary_allowed: bool
) -> Iterator[ClusterAddress]:
    running = [address.name for address in running_clusters()]
    maybe_mistyped = running and name != DEFAULT_CLUSTER
    if name in running or maybe_mistyped or not temporary_allowed:
        yield find_cluster(name)
        return
    say(f"No cluster named {name!r} is running, so this job gets a temporary one.")
    with mc.MiniCluster(conf=conf) as cluster:
        yield cluster.address


def _submit(
    client: mc.Client, dag: mc.DAG, ship: tuple[str, ...], faults: list[Fault]
) -> mc.DAGHandle:
    dag.ship(*ship)
    # Users' sources and sinks resolve themselves here.
    with users_code(f"Submitting DAG {dag.name!r}"):
        handle = client.submit(dag, faults=faults)
    say(f"Submitted DAG {dag.name!r} to {handle.app_id}.")
    return handle


def _leave_running(client: mc.Client, handle: mc.DAGHandle, *, quiet: bool) -> dict[str, Any]:
    progress.follow(handle, handle.wait_accepted, bars=False)
    status = handle.status()
    client.detach()
    if not quiet:
        show(handle.app_id)
    facts = {"state": status.state, "counters": {}, "diagnostics": status.diagnostics}
    return {"app_id": handle.app_id, "name": handle.name, **facts}


def _check_outputs_outlast_cluster(dag: mc.DAG) -> None:
    for _, _, sink in all_sinks(dag):
        if paths.is_url(path := str(getattr(sink, "path", ""))):
            raise mc.Refused(
                f"The output {path} would be lost with the temporary cluster. "
                "Run `minicluster start` first, or give a local path."
            )


def _locality_summary(result: mc.Result) -> str:
    """Empty if no task had a place to be."""
    levels = "DATA_LOCAL", "RACK_LOCAL", "OTHER_LOCAL"
    local, rack, other = (result.counters[DAG_COUNTER][f"{level}_TASKS"] for level in levels)
    if not (tasks := local + rack + other):
        return ""
    near, *far = (result.counters[TASK_COUNTER][name] / 2**20 for name in LOCALITY_BYTES)
    read = f"; read {near:,.1f} MiB locally, {sum(far):,.1f} MiB over the network"
    return (
        f"Locality: {local:,} of {tasks:,} tasks data-local ({local / tasks:.0%}), {rack:,} "
        f"rack-local, {other:,} elsewhere{read if near or any(far) else ''}."
    )


def _report(result: mc.Result) -> dict[str, Any]:
    return {
        "app_id": result.app_id,
        "name": result.name,
        "state": result.state,
        "counters": dict(result.counters),
        "diagnostics": result.diagnostics,
    }


def _show_reports(reports: list[dict[str, Any]]) -> None:
    """The last DAG's report. A job of several also lists them all."""
    if reports:
        show_json(reports[-1] | ({"dags": reports} if len(reports) > 1 else {}))


def _show_result(dag: mc.DAG, result: mc.Result, *, all_counters: bool, pairs: bool) -> None:
    for owner, name, sink in all_sinks(dag):
        if path := getattr(sink, "path", None):
            show(f"{name}: {path}")
        elif pairs and isinstance(sink, mc.CollectSink):
            for key, value in result.collected(name, vertex=owner.name):
                show(str(key) if value is None else f"{key}\t{value}")
    rows = [
        (group, name, value)
        for group, values in result.counters.items()
        if all_counters or not is_built_in(group)
        for name, value in values.items()
    ]
    if rows:
        show_table(["GROUP", "COUNTER", "VALUE"], rows)
