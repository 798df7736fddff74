"""Tests that share one Ray cluster of three nodes with one CPU each. `test_on_ray.py` runs them."""

import inspect
import os
import random
import signal
import socket
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import psutil
import pytest
import ray
from support import manual, s3
from support.jobs import expected_sums, one_vertex, sums, wait_until

import minicluster as mc
from benchmarks.isolated_ray import RayCluster
from minicluster.examples import wordcount
from minicluster.journal.file import read_journal
from minicluster.launch.state import find_application
from minicluster.rpc.journal_pb2 import Record

APART = os.environ.get("RAY_NETWORK") == "apart"
HEAD_IP, S3_PORT = "10.77.0.1" if APART else "127.0.0.2", 9000
SHARED = {"tez.staging-dir": "staging"}

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module", autouse=True)
def lab():
    os.environ.update(s3.environment(f"http://{HEAD_IP}:{S3_PORT}"))
    return RayCluster(3, apart=APART)


def leftovers(lab):
    """Our actors, processes and scratch files, on the nodes that live."""
    ours = ("mc-", "ray::NodeActor", "ray::MasterActor", "ray::ContainerActor")
    found = [
        f"{process.pid} {line}"
        for process in psutil.process_iter(["name", "cmdline", "status"])
        for line in [" ".join(process.info["cmdline"] or ())]
        if line.startswith(ours) or "minicluster.on_ray.helpers" in line
    ]
    for node in lab.nodes:
        found += node.temporary.glob("minicluster-*") if node.process.poll() is None else []
    found += [*Path().glob("staging/*"), *lab.private.glob("home/runs/*")]
    return found + list(lab.scratch.glob("**/.minicluster-*"))


