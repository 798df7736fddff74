"""What a session keeps between tasks and DAGs, and how a DAG is stopped."""

import importlib
import os
import sys
import time

import psutil
import pytest
from support.jobs import one_vertex, wait_until

import minicluster as mc


def write_pid(ctx):
    ctx.output().write(os.getpid())


@pytest.mark.minicluster(nodes=1)
def test_the_registry_keeps_objects_for_their_scope(any_client):
    def count(ctx):
        scopes = "vertex", "dag", "application"
        uses = [ctx.registry.get_or_create(scope, list, scope) for scope in scopes]
        for earlier in uses:
            earlier.append(None)
        ctx.output().write(tuple(map(len, uses)))

    def report(ctx):
        ctx.output().write_all(ctx.input())
        count(ctx)

    dag = one_vertex(report, manager=mc.InputReadyVertexManager())
    first = dag.vertex("first", count, 2, conf={"tez.am.vertex.max-task-concurrency": 1})
    dag.edge(first, "only", mc.Broadcast())
    for earlier in 0, 3:
        uses = [key for key, _ in any_client.run(dag).collected()]
        assert sorted(uses[:2]) == [(1, 1, earlier + 1), (2, 2, earlier + 2)]
        assert uses[2] == (1, 3, earlier + 3)


def test_prewarmed_containers_run_the_next_dag(any_client):
    held = any_client.prewarm(1)
    counters = any_client.run(one_vertex(write_pid)).counters["DAGCounter"]
    assert (
        held == counters["INITIAL_HELD_CONTAINERS"] == counters["TOTAL_CONTAINER_REUSE_COUNT"] == 1
    )
    assert counters["TOTAL_CONTAINER_LAUNCH_COUNT"] == 0


@pytest.mark.parametrize("ships", [False, True], ids=["local module", "shipped file"])
def test_prewarmed_containers_take_a_jobs_code_but_not_its_files(
    client, tmp_path, monkeypatch, ships
):
    (tmp_path / "prewarmed_job.py").write_text(
        "import os\ndef run(ctx): ctx.output().write(os.path.exists(ctx.work_dir + '/file'))"
    )
    (tmp_path / "file").touch()
    monkeypatch.syspath_prepend(tmp_path)
    dag = one_vertex(importlib.import_module("prewarmed_job").run, 3)
    if ships:
        dag.ship(tmp_path / "file")
    assert client.prewarm(3) == 3
    try:
        result = client.run(dag)
    finally:
        del sys.modules["prewarmed_job"]
    assert result.collected() == [(ships, None)] * 3
    # Files are localised at launch, so they need containers of their own.
    assert bool(result.counters["DAGCounter"]["TOTAL_CONTAINER_LAUNCH_COUNT"]) == ships


def test_prewarming_stops_at_what_fits(client):
    assert client.prewarm(50) == 4


def test_an_idle_container_is_released_and_the_session_goes_on(cluster):
    key = "tez.am.container.idle.release-timeout"
    client = cluster.client({f"{key}-min.millis": 0, f"{key}-max.millis": 20})
    first = client.run(one_vertex(write_pid))
    [(pid, _)] = first.collected()
    wait_until(lambda: not psutil.pid_exists(pid))
    second = client.run(one_vertex(write_pid))
    assert second.app_id == first.app_id
    assert second.counters["DAGCounter"]["INITIAL_HELD_CONTAINERS"] == 0


def endless(tmp_path):
    def work(ctx):
        ctx.output().write("unfinished")
        (tmp_path / "started").touch()
        while True:
            ctx.progress(0.5)
            time.sleep(0.005)

    dag = mc.DAG("endless")
    dag.vertex("work", work, 1, sinks={"out": mc.TextSink(tmp_path / "out")})
    return dag


def test_a_killed_dag_leaves_no_output_and_the_one_behind_it_runs(each_mode, tmp_path):
    running = each_mode.submit(endless(tmp_path))
    dropped, behind = (each_mode.submit(one_vertex(write_pid)) for _ in range(2))
    wait_until((tmp_path / "started").exists)
    dropped.kill()
    running.kill()
    killed = running.wait()
    assert (killed.state, killed.cause) == ("KILLED", "DAG_KILL")
    assert killed.vertices["work"].cause == "DAG_TERMINATED"
    assert [attempt.cause for attempt in killed.attempts("work")] == ["TERMINATED_BY_CLIENT"]
    assert os.listdir(tmp_path) == ["started"]
    assert (dropped.wait().state, behind.wait().state) == ("KILLED", "SUCCEEDED")


def test_a_timeout_kills_the_dag(each_mode, tmp_path):
    with pytest.raises(TimeoutError):
        each_mode.run(endless(tmp_path), timeout=0.1)
    assert each_mode.run(one_vertex(write_pid)).state == "SUCCEEDED"
    assert not (tmp_path / "out").exists()
