"""What stays silent is given up, and what is only slow or suspended is not."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.jobs import expected_sums, is_running, one_vertex, sums, wait_until
from support.mishaps import Gate, application, mishaps, node_states, records
from support.yarn import Yarn, processes_of

import minicluster as mc
from minicluster import faults
from minicluster.launch import control
from minicluster.rpc.resource_manager_pb2 import ApplicationSpec

IMPATIENT = {"tez.task.timeout-ms": 500, "yarn.am.liveness-monitor.expiry-interval-ms": 500}
# Longer than every timeout here. `make soak` waits longer than the default ones too.
STALL_S = float(os.environ.get("STALL_SECONDS", "2"))


def masters(result):
    return sum(record.HasField("master_started") for record in records(result.history_dir))


def test_a_silent_node_is_given_up_and_returns_empty(impatient_cluster, tmp_path):
    cluster, gate = impatient_cluster, Gate(tmp_path)

    client = cluster.client()
    handle = client.submit(one_vertex(lambda ctx: gate.wait(ctx.task_index), 6))
    wait_until(lambda: gate.waiting() == 6)
    master_node = application(cluster, handle.app_id).master_node
    node = next(node for node in cluster.nodes if node.id != master_node)
    node.pause()
    gate.open()
    lost = [a for a in handle.wait().attempts("only") if a.state != "SUCCEEDED"]
    assert [(a.node, a.state, a.cause) for a in lost] == [(node.id, "KILLED", "NODE_FAILED")] * 2
    assert node_states(cluster)[node.id] == "LOST"

    stale = [psutil.Process(attempt.pid) for attempt in lost]
    node.resume()
    assert not any(map(is_running, stale))
    wait_until(lambda: node.id in {a.node for a in client.run(sums(12)).attempts("emit")})


def test_a_master_that_wakes_after_its_successor_started_does_no_harm(impatient_cluster, tmp_path):
    cluster, gate = impatient_cluster, Gate(tmp_path)

    def work(ctx):
        gate.wait(f"{ctx.task_index}.{ctx.attempt}")
        ctx.output().write(ctx.task_index, ctx.attempt)

    dag = mc.DAG("fenced")
    dag.vertex("only", work, 2, sinks={"out": mc.TextSink(tmp_path / "out")})
    handle = cluster.client().submit(dag)
    wait_until(lambda: gate.waiting() == 2)
    report = application(cluster, handle.app_id)
    node = next(node for node in cluster.nodes if node.id == report.master_node)
    node.pause()
    wait_until(lambda: gate.waiting() == 4)
    # Only the old master wakes, so its node manager cannot kill it.
    os.kill(report.master_pid, signal.SIGCONT)
    gate.open()
    assert handle.wait().state == "SUCCEEDED"
    node.resume()
    parts = sorted((tmp_path / "out").glob("part-*"))
    assert [part.read_text() for part in parts] == ["0\t1\n", "1\t1\n"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gate", "out"]


def test_a_long_pause_fault_moves_the_work_elsewhere(impatient_cluster):
    pause = faults.PauseNode(("emit", 0), 1000, after=("emit", 3))
    dag = sums(3, conf={"tez.shuffle-vertex-manager.min-src-fraction": 1})
    result = impatient_cluster.client().run(dag, faults=[pause])
    assert dict(result.collected()) == expected_sums(3)
    assert ("emit", 0, "KILLED") in [mishap[:3] for mishap in mishaps(result)]


def test_a_stopped_container_or_master_is_replaced(cluster):
    def stop(ctx):
        if ctx.attempt == 0:
            os.kill(os.getpid(), signal.SIGSTOP)

    with cluster.client(IMPATIENT) as client:
        result = client.run(one_vertex(stop))
        assert mishaps(result) == [("only", 0, "FAILED", "TASK_HEARTBEAT_ERROR")]
        assert "stopped for 500 ms" in result.attempts("only")[0].diagnostics
        os.kill(application(cluster, result.app_id).master_pid, signal.SIGSTOP)
        assert masters(client.run(sums())) == 2


def test_a_container_that_never_connects_fails_its_attempt(cluster, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import time\ntime.sleep(1000)\n")
    conf = {
        "minicluster.container.launch": "spawn",
        "minicluster.container.launch.timeout-ms": 300,
        "tez.am.task.max.failed.attempts": 2,
    }
    client = cluster.client()
    result = client.submit(one_vertex(print, conf=conf, env={"PYTHONPATH": tmp_path})).wait(30)
    assert mishaps(result) == [("only", 0, "FAILED", "CONTAINER_LAUNCH_FAILED")] * 2
    assert "did not reach the master within 300 ms" in result.diagnostics
    assert client.run(sums()).app_id == result.app_id


def test_a_master_that_hangs_before_it_registers_fails_its_application(impatient_cluster, tmp_path):
    with Yarn(impatient_cluster.address, tmp_path) as yarn:
        spec = ApplicationSpec(master=yarn.spec(silence_limit_ms=20))
        report = yarn.wait_for_end(yarn.call("SubmitApplication", spec))
    assert report.state == report.FAILED
    assert "hung before it could register" in report.diagnostics


def test_a_stopped_resource_manager_or_fork_server_does_not_hang_a_job(impatient_cluster):
    client = impatient_cluster.client()
    client.run(sums(1, 1))
    pids = control.command(impatient_cluster.address, "processes")
    for pid in (pids["resource_manager"], *pids["nodes"]["node-2"]["fork_servers"]):
        os.kill(pid, signal.SIGSTOP)
    assert dict(
        client.run(sums(6, conf={"tez.task.resource.memory.mb": 2000})).collected()
    ) == expected_sums(6)
    wait_until(lambda: node_states(impatient_cluster)["node-2"] == "LOST")


@contextlib.contextmanager
def suspended(cluster):
    processes = processes_of(cluster.address)
    try:
        for process in reversed(processes):
            process.suspend()
        yield
    finally:
        for process in processes:  # Those who watch wake first.
            process.resume()


@contextlib.contextmanager
def starved(cluster):
    with contextlib.ExitStack() as stack:
        for _ in range(4 * min(4, os.cpu_count())):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-Sc", "while True: pass"]))
            stack.callback(hog.kill)
        yield


@pytest.mark.parametrize("hardship", [suspended, starved])
def test_nobody_is_declared_dead_for_a_stall_of_the_machine(impatient_cluster, tmp_path, hardship):
    cluster, gate = impatient_cluster, Gate(tmp_path)

    def work(ctx):
        gate.wait(ctx.task_index)
        ctypes.PyDLL(None).usleep(1_200_000)  # Holds the GIL, for longer than any timeout.

    handle = cluster.client(IMPATIENT).submit(one_vertex(work, 6))
    wait_until(lambda: gate.waiting() == 6)
    with hardship(cluster):
        time.sleep(STALL_S)
    gate.open()
    result = handle.wait()
    assert (result.state, mishaps(result), masters(result)) == ("SUCCEEDED", [], 1)
    assert set(node_states(cluster).values()) == {"RUNNING"}