def assert_nothing_is_left(lab):
    deadline = time.monotonic() + 30
    while (found := leftovers(lab)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == []


def examples(folder):
    """Each example's name and arguments."""
    out = lambda name: str(folder / name)  # noqa: E731
    return [
        ("wordcount", "in/words", out("counts"), 3),
        ("orderedwordcount", "in/words", out("ordered"), 2),
        ("sort", "in/words", out("sorted"), 3),
        ("dedup", "ordered"),
        ("dedup", "unordered"),
        ("simplesession", ["in/words", "in/few"], [out("session-1"), out("session-2")], 2),
        ("joindatagen", out("left"), 50_000, out("right"), 20_000, out("expected"), 2),
        ("hashjoin", out("left"), out("right"), 2, out("hashed")),
        ("hashjoin", out("left"), out("right"), 2, out("broadcast"), "doBroadcast"),
        ("sortmergejoin", out("left"), out("right"), 2, out("merged")),
        ("joinvalidate", out("merged"), out("expected"), 2),
        ("cartesianproduct", "-partitioned", "in/few", "in/few", "in/few", out("product")),
        ("pagerank", "in/links", out("ranks"), 2, 3),
    ]


def run_examples(client, folder):
    """What they collect and what they write."""
    folder.mkdir()
    collected = []
    for name, *arguments in examples(folder):
        job = import_module(f"minicluster.examples.{name}").build(*arguments)
        steps = job if inspect.isgenerator(job) else (dag for dag in [job])
        result = None
        while dag := _step(steps, result):
            result = client.run(dag)
            collected += [
                result.collected(sink, vertex=vertex.name)
                for vertex in dag.vertices.values()
                for sink, kind in vertex.sinks.items()
                if isinstance(kind, mc.CollectSink)
            ]
    return collected, {str(f.relative_to(folder)): f.read_bytes() for f in folder.glob("*/*")}


def _step(steps, result):
    try:
        return steps.send(result)
    except StopIteration:
        return None


def gated_sums(folder, sink=None):
    """The adders touch `waiting`, with every output made and none read, and wait for `go`."""
    dag = sums(6, 2)
    add = dag.vertices["add"].processor

    def gated(ctx):
        Path(folder, "waiting").touch()
        while not Path(folder, "go").exists():
            time.sleep(0.02)
        add(ctx)

    dag.vertices["add"].processor = gated
    if sink:
        dag.vertices["add"].sinks["out"] = sink
    return dag


def kill_the_master():
    [master] = [
        process
        for process in psutil.process_iter(["cmdline"])
        if "".join(process.info["cmdline"] or ()).startswith("ray::MasterActor")
    ]
    master.kill()


def epochs(history_dir):
    records = map(Record.FromString, read_journal(history_dir).records)
    return [r.master_started.epoch for r in records if r.HasField("master_started")]


def node_ips():
    return {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}


class TestOneSession:
    @pytest.fixture(scope="class")
    @staticmethod
    def client(lab):
        with mc.Client.ray(lab.address, SHARED) as client:
            yield client
        assert_nothing_is_left(lab)

    def test_tasks_run_where_hinted_in_actors_that_hold_resources(self, client, tmp_path):
        def report(ctx):
            wait_until((tmp_path / "go").exists, 90)
            ctx.output().write(ctx.node, ctx.container.services["shuffle"])

        ips = node_ips()
        hints = sorted(ips, reverse=True)
        handle = client.submit(one_vertex(report, 3, hints=hints))
        free = ray.cluster_resources()["memory"] - (3 * 1024 + 512) * 2**20
        wait_until(lambda: ray.available_resources().get("memory") == free, 90)
        assert "CPU" not in ray.available_resources()
        wait_until(lambda: handle.status().vertices["only"].running == 3, 90)
        (tmp_path / "go").touch()
        pairs = handle.wait(90).collected("out")
        assert [node for node, _ in pairs] == hints
        for node, url in pairs:
            assert url.startswith(f"{'https' if APART else 'http'}://{ips[node]}:")
        assert len(set(ips.values())) == (3 if APART else 1)

    def test_the_examples_write_what_they_do_on_a_mini_cluster(self, client, tmp_path):
        rng = random.Random(1)
        Path("in/words").mkdir(parents=True)
        for part in range(4):
            lines = (f"w{rng.randrange(500)} w{rng.randrange(50)}\n" for _ in range(20_000))
            Path(f"in/words/{part}").write_text("".join(lines))
        Path("in/few").write_text("a b\nc\n")
        Path("in/links").write_text("a b\nb c\nc a\na c\n")
        with mc.MiniCluster(nodes=3, vcores=1) as cluster, cluster.client() as here:
            expected = run_examples(here, tmp_path / "mini")
        assert len(expected[1]) > 30
        assert run_examples(client, tmp_path / "ray") == expected

    def test_a_path_that_a_node_does_not_see_is_refused(self, client, lab, tmp_path):
        for folder in (lab.private, tmp_path):
            (folder / "words").write_text("a\n")
        with pytest.raises(mc.Refused, match=r"does not see the input .* every node mounts"):
            client.run(wordcount.build(str(lab.private / "words"), str(tmp_path / "out")))
        with pytest.raises(mc.Refused, match=r"does not see the folder of the output .* s3://"):
            client.run(wordcount.build(str(tmp_path / "words"), str(lab.private / "out")))
        with pytest.raises(mc.InputNotFound):
            client.run(wordcount.build(str(tmp_path / "missing"), str(tmp_path / "out")))

    def test_a_container_is_held_to_its_memory(self, client):
        def hog(ctx):
            held = b"x" * (200 * 2**20)
            time.sleep(20)
            return held

        once = {"tez.am.task.max.failed.attempts": 1}
        with pytest.raises(mc.DAGFailed, match="over its limit of 100 MB"):
            client.run(one_vertex(hog, memory_mb=100, conf=once, env={"NEW": "container"}))
        with pytest.raises(mc.Unschedulable, match="largest Ray node offers 4096 MB and 1 CPU"):
            client.run(one_vertex(hog, vcores=2))

    def test_a_producer_takes_the_place_of_its_waiting_consumers(self, client, tmp_path):
        class AtOnce(mc.VertexManager):
            def on_start(self, ctx):
                ctx.schedule([0, 1])

        class AfterConsumers(mc.VertexManager):
            heard = 0

            def on_start(self, ctx):
                ctx.schedule([0])

            def on_event(self, ctx, event):
                self.heard += 1
                if self.heard == 2:
                    ctx.schedule([1])

        def produce(ctx):
            if ctx.task_index:
                (tmp_path / "both").touch()
            wait_until((tmp_path / "both").exists, 90)
            ctx.output().write(1, 2)

        def consume(ctx):
            ctx.send_event("running", vertex="produce")
            ctx.output().write_all(ctx.input())

        dag = mc.DAG("preempts")
        first = dag.vertex("produce", produce, 2, manager=AfterConsumers())
        last = dag.vertex("consume", consume, 2, manager=AtOnce(), sinks={"out": mc.CollectSink()})
        dag.edge(first, last, mc.Broadcast())
        result = client.run(dag, timeout=90)
        assert result.collected("out") == [(1, 2)] * 4
        assert "INTERNAL_PREEMPTION" in [attempt.cause for attempt in result.attempts("consume")]


def test_a_job_on_s3_alone_survives_its_master(lab, tmp_path):
    with s3.server(HEAD_IP, S3_PORT):
        store, bucket = s3.new_bucket()
        store.pipe_file(f"{bucket}/in/words", b"b a b\n")
        with mc.Client.ray(lab.address, {"tez.staging-dir": f"{bucket}/staging"}) as client:
            handle = client.submit(gated_sums(tmp_path, mc.TextSink(f"{bucket}/sums")))
            handle.wait_for("emit", succeeded=6)
            kill_the_master()
            (tmp_path / "go").touch()
            result = handle.wait(90)
            client.run(wordcount.build(f"{bucket}/in", f"{bucket}/counts"))
        assert result.state == "SUCCEEDED", result.diagnostics
        lines = b"".join(store.cat(f"{bucket}/sums/part-*").values()).splitlines()
        assert sorted(tuple(map(int, line.split())) for line in lines) == [
            *expected_sums(6).items()
        ]
        assert store.cat_file(f"{bucket}/counts/part-00000") == b"a\t1\nb\t2\n"
        assert {key.split("/")[1] for key in store.find(bucket)} == {"in", "sums", "counts"}
    assert len(result.attempts("emit")) == 6
    assert epochs(result.history_dir) == [1, 2]
    assert find_application(result.app_id).state == "SUCCEEDED"
    assert_nothing_is_left(lab)


def test_the_examples_of_the_page_on_scaling_work(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(lab.nodes[0].temporary))  # Where "auto" finds the head.
    counts = [b"a\t1", b"b\t2"]
    (tmp_path / "books").write_text("b a b\n")
    manual.run([sys.executable, "-c", *manual.code_of("docs/scaling.md", "python")], tmp_path)
    parts = [part.read_bytes() for part in tmp_path.glob("counts/part-*")]
    assert sorted(b"".join(parts).splitlines()) == counts
    with s3.server(HEAD_IP, S3_PORT):
        store, _ = s3.new_bucket()
        store.mkdir("bucket")
        store.pipe_file("bucket/books/one", b"b a b\n")
        manual.run(["sh", "-ec", manual.code_of("docs/scaling.md", "sh")[0]], tmp_path)
        assert sorted(b"".join(store.cat("bucket/counts/part-*").values()).splitlines()) == counts
    assert_nothing_is_left(lab)


def test_nothing_outlives_a_killed_client(lab, tmp_path):
    job = tmp_path / "job.py"
    job.write_text(
        "import pathlib, time, minicluster as mc\n"
        "def stall(ctx):\n"
        f"    pathlib.Path({str(tmp_path)!r}, 'waiting').touch()\n"
        "    time.sleep(600)\n"
        "def build():\n"
        "    dag = mc.DAG('stalls')\n"
        f"    dag.vertex('stall', stall, 1, sinks={{'out': mc.TextSink('{tmp_path}/out')}})\n"
        "    return dag\n"
    )
    submit = ["submit", "--ray", lab.address, "--conf", "tez.staging-dir=staging", str(job)]
    with subprocess.Popen([sys.executable, "-m", "minicluster", *submit]) as client:
        wait_until((tmp_path / "waiting").exists, 90)
        assert len(leftovers(lab)) > 10
        client.send_signal(signal.SIGKILL)
    assert_nothing_is_left(lab)


def test_a_staging_folder_that_a_node_does_not_see_is_refused(lab):
    with pytest.raises(mc.Refused, match=r"staging folder .* Set tez\.staging-dir"):
        mc.Client.ray(lab.address)
    assert_nothing_is_left(lab)


def test_a_wrong_address_is_an_error(monkeypatch):
    monkeypatch.setattr("minicluster.on_ray.connection._ANSWER_TIMEOUT_S", 0.3)
    with pytest.raises(mc.ClusterUnreachable, match="Connection refused"):
        mc.Client.ray("127.0.0.1:1")
    mute = socket.create_server(("127.0.0.1", 0))
    with mute, pytest.raises(mc.ClusterUnreachable, match="is not Ray"):
        mc.Client.ray(f"127.0.0.1:{mute.getsockname()[1]}")
    for address in ("local", "", "ray://127.0.0.1:10001"):
        with pytest.raises(mc.Refused, match="HOST:PORT"):
            mc.Client.ray(address)


def test_another_python_is_refused(lab, monkeypatch):
    other = lambda: (ray.__version__, "3.99.0")  # noqa: E731
    monkeypatch.setattr("ray._private.utils.compute_version_info", other)
    with pytest.raises(mc.Refused, match=r"(?s)3\.99\.0.*Use the same Python"):
        mc.Client.ray(lab.address, SHARED)


def test_another_minicluster_is_refused(lab, monkeypatch):
    theirs = mc.__version__
    monkeypatch.setattr(mc, "__version__", "99.0")
    with pytest.raises(mc.Refused, match=f"has minicluster {theirs}, and this client has 99.0"):
        mc.Client.ray(lab.address, SHARED)


def test_a_job_survives_the_loss_of_its_nodes_and_uses_a_new_one(lab, tmp_path):
    """Last, since the cluster is not the same afterwards."""
    with mc.Client.ray(lab.address, SHARED) as client:
        before = set(node_ips())
        client.prewarm(3)
        handle = client.submit(gated_sums(tmp_path))
        handle.wait_for("emit", succeeded=6)
        wait_until((tmp_path / "waiting").exists)
        for node in lab.nodes[1:]:
            node.kill()
        (tmp_path / "go").touch()
        lab.add_node()
        result = handle.wait(90)
        assert result.state == "SUCCEEDED", result.diagnostics
        assert dict(result.collected("out")) == expected_sums(6)
        assert len(result.attempts("emit")) > 6
        assert "FAILED" not in {a.state for v in ("emit", "add") for a in result.attempts(v)}

        [new] = set(node_ips()) - before
        where = one_vertex(lambda ctx: ctx.output().write(ctx.node), hints=[new])
        wait_until(lambda: client.run(where).collected("out") == [(new, None)], 60)
    assert_nothing_is_left(lab)
