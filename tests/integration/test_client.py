"""The client against real clusters."""

import asyncio
import dataclasses
import importlib
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import minicluster as mc
from minicluster.client.resource_manager import ResourceManagerClient

WAIT_S = 60


def computing(function, tasks=1, **options):
    dag = mc.DAG("computing")

    def processor(ctx):
        ctx.output().write(ctx.task_index, function(ctx))

    dag.vertex("v", processor, tasks, sinks={"out": mc.CollectSink()}, **options)
    return dag


def values(result):
    return [value for _, value in result.collected("out")]


def stuck_after_one_task():
    return computing(lambda ctx: ctx.task_index and threading.Event().wait(), 2)


def final_report(cluster, app_id):
    with ResourceManagerClient(cluster.address) as manager:
        return list(manager.watch(app_id))[-1]


def current_report(cluster, app_id):
    with ResourceManagerClient(cluster.address) as manager:
        return next(app for app in manager.applications() if app.id == app_id)


def test_a_result_tells_what_ran_even_after_the_client_has_gone(cluster):
    def flaky(ctx):
        ctx.counter("Job", "calls").increment()
        if (ctx.task_index, ctx.attempt) == (1, 0):
            raise OSError("once")
        return os.getpid()

    with cluster.client() as client:
        result = client.run(computing(flaky, 3))
    attempts = result.attempts("v")
    assert [(a.task, a.number, a.state, a.cause) for a in attempts] == [
        (0, 0, "SUCCEEDED", None),
        (1, 0, "FAILED", "APPLICATION_ERROR"),
        (1, 1, "SUCCEEDED", None),
        (2, 0, "SUCCEEDED", None),
    ]
    assert values(result) == [a.pid for a in attempts if a.state == "SUCCEEDED"]
    assert (result.vertices["v"].state, result.vertices["v"].parallelism) == ("SUCCEEDED", 3)
    assert result.counters["Job"]["calls"] == 3
    assert result.counters["DAGCounter"]["TOTAL_LAUNCHED_TASKS"] == 4


def test_a_failure_shows_the_tasks_traceback_and_leaves_the_session_usable(client):
    with pytest.raises(mc.DAGFailed, match=r"(?s)test_client\.py.*ZeroDivisionError") as failure:
        client.run(computing(lambda ctx: 1 / 0))
    with pytest.raises(mc.MiniClusterError, match="FAILED"):
        failure.value.result.collected("out")
    assert client.run(computing(lambda ctx: 1)).app_id == failure.value.result.app_id


@dataclasses.dataclass
class Point:
    x: int


def test_a_test_modules_class_goes_there_and_back(client):
    dag = mc.DAG("points")

    def shift(ctx):
        ctx.output().write_all((0, Point(point.x + 1)) for point in ctx.input())

    source, sink = mc.ListSource([Point(1)]), mc.CollectSink()
    dag.vertex("v", shift, sources={"in": source}, sinks={"out": sink})
    assert client.run(dag).collected(sink) == [(0, Point(2))]


def test_bulk_data_travels_by_files_that_are_then_removed(cluster, client):
    ballast = os.urandom(5_000_000)
    result = client.run(computing(lambda ctx: ballast, 2))
    client.run(computing(lambda ctx: None))
    assert values(result) == [ballast] * 2
    assert not Path(current_report(cluster, result.app_id).staging_dir, "dag-1").exists()


def test_edited_code_takes_effect_at_the_next_submit(client, tmp_path, monkeypatch):
    def answer(ctx):
        import edited_helper

        return edited_helper.ANSWER

    monkeypatch.syspath_prepend(tmp_path)
    for number in (1, 2):
        (tmp_path / "edited_helper.py").write_text(f"ANSWER = {number}")
        importlib.invalidate_caches()
        assert values(client.run(computing(answer))) == [number]


def test_a_shipped_file_is_there_only_once_shipped(client, tmp_path):
    (tmp_path / "stop words.txt").write_text("the")
    dag = computing(lambda ctx: Path(ctx.work_dir, "stop words.txt").read_text())
    with pytest.raises(mc.DAGFailed, match=r"stop words\.txt"):
        client.run(dag)
    dag.ship(tmp_path / "stop words.txt")
    assert values(client.run(dag)) == ["the"]


def test_a_script_sends_its_main_and_its_neighbours(tmp_path):
    (tmp_path / "helper.py").write_text("def twice(n): return 2 * n")
    (tmp_path / "script.py").write_text(
        "import helper, minicluster as mc\n"
        "def run(ctx): ctx.output().write(helper.twice(21))\n"
        "dag = mc.DAG('d'); dag.vertex('v', run, 1, sinks={'out': mc.CollectSink()})\n"
        "with mc.MiniCluster(1) as cluster: print(cluster.client().run(dag).collected())\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[(42, None)]\n", "")


def test_threads_and_coroutines_share_a_client(client):
    def run(number):
        return values(client.run(computing(lambda ctx: number)))[0]

    async def from_a_coroutine():
        return run(-1)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, range(24))) == list(range(24))
    assert asyncio.run(from_a_coroutine()) == -1


