"""Mishaps that no fault of ours announces."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest
from support.jobs import expected_sums, is_running, one_vertex, sums, wait_until
from support.mishaps import Gate, application, mishaps, records

import minicluster as mc
from minicluster import faults
from minicluster.launch import control
from minicluster.launch.layout import StateDir
from minicluster.rpc.journal_pb2 import NodeChanged


def test_consumers_never_mix_versions_of_a_producer_that_is_not_deterministic(client, tmp_path):
    gate = Gate(tmp_path)

    def draw(ctx):
        token = os.urandom(8)
        ctx.output().write_all((n, token) for n in range(2))

    def read(ctx):
        if ctx.task_index == 1:
            gate.wait("reader")
        ctx.output().write_all(ctx.input())

    dag = mc.DAG("random")
    reader = dag.vertex("read", read, 2, sinks={"out": mc.CollectSink()})
    by_key = mc.ScatterGather(ordered=False, partitioner=lambda key, n: key)
    dag.edge(dag.vertex("draw", draw, 1), reader, by_key)
    handle = client.submit(dag)
    handle.wait_for("read", succeeded=1)
    for file in Path(StateDir().runs).glob(f"*/*/{handle.app_id}/*/*.data"):
        os.truncate(file, 20)
    gate.open()
    result = handle.wait()
    (_, first), (_, second) = result.collected()
    assert first == second
    assert ("read", 0, "KILLED", "INPUT_CHANGED") in mishaps(result)


@pytest.mark.minicluster(nodes=1, vcores=1)
def test_a_rerun_preempts_the_consumer_that_holds_the_only_slot(mini_client):
    result = mini_client.run(sums(), faults=[faults.LoseOutput("emit", 0)])
    assert dict(result.collected()) == expected_sums()
    assert ("add", 0, "KILLED", "INTERNAL_PREEMPTION") in mishaps(result)


def test_a_tolerated_share_of_tasks_may_fail(client):
    conf = {"tez.vertex.failures.maxpercent": 25, "tez.am.task.max.failed.attempts": 1}
    result = client.run(sums(4, conf=conf), faults=[faults.FailAttempt("emit", 3)])
    assert dict(result.collected()) == expected_sums(3)
    with pytest.raises(mc.DAGFailed, match="FailAttempt"):
        client.run(sums(4, conf=conf), faults=[faults.FailAttempt("emit", n) for n in (2, 3)])


def test_a_node_that_fails_tasks_is_blacklisted(cluster):
    def work(ctx):
        assert ctx.node != "node-1"

    with cluster.client({"tez.am.maxtaskfailures.per.node": 2}) as client:
        first = client.run(one_vertex(work, 12, conf={"tez.am.task.max.failed.attempts": 20}))
        second = client.run(one_vertex(work, 12))
    changes = [record.node_changed for record in records(first.history_dir)]
    assert [c.node for c in changes if c.change == NodeChanged.BLACKLISTED] == ["node-1"]
    assert mishaps(second) == []


def test_a_task_may_fork_at_60_percent_of_its_memory_but_not_exceed_it(client):
    def hold(megabytes):
        def work(ctx):
            ballast = b"x" * (megabytes * 2**20)
            for _ in range(3):
                if not os.fork():
                    signal.pause()
            time.sleep(0.6 if megabytes < 200 else 100)  # It is measured four times a second.
            ctx.output().write(len(ballast))

        return one_vertex(work, memory_mb=200, conf={"tez.am.task.max.failed.attempts": 1})

    assert mishaps(client.run(hold(120))) == []
    with pytest.raises(mc.DAGFailed, match=r"using \d+ MB of memory, over its limit of 200 MB"):
        client.run(hold(250))


def test_a_job_whose_nodes_all_died_goes_on_when_one_is_added(tmp_path):
    gate = Gate(tmp_path)

    def work(ctx):
        gate.wait(ctx.task_index)
        ctx.output().write(ctx.node)

    with mc.MiniCluster(nodes=1) as cluster:
        handle = cluster.client().submit(one_vertex(work))
        wait_until(gate.waiting)
        cluster.nodes[0].kill()
        wait_until(lambda: "none is running" in handle.status().waiting)
        gate.open()
        cluster.add_node()
        assert handle.wait().collected() == [("node-1", None)]


def test_a_new_master_ignores_a_torn_tail(cluster, client, tmp_path):
    gate = Gate(tmp_path)

    def work(ctx):
        if ctx.task_index:
            gate.wait(ctx.task_index)
        ctx.output().write(ctx.task_index, ctx.attempt)

    handle = client.submit(one_vertex(work, 2))
    handle.wait_for("only", succeeded=1)
    wait_until(gate.waiting)
    report = application(cluster, handle.app_id)
    os.kill(report.master_pid, signal.SIGSTOP)
    with open(f"{report.history_dir}/journal-1", "ab") as journal:
        journal.write(b"\x40\x00\x00\x00half a record")
    os.kill(report.master_pid, signal.SIGKILL)
    gate.open()
    assert handle.wait().collected() == [(0, 0), (1, 1)]


@pytest.mark.parametrize("renames_done", range(4))
def test_a_master_that_dies_while_committing_is_made_good(client, tmp_path, renames_done):
    class DiesInCommit(mc.VertexManager):
        def on_start(self, ctx):
            ctx.schedule(range(2))
            if (tmp_path / "died").exists():
                return
            rename, done = os.rename, []

            def rename_or_die(source, destination):
                if len(done) == renames_done:
                    (tmp_path / "died").touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                done.append(rename(source, destination))

            os.rename = rename_or_die

    def build(text, **options):
        dag = mc.DAG("replace")
        sinks = {"out": mc.TextSink(tmp_path / "out", overwrite=True)}
        dag.vertex("only", lambda ctx: ctx.output().write(text), 2, sinks=sinks, **options)
        return dag

    client.run(build("old"))
    assert mishaps(client.run(build("new", manager=DiesInCommit()))) == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["died", "out"]
    written = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert written == {"part-00000": "new\n", "part-00001": "new\n", "_SUCCESS": ""}


def test_the_last_master_to_die_fails_the_dag_and_says_how(client):
    with pytest.raises(mc.DAGFailed, match=r"master failed 2 times.*SIGKILL"):
        client.run(sums(), faults=[faults.KillAM(), faults.KillAM()])


def test_a_killed_resource_manager_is_replaced_and_keeps_every_application(cluster, tmp_path):
    gate = Gate(tmp_path)
    with cluster.client() as ended:
        old = ended.run(sums())
    with cluster.client() as client:
        handle = client.submit(one_vertex(lambda ctx: gate.wait(ctx.task_index), 14))
        wait_until(lambda: gate.waiting() == 12)
        before = application(cluster, handle.app_id)
        for _ in range(2):
            pid = control.command(cluster.address, "processes")["resource_manager"]
            manager = psutil.Process(pid)
            manager.kill()
            wait_until(lambda: not is_running(manager))  # noqa: B023
            after = application(cluster, handle.app_id)
            assert (after.master_pid, after.used) == (before.master_pid, before.used)
        assert application(cluster, old.app_id).state == after.SUCCEEDED

        cluster.nodes[0 if before.master_node != "node-0" else 1].restart()
        gate.open()
        assert [cause for *_, cause in mishaps(handle.wait())] == ["NODE_FAILED"] * 4
    with cluster.client() as later:
        assert later.run(sums()).app_id > handle.app_id


def test_a_task_over_its_memory_is_killed_although_a_larger_container_is_idle(cluster):
    def hoard(ctx):
        held = b"x" * (200 * 2**20)
        time.sleep(5)
        return len(held)

    client, once = cluster.client(), {"tez.am.task.max.failed.attempts": 1}
    client.run(one_vertex(print))
    result = client.submit(one_vertex(hoard, conf=once, memory_mb=128)).wait()
    assert result.state == "FAILED"
    assert "128 MB" in result.diagnostics
