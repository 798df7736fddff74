import os
import subprocess
import sys

import psutil
import pytest
from support.jobs import is_gone, wait_until
from support.yarn import Yarn

import minicluster as mc
from minicluster.launch import control
from minicluster.rpc import supervisor, tokens


def states(yarn):
    return [node.State.Name(node.state) for node in yarn.nodes()]


def test_nodes_are_killed_restarted_added_and_healed(home, tmp_path):
    with mc.MiniCluster(nodes=2, racks=2) as cluster, Yarn(cluster.address, tmp_path) as yarn:
        master = yarn.master()
        node = next(node for node in cluster.nodes if node.id != master.report.master_node)
        task = master.launch(
            "os.system('setsid sleep 1000 & echo $!'); signal.pause()", node=node.id
        )
        child = psutil.Process(int(wait_until(lambda: master.stdout(task.container))))
        manager = psutil.Process(node.pid)

        node.pause()
        wait_until(lambda: child.status() == manager.status() == psutil.STATUS_STOPPED)
        node.resume()
        assert psutil.STATUS_STOPPED not in (child.status(), manager.status())

        node.kill()
        assert is_gone(child)
        assert is_gone(manager)
        assert sorted(states(yarn)) == ["LOST", "RUNNING"]
        node.kill()
        with pytest.raises(mc.Refused, match=f"{node.id} is dead"):
            node.pause()

        node.restart()
        assert node.pid != manager.pid
        assert master.next("exits").container == task.container
        assert master.output_of("print(ctx.node)", node=node.id) == node.id

        added = cluster.add_node()
        assert (added.id, added.rack) == ("node-2", "rack-0")
        assert master.output_of("print(ctx.node)", node=added.id) == added.id

        node.kill()
        added.pause()
        cluster.heal()
        assert states(yarn) == ["RUNNING"] * 3
        assert [n.pid for n in yarn.nodes()] == [n.pid for n in cluster.nodes]
        assert master.output_of("print(ctx.node)", node=added.id) == added.id


def test_the_command_line_does_the_same(home, tmp_path):
    def node(*arguments):
        command = [sys.executable, "-m", "minicluster", "--name", "c", "node", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ)

    address = control.start_cluster("c", nodes=1)
    try:
        with Yarn(address, tmp_path) as yarn:
            assert node("add").stdout == "Added node-1.\n"
            assert node("kill", "node-1").stdout == "Killed node-1.\n"
            assert states(yarn) == ["RUNNING", "LOST"]
            assert node("restart", "node-1").returncode == 0
            assert states(yarn) == ["RUNNING", "RUNNING"]
            unknown = node("pause", "node-7")
            assert unknown.returncode == 2
            assert "no node 'node-7'. It has node-0, node-1" in unknown.stderr
    finally:
        control.stop_cluster("c")
    assert node("kill", "node-0").returncode == 3


def test_an_applications_token_is_good_only_for_its_own_faults(shared_cluster):
    address = shared_cluster.address
    token = supervisor.injection_token("app", tokens.application_secret(address.token, "app"))
    order = {"dag": 1, "number": 1, "kind": "KillNode", "nodes": ["node-9"], "seconds": 0, "pid": 0}
    for command, arguments, words in [
        ("inject", order | {"app": "app"}, "no node 'node-9'"),
        ("inject", order | {"app": "other"}, "token"),
        ("nodes", {}, "token"),
    ]:
        with pytest.raises(mc.Refused, match=words):
            supervisor.call(address.control, token, command, arguments, 30)
