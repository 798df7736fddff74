"""Past each limit in docs/limits.md the refusal is quick, and names its cause."""

import importlib
import os
import sys
import time
from pathlib import Path

import pytest
from support.jobs import one_vertex

import minicluster as mc
from minicluster.api.dag import MAX_EDGES, MAX_VERTICES
from minicluster.client import code


def nothing(ctx):
    pass


def failure_of(client, dag):
    result = client.submit(dag).wait(60)
    assert result.state == "FAILED"
    return result


def test_too_many_vertices_are_refused_as_they_are_added():
    dag = mc.DAG("endless")
    with pytest.raises(mc.InvalidDAG, match="limit of 10,000 vertices"):
        for number in range(10**9):
            dag.vertex(str(number), nothing, 1)
    assert len(dag.vertices) == MAX_VERTICES


def test_an_edge_from_a_group_counts_once_for_each_member():
    dag = mc.DAG("dense")
    group = dag.group("all", *(dag.vertex(f"from {n}", nothing, 1) for n in range(500)))
    with pytest.raises(mc.InvalidDAG, match="limit of 50,000 edges"):
        for number in range(10**9):
            dag.edge(group, dag.vertex(f"to {number}", nothing, 1))
    assert len(dag.edges) == MAX_EDGES // 500


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("v", {"parallelism": 10**12}, "from 0 to 1,000,000"),
        ("v" * 1001, {}, "at most 1,000 characters"),
        (os.fsdecode(b"caf\xe9"), {}, "undecodable"),
        ("v", {"env": {"A": os.fsdecode(b"caf\xe9")}}, "undecodable"),
    ],
    ids=["tasks", "long name", "bytes in a name", "bytes in env"],
)
def test_a_vertex_that_no_plan_could_hold_is_refused(name, options, words):
    with pytest.raises(mc.InvalidDAG, match=words):
        mc.DAG("d").vertex(name, nothing, **options)


def test_a_plan_too_large_for_a_message_is_refused(each_mode):
    with pytest.raises(mc.InvalidDAG, match="limit is 32 MiB"):
        each_mode.submit(one_vertex(nothing, conf={"bulk": "x" * 2**25}))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("n" * 2**20, 1, "limit of 1,000 characters"),
        (os.fsdecode(b"caf\xe9"), 1, "undecodable"),
        ("large", 2**63, "large' does not fit in 64 bits"),
    ],
    ids=["long name", "bytes in a name", "overflow"],
)
def test_a_counter_that_cannot_travel_fails_its_task_once(each_mode, name, value, words):
    result = failure_of(each_mode, one_vertex(lambda ctx: ctx.counter("g", name).increment(value)))
    assert words in result.diagnostics
    assert len(result.diagnostics) < 2000
    assert len(result.attempts("only")) == 1


def test_counters_at_the_ends_of_their_range_add_up_exactly(each_mode):
    def count(ctx):
        ctx.counter("g", "high").increment(2**63 - 1)
        ctx.counter("g", "low").increment(-(2**63))

    counters = each_mode.run(one_vertex(count, 2)).counters
    assert counters["g"] == {"high": 2**64 - 2, "low": -(2**64)}


def test_a_managers_event_has_the_limit_of_a_tasks(each_mode):
    class Chatty(mc.VertexManager):
        def on_start(self, ctx):
            ctx.send_event(0, bytes(5 * 2**20))
            ctx.schedule([0])

    result = failure_of(each_mode, one_vertex(nothing, manager=Chatty()))
    assert "over the limit of 4,194,304" in result.diagnostics


def reading(splits):
    class Splits(mc.InputInitializer):
        def initialize(self, ctx):
            return splits()

    class Sizes(mc.Input):
        def open(self, ctx):
            self.size = sum(len(split) for split in ctx.splits)

    def count(ctx):
        ctx.counter("g", "size").increment(ctx.input().size)

    return lambda tasks: one_vertex(count, tasks, sources={"in": mc.Source(Sizes(), Splits())})


def test_splits_that_together_exceed_a_message_all_arrive(client):
    dag = reading(lambda: [mc.Split("x" * 60_000, 1)] * 1200)(1200)
    assert client.run(dag, timeout=25).counters["g"]["size"] == 60_000 * 1200


def test_splits_that_cannot_even_be_listed_in_a_message_are_refused(client):
    dag = reading(lambda: [mc.Split("", 1, ("h" * 2**20,))] * 70)(70)
    assert "limit is 48 MiB" in failure_of(client, dag).diagnostics


def test_a_task_that_prints_without_end_is_stopped():
    def babble(ctx):
        while True:
            print("x" * 10_000)
            time.sleep(0.001)

    key = "yarn.nodemanager.container-log-monitor.dir-size-limit-bytes"
    with mc.MiniCluster(nodes=1, conf={key: 100_000}) as cluster:
        client = cluster.client({"tez.am.task.max.failed.attempts": 1})
        diagnostics = failure_of(client, one_vertex(babble)).diagnostics
        assert "printing over 100,000 bytes" in diagnostics and key in diagnostics
        client.run(one_vertex(lambda ctx: print("x" * 10_000)))


@pytest.mark.parametrize("mode", ["direct", "network", "cluster"])
def test_a_manager_that_blocks_is_shown_where_it_is(request, mode, tmp_path):
    class Blocked(mc.VertexManager):
        def on_start(self, ctx):
            while not (tmp_path / "go").exists():
                time.sleep(0.01)
            ctx.schedule([0])

    conf = {"minicluster.am.plugin.timeout.secs": 0.3}
    if mode == "cluster":
        client = request.getfixturevalue("cluster").client(conf)
    else:
        client = mc.Client.local(mode == "network", conf)
    with client:
        diagnostics = failure_of(client, one_vertex(nothing, manager=Blocked())).diagnostics
        (tmp_path / "go").touch()
        assert "blocked the application master for 0.3 s" in diagnostics
        assert "in on_start" in diagnostics
        assert client.run(one_vertex(nothing)).state == "SUCCEEDED"


def test_a_task_may_outlast_the_limit_of_a_manager():
    with mc.Client.local(False, {"minicluster.am.plugin.timeout.secs": 0.2}) as client:
        assert client.run(one_vertex(lambda ctx: time.sleep(0.6))).state == "SUCCEEDED"


def test_a_package_reaches_tasks_whole_or_is_refused(client, tmp_path, monkeypatch, request):
    folder = tmp_path / "heavy_package"
    folder.mkdir()
    (folder / "__init__.py").touch()
    for name in "abc":
        (folder / name).write_bytes(bytes(2**20))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code, "MAX_PACKAGE_DATA_BYTES", 2 * 2**20)
    package = importlib.import_module("heavy_package")
    request.addfinalizer(lambda: sys.modules.pop("heavy_package"))

    def look(ctx):
        ctx.output().write(len(list(Path(package.__file__).parent.glob("?"))), None)

    dag = one_vertex(look)
    with pytest.raises(mc.InvalidDAG, match=r"holds 3 MiB of data.*dag.ship\(heavy_package\)"):
        client.submit(dag)
    dag.ship(package)
    assert client.run(dag).collected("out") == [(3, None)]


def test_a_master_over_its_memory_names_the_key_that_raises_it(cluster):
    class Greedy(mc.VertexManager):
        def on_start(self, ctx):
            self.hoard = b"x" * 2**27
            time.sleep(60)

    client = cluster.client({"tez.am.resource.memory.mb": 100, "tez.am.max.app.attempts": 1})
    result = failure_of(client, one_vertex(nothing, manager=Greedy()))
    assert "a larger tez.am.resource.memory.mb" in result.diagnostics
