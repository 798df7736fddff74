import dataclasses
import os
import re
import signal
import socket
from pathlib import Path

import grpc
import psutil
import pytest
from support.jobs import is_gone, wait_until
from support.yarn import Report, Yarn, pb

from minicluster.api.errors import Refused
from minicluster.launch import control, state
from minicluster.launch.cluster import MiniCluster
from minicluster.rpc import channels, tokens

METHODS = list(pb.DESCRIPTOR.services_by_name["ResourceManager"].methods)


def status_of_call(yarn, method, token):
    request = getattr(pb, method.input_type.name)()
    if method.name in ("Allocate", "Track"):
        request = iter([request])
    metadata = None if token is None else channels.bearer(token)
    with pytest.raises(grpc.RpcError) as refusal:
        list(getattr(yarn.stub, method.name)(request, metadata=metadata, timeout=60))
    return refusal.value.code()


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_call_is_refused_without_its_own_token(yarn, master, method):
    report = master.report
    secret = tokens.application_secret(yarn.address.token, report.id)
    wrong = [
        None,
        "",
        tokens.new_secret(),
        tokens.issue(secret, tokens.CLIENT),
        tokens.issue(secret, "node/node-9"),
        tokens.issue(secret, tokens.master_subject(report.id, 2)),
        tokens.issue(tokens.new_secret(), tokens.master_subject(report.id, 1)),
    ]
    if method.name != "Allocate":
        wrong.append(yarn.master_token(report))
    codes = {status_of_call(yarn, method, token) for token in wrong}
    assert codes == {grpc.StatusCode.UNAUTHENTICATED}


def test_the_supervisor_obeys_only_the_clusters_token(shared_cluster):
    address = shared_cluster.address
    host, port = address.control.split(":")
    with socket.create_connection((host, port)), socket.create_connection((host, port)) as garbled:
        garbled.sendall(b"\xff[\n")
        assert b"does not understand" in garbled.recv(1000)
        with pytest.raises(Refused, match="token"):
            control.command(dataclasses.replace(address, token="wrong"), "stop")
        assert list(control.command(address, "processes")["nodes"]) == ["node-0", "node-1"]


def test_nodes_are_reported_with_what_runs_on_them(shared_cluster, yarn, master):
    master.launch(node="node-1", memory_mb=100)
    nodes = yarn.nodes()
    known = [(n.id, n.rack, n.pid, n.services) for n in shared_cluster.nodes]
    assert [(n.id, n.rack, n.pid, dict(n.services)) for n in nodes] == known
    assert [(n.rack, n.used.vcores) for n in nodes] == [("rack-0", 0), ("rack-1", 1)]
    assert sum(node.used.memory_mb for node in nodes) == 256 + 100


@pytest.mark.parametrize("how", ["finish", "kill"])
def test_an_ended_application_leaves_only_its_logs(yarn, master, tmp_path, how):
    source = f"""
        from minicluster.fs import scratch
        scratch.claim(ctx.staging_dir, "{tmp_path}/partial", "{tmp_path}/out")
        os.mkdir("{tmp_path}/partial")
        Path(ctx.local_dir, "spill").touch()
        print(os.getpid(), ctx.local_dir)
        signal.pause()
    """
    task = master.launch(source).container
    pid, local_dir = wait_until(lambda: master.stdout(task)).split()
    report = master.finish() if how == "finish" else yarn.kill(master.report)
    assert report.state == (Report.SUCCEEDED if how == "finish" else Report.KILLED)
    assert re.fullmatch(r"application_\d{13}_\d{4}", report.id)
    assert not any(map(psutil.pid_exists, (int(pid), report.master_pid)))
    assert not any(map(os.path.exists, (local_dir, report.staging_dir, tmp_path / "partial")))
    assert master.stdout(task)
    assert yarn.kill(report) == report
    assert sum(node.containers for node in yarn.nodes()) == 0


def test_an_unknown_application_is_not_found(yarn):
    with pytest.raises(grpc.RpcError) as refusal:
        yarn.kill(pb.ApplicationRef(id="application_1_1"))
    assert refusal.value.code() == grpc.StatusCode.NOT_FOUND


