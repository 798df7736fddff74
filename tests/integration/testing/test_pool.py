"""Clusters that share a process, and code that reaches them."""

import asyncio
import importlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.jobs import one_vertex, wait_until

import minicluster as mc
from minicluster.testing import ClusterPool


def colour(client):
    dag = one_vertex(lambda ctx: ctx.output().write(ctx.conf["colour"]))
    return client.run(dag).collected()[0][0]


def test_two_clusters_serve_two_threads_and_an_event_loop_quietly(mini_clusters, capfd):
    async def from_a_loop(clients):
        return [colour(clients[0]), await asyncio.to_thread(colour, clients[1])]

    with (
        mini_clusters.lease(nodes=1, conf={"colour": "red"}) as red,
        mini_clusters.lease(nodes=2, conf={"colour": "blue"}) as blue,
    ):
        clients = [red.client(), blue.client()]
        with ThreadPoolExecutor(2) as threads:
            assert list(threads.map(colour, clients)) == ["red", "blue"]
        assert asyncio.run(from_a_loop(clients)) == ["red", "blue"]
        red.stop()
        blue.stop()
    assert capfd.readouterr().err == ""


def test_four_clusters_start_at_once_and_each_sees_only_its_own_application():
    everyone = threading.Barrier(4, timeout=100)

    def own_application(_):
        with ClusterPool() as pool, pool.lease(nodes=1) as cluster:
            app_id = cluster.client().run(one_vertex(lambda ctx: None)).app_id
            everyone.wait()
            assert [application.id for application in pool.leased_applications()] == [app_id]
            return app_id

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(own_application, range(4)))) == 4


def test_tasks_see_the_variables_of_their_own_test_and_of_no_other(monkeypatch):
    def seen():
        with pool.lease(nodes=1) as cluster:
            dag = one_vertex(lambda ctx: ctx.output().write(os.environ.get("COLOUR")))
            return cluster.client().run(dag).collected()[0][0], cluster.address.pid

    with ClusterPool() as pool:
        monkeypatch.setenv("COLOUR", "red")
        first = seen()
        assert first[0] == "red" and seen() == first
        monkeypatch.delenv("COLOUR")
        assert seen()[0] is None


def test_the_cluster_that_was_idle_longest_is_stopped(monkeypatch):
    def supervisor(colour):
        with pool.lease(nodes=1, conf={"colour": colour}) as cluster:
            return psutil.Process(cluster.address.pid)

    monkeypatch.setattr("minicluster.testing.pool._MOST_IDLE", 1)
    with ClusterPool() as pool:
        red, blue, red_again, _ = map(supervisor, ["red", "blue", "red", "green"])
        assert red == red_again and red.is_running()
        wait_until(lambda: not blue.is_running())


def test_starting_and_stopping_leaks_nothing():
    def held():
        me = psutil.Process()
        return len(me.children()), threading.active_count(), me.num_fds()

    def round():
        with mc.MiniCluster(nodes=1, conf={"colour": "red"}) as cluster:
            assert colour(cluster.client()) == "red"

    round()
    before = held()
    for _ in range(3):
        round()
    wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def test_a_module_that_was_not_shipped_is_named(client, tmp_path, monkeypatch):
    (tmp_path / "found_by_name.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)

    def task(ctx):
        ctx.output().write(importlib.import_module(ctx.conf["plugin"]).ANSWER)

    dag = one_vertex(task, conf={"plugin": "found_by_name"})
    with pytest.raises(mc.DAGFailed, match="No module named 'found_by_name'"):
        client.run(dag)
    dag.ship(tmp_path / "found_by_name.py")
    assert client.run(dag).collected() == [(42, None)]


def test_code_with_no_file_arrives_and_may_be_redefined():
    """As in a notebook, whose cells run in `__main__`."""
    cells = """
import minicluster as mc
with mc.MiniCluster(nodes=1) as cluster, cluster.client() as client:
    for version in 1, 2:
        exec(f"class Step:\\n def run(self, ctx): ctx.output().write({version})")
        dag = mc.DAG("cell")
        dag.vertex("only", Step, 1, sinks={"out": mc.CollectSink()})
        print(client.run(dag).collected())
"""
    printed = subprocess.check_output([sys.executable, "-c", cells], text=True)
    assert printed == "[(1, None)]\n[(2, None)]\n"
