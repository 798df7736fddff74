"""Killing a DAG, or closing its client, does not cut a commit or an abort short."""

import threading

import pytest
from support.jobs import one_vertex, wait_until
from support.mishaps import Gate

import minicluster as mc


class Slow(mc.OutputCommitter):
    def __init__(self, gate, mark):
        self.gate, self.mark = gate, mark

    def commit(self, ctx, outputs=()):
        self.gate.wait("committer")
        self.mark.touch()

    abort = commit


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setattr("minicluster.client.session.GRACE_S", 1.5)


def submit_and_reach_committer(client, folder, state="COMMITTING"):
    gate, dag = Gate(folder), mc.DAG("slow")
    sink = mc.Sink(mc.Output(), Slow(gate, folder / "done"))
    dag.vertex("only", lambda ctx: 1 / (state == "COMMITTING"), 1, sinks={"out": sink})
    handle = client.submit(dag)
    wait_until(lambda: gate.waiting() and handle.status().state == state)
    return handle, gate


def open_once_it_waits(gate, caplog):
    def wait_and_open():
        wait_until(lambda: any("Waiting for DAG 'slow' to end" in m for m in caplog.messages))
        gate.open()

    threading.Thread(target=wait_and_open, daemon=True).start()


@pytest.mark.parametrize(("state", "end"), [("COMMITTING", "SUCCEEDED"), ("TERMINATING", "FAILED")])
@pytest.mark.parametrize("how", ["kill", "close"])
def test_a_slow_committer_is_left_to_finish(cluster, tmp_path, caplog, how, state, end):
    client = cluster.client()
    handle, gate = submit_and_reach_committer(client, tmp_path, state)
    queued = client.submit(one_vertex(print))
    open_once_it_waits(gate, caplog)
    handle.kill() if how == "kill" else client.close()
    assert (handle.wait(0).state, (tmp_path / "done").exists()) == (end, True)
    assert queued.wait().state == ("SUCCEEDED" if how == "kill" else "KILLED")


def test_a_kill_gives_up_on_a_stuck_commit_and_leaves_the_session_be(cluster, tmp_path):
    client = cluster.client({"minicluster.am.plugin.timeout.secs": 0.2})
    handle, gate = submit_and_reach_committer(client, tmp_path)
    with pytest.raises(TimeoutError, match="still COMMITTING"):
        handle.kill()
    gate.open()
    assert handle.wait().state == "SUCCEEDED"


def test_closing_ends_a_stuck_commit_in_the_end(cluster, tmp_path):
    client = cluster.client({"minicluster.am.plugin.timeout.secs": 0.2})
    handle, _ = submit_and_reach_committer(client, tmp_path)
    client.close()
    assert handle.wait().state == "KILLED"
