"""Load leaves memory, descriptors, threads and disk flat. SOAK=1 runs the full sizes."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from support.jobs import expected_sums, one_vertex, sums, wait_until

import minicluster as mc
from minicluster.launch.layout import tree_bytes

DAGS, APPLICATIONS, NODES, CLIENTS = (
    (2000, 500, 32, 20) if os.environ.get("SOAK") else (120, 16, 8, 6)
)
pytestmark = pytest.mark.timeout(900)


class Use(NamedTuple):
    memory_mb: float
    descriptors: int
    threads: int


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def use_by_role(cluster):
    """The most that a process of each name uses."""
    gc.collect()
    roles = {}
    supervisor = psutil.Process(cluster.address.pid)
    for process in [psutil.Process(), supervisor, *supervisor.children(recursive=True)]:
        try:
            use = Use(process.memory_info().rss / 2**20, process.num_fds(), process.num_threads())
            name = "client" if process.pid == os.getpid() else process.name()
        except psutil.Error:
            continue
        roles[name] = Use(*map(max, use, roles.get(name, use)))
    return roles


def assert_flat(before, after, slack):
    for role in sorted(before.keys() & after.keys()):
        growth = Use(*(round(b - a, 1) for a, b in zip(before[role], after[role], strict=True)))
        print(f"{role}: {before[role].memory_mb:.0f} MB at first, then more by {growth}")
    for role in before.keys() & after.keys():
        for first, last, allowed in zip(before[role], after[role], slack, strict=True):
            assert last - first <= allowed, (role, before[role], after[role])


def check_sums(client, maps=2, reducers=2):
    assert dict(client.run(sums(maps, reducers)).collected("out")) == expected_sums(maps)


def scratch_of_dags(home):
    return list(home.glob("runs/*/*/application_*/dag-*"))


def test_many_dags_through_one_session(home):
    with mc.MiniCluster(nodes=2, vcores=1) as cluster, cluster.client() as client:
        for _ in range(DAGS // 4):
            check_sums(client)
        before = use_by_role(cluster)
        for _ in range(DAGS - DAGS // 4):
            check_sums(client)
        wait_until(lambda: not scratch_of_dags(home))
        assert {"mc-master", "mc-container"} <= before.keys()
        assert_flat(before, use_by_role(cluster), Use(memory_mb=12, descriptors=4, threads=4))
        print(f"history: {tree_bytes(home / 'history') / DAGS:.0f} bytes per DAG")
        assert tree_bytes(home / "runs") < 2**20
        assert tree_bytes(home / "history") < DAGS * 8192


def test_many_applications_through_one_cluster(home):
    kept = APPLICATIONS // 4
    conf = {
        "minicluster.history.max-applications": kept,
        "yarn.resourcemanager.max-completed-applications": kept,
    }

    def run_applications(count):
        for _ in range(count):
            with cluster.client() as client:
                check_sums(client)

    with mc.MiniCluster(nodes=2, vcores=1, conf=conf) as cluster:
        run_applications(kept)
        before = use_by_role(cluster)
        run_applications(APPLICATIONS - kept)
        # Thread pools grow to their bound as work happens to overlap.
        assert_flat(before, use_by_role(cluster), Use(memory_mb=8, descriptors=4, threads=8))
        wait_until(lambda: len(os.listdir(home / "history")) == kept)
        assert not list(home.glob("runs/*/*/application_*"))
        assert not list(home.glob("runs/*/*/container_*"))
        clients = [thing for thing in gc.get_objects() if type(thing) is mc.Client]
        assert sum(client.conf.get(next(iter(conf))) == kept for client in clients) <= 2


def test_a_shuffle_between_many_nodes():
    def where(ctx):
        ctx.output().write_all((n, ctx.node) for n in range(100))

    def gather(ctx):
        ctx.output().write_all((key, sorted(nodes)) for key, nodes in ctx.input())

    nodes = [f"node-{n}" for n in range(NODES)]
    dag, own_nodes = mc.DAG("all to all"), {"tez.am.container.reuse.rack-fallback.enabled": False}
    dag.edge(
        dag.vertex("where", where, NODES, hints=nodes),
        dag.vertex("gather", gather, NODES, sinks={"out": mc.CollectSink()}),
    )
    with mc.MiniCluster(nodes=NODES, vcores=1) as cluster:
        result = cluster.client(own_nodes).run(dag)
    assert dict(result.collected("out")) == {n: sorted(nodes) for n in range(100)}


def test_many_clients_at_once_on_a_cluster_with_room_for_few():
    def visit(maps):
        with cluster.client() as client:
            check_sums(client, maps % 3 + 1)
            check_sums(client, maps % 4 + 1)

    with (
        mc.MiniCluster(nodes=2, vcores=2, memory_mb=2048) as cluster,
        ThreadPoolExecutor(CLIENTS) as threads,
    ):
        assert len(list(threads.map(visit, range(CLIENTS)))) == CLIENTS


def test_files_shipped_to_earlier_dags_do_not_pile_up(home, tmp_path):
    model = tmp_path / "model"
    with mc.MiniCluster(nodes=1) as cluster, cluster.client() as client:
        # The first comes back after it has been cleared away.
        for version in [*range(10), 0]:
            model.write_text(str(version))
            dag = one_vertex(lambda ctx: ctx.output().write(Path("model").read_text(), None))
            dag.ship(model)
            assert client.run(dag).collected("out") == [(str(version), None)]
        assert len(list(home.glob("runs/*/staging/*/*.zip"))) <= 6


_WITH_FEW_FILES = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
import minicluster as mc
from support.jobs import expected_sums, sums
with mc.MiniCluster(nodes=3, vcores=1) as cluster:
    result = cluster.client().run(sums(300, 3), timeout=60)
assert dict(result.collected("out")) == expected_sums(300)
assert not result.counters["DAGCounter"]["NUM_FAILED_TASKS"]
"""


def test_more_outputs_than_a_process_may_open():
    command = [sys.executable, "-c", _WITH_FEW_FILES]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, timeout=100)


def test_a_clusters_processes_close_what_they_open(home, monkeypatch):
    monkeypatch.setenv("PYTHONDEVMODE", "1")
    for words in "start --nodes 2", "submit dedup ordered", "dfs ls", "node restart node-1", "stop":
        done = subprocess.run(
            [sys.executable, "-m", "minicluster", *words.split()], text=True, capture_output=True
        )
        assert "ResourceWarning" not in done.stderr
    logs = [path.read_text() for path in (*home.glob("logs/**/*.log"), *home.glob("**/stderr"))]
    assert any("ended: SUCCEEDED" in log for log in logs)
    assert [log for log in logs if "ResourceWarning" in log] == []