def test_a_dead_master_is_replaced_and_its_epoch_shut_out(yarn):
    old = yarn.master(yarn.submit(max_attempts=2))
    task = old.launch("print(os.getpid()); signal.pause()").container
    process = psutil.Process(int(wait_until(lambda: old.stdout(task))))
    os.kill(old.report.master_pid, signal.SIGKILL)
    new = yarn.master(yarn.wait_for(old.report, lambda now: now.epoch == 2))
    wait_until(lambda: is_gone(process))
    with pytest.raises(grpc.RpcError, match="current master"):
        old.launch()
    assert new.output_of("print(ctx.epoch)") == "2"


def test_a_master_that_keeps_failing_fails_the_application_with_its_error(yarn):
    report = yarn.wait_for_end(yarn.submit("raise ValueError('bad plan')", max_attempts=3))
    assert (report.state, report.epoch) == (Report.FAILED, 3)
    assert "failed 3 times" in report.diagnostics
    assert "ValueError: bad plan" in report.diagnostics


def test_what_no_node_can_fit_is_refused_at_once(yarn, master):
    with pytest.raises(grpc.RpcError, match=r"9000 MB.*2048 MB") as refusal:
        yarn.submit(task_mb=9000)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    master.ask(vcores=3)
    assert re.search("3 vcores.*2 vcores", master.next("refusals").diagnostics)


def test_a_waiting_application_says_why_and_runs_when_there_is_room(yarn):
    first = yarn.master(yarn.submit(master_mb=2000))
    second = yarn.submit(master_mb=2000)
    assert second.state == Report.ACCEPTED
    assert "Waiting for 2000 MB" in second.diagnostics
    first.finish()
    assert yarn.master(second).output_of("print('ran')") == "ran"


def test_masters_hear_when_another_waits_for_their_room(yarn, master):
    held = [master.launch(vcores=2) for _ in range(2)]
    other = yarn.master()
    other.ask()
    headroom = other.next("headroom")
    assert headroom.blocked
    assert "256 MB and 1 vcore" in headroom.waiting_reason
    assert master.next("headroom").contended
    master.send(releases=[held[0].container])
    assert other.next("allocations").node == held[0].node
    assert not master.next("headroom").contended


@pytest.mark.parametrize("victim", ["manager", "fork server"])
def test_a_node_is_lost_whole_and_its_master_relaunched_for_free(home, tmp_path, victim):
    with MiniCluster(nodes=2) as cluster, Yarn(cluster.address, tmp_path) as yarn:
        survivor, doomed = yarn.master(), yarn.master()
        node = doomed.report.master_node
        source = "os.system('setsid sleep 1000 & echo $!'); signal.pause()"
        task = survivor.launch(source, node=node).container
        child = psutil.Process(int(wait_until(lambda: survivor.stdout(task))))
        pids = control.command(cluster.address, "processes")["nodes"][node]
        os.kill(pids["manager"] if victim == "manager" else pids["fork_servers"][0], signal.SIGKILL)

        lost, end = survivor.next("nodes"), survivor.next("exits")
        assert (lost.id, lost.state) == (node, lost.LOST)
        assert (end.container, end.reason) == (task, end.NODE_LOST)
        relaunched = yarn.wait_for(doomed.report, lambda now: now.epoch == 2 and now.master_pid)
        assert relaunched.master_node != node
        wait_until(lambda: is_gone(child) and not list(home.runs.glob(f"*/{node}")))
        assert survivor.finish().state == Report.SUCCEEDED


def test_a_cluster_bounds_the_history_and_reports_that_it_keeps(home, tmp_path):
    conf = {
        "minicluster.history.max-applications": 2,
        "yarn.resourcemanager.max-completed-applications": 1,
    }
    with MiniCluster(nodes=1, conf=conf) as cluster, Yarn(cluster.address, tmp_path) as yarn:
        reports = [yarn.master().finish() for _ in range(3)]
        listed = yarn.call("ListApplications", pb.ListApplicationsRequest())
        assert list(listed.applications) == reports[2:]
        wait_until(lambda: not Path(reports[0].history_dir).exists())
    kept = [(record.id, record.state) for record in state.kept_applications()]
    assert kept == [(report.id, "SUCCEEDED") for report in reports[1:]]