def test_a_running_dag_reports_progress_and_can_be_killed(client):
    handle = client.submit(stuck_after_one_task())
    status = handle.wait_for("v", succeeded=1, timeout=WAIT_S)
    assert (status.state, status.vertices["v"].succeeded) == ("RUNNING", 1)
    handle.kill()
    assert (handle.wait(0).state, handle.wait(0).cause) == ("KILLED", "DAG_KILL")
    with pytest.raises(mc.DAGFailed):
        handle.wait_for("v")


def test_a_timeout_kills_the_dag(client):
    with pytest.raises(TimeoutError, match="computing"):
        client.run(stuck_after_one_task(), timeout=0.1)
    assert values(client.run(computing(lambda ctx: "next"), timeout=WAIT_S)) == ["next"]


def test_closing_leaves_nothing_running(cluster):
    with cluster.client() as client:
        running, queued = (client.submit(stuck_after_one_task()) for _ in range(2))
        running.wait_for("v", succeeded=1, timeout=WAIT_S)
    assert (running.wait(0).state, queued.wait(0).state) == ("KILLED", "KILLED")
    assert current_report(cluster, running.app_id).finished_at
    assert not any(psutil.pid_exists(a.pid) for a in running.wait(0).attempts("v") if a.pid)
    assert not [thread for thread in threading.enumerate() if running.app_id in thread.name]
    with pytest.raises(mc.ClusterUnreachable, match="closed"):
        client.submit(stuck_after_one_task())


def test_without_a_session_each_dag_is_an_application_that_ends_with_it(cluster):
    with cluster.client({"tez.am.mode.session": False}) as client:
        results = [client.run(computing(lambda ctx: 1)) for _ in range(2)]
        reports = [final_report(cluster, result.app_id) for result in results]
    assert reports[0].id != reports[1].id
    assert {(r.name, r.State.Name(r.state)) for r in reports} == {("computing", "SUCCEEDED")}


def test_a_session_that_timed_out_is_replaced(cluster):
    with cluster.client({"tez.session.am.dag.submit.timeout.secs": 1}) as client:
        first = client.run(computing(lambda ctx: 1))
        assert "Session timed out" in final_report(cluster, first.app_id).diagnostics
        assert client.run(computing(lambda ctx: 1)).app_id != first.app_id


def test_prewarmed_containers_are_held_for_the_next_dag(client):
    assert client.prewarm(2) == 2
    assert (
        client.run(computing(lambda ctx: 1)).counters["DAGCounter"]["INITIAL_HELD_CONTAINERS"] == 2
    )


@pytest.mark.parametrize(
    ("size", "message"),
    [({"memory_mb": 9000}, "9000 MB.*4096 MB"), ({"vcores": 7}, "7 vcore.*2 vcore")],
)
def test_a_task_that_fits_no_node_is_refused_with_both_sizes(client, size, message):
    with pytest.raises(mc.Unschedulable, match=message):
        client.submit(computing(print, **size))


def test_the_last_masters_death_fails_the_dag(cluster):
    with cluster.client({"tez.am.max.app.attempts": 1}) as client:
        handle = client.submit(stuck_after_one_task())
        handle.wait_for("v", succeeded=1, timeout=WAIT_S)
        os.kill(current_report(cluster, handle.app_id).master_pid, signal.SIGKILL)
        result = handle.wait(WAIT_S)
    assert result.state == "FAILED"
    assert "SIGKILL" in result.diagnostics


def test_the_client_follows_to_a_new_master(cluster, client, tmp_path):
    gate = tmp_path / "open"

    def wait_for_the_gate(ctx):
        while ctx.task_index and not gate.exists():
            threading.Event().wait(0.01)
        return ctx.task_index

    handle = client.submit(computing(wait_for_the_gate, 2))
    handle.wait_for("v", succeeded=1, timeout=WAIT_S)
    os.kill(current_report(cluster, handle.app_id).master_pid, signal.SIGKILL)
    gate.touch()
    assert values(handle.wait(WAIT_S)) == [0, 1]
    assert current_report(cluster, handle.app_id).epoch == 2


def test_a_dead_cluster_is_unreachable():
    with mc.MiniCluster(nodes=1, vcores=2) as cluster, cluster.client() as client:
        handle = client.submit(stuck_after_one_task())
        handle.wait_for("v", succeeded=1, timeout=WAIT_S)
        os.kill(cluster.address.pid, signal.SIGKILL)
        for call in (
            lambda: handle.wait(WAIT_S),
            lambda: client.run(computing(id)),
            cluster.client,
        ):
            with pytest.raises(mc.ClusterUnreachable, match="stopped or died"):
                call()


@pytest.mark.minicluster(nodes=1, vcores=1, memory_mb=900)
def test_small_nodes_serve_small_tasks_and_a_waiting_application_says_why(cluster):
    with cluster.client() as first, cluster.client() as second:
        with pytest.raises(mc.Unschedulable, match="master takes 512 MB"):
            first.submit(computing(id))
        assert len(values(first.run(computing(id, 50, memory_mb=300)))) == 50
        with pytest.raises(TimeoutError, match=r"v 0/1\)\. \w"):
            second.run(computing(id, memory_mb=300), timeout=0.5)
        handle = second.submit(computing(id, memory_mb=300))
        first.close()
        assert handle.wait(WAIT_S).state == "SUCCEEDED"
