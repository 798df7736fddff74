"""Local mode gives what the cluster gives, on threads of the caller."""

import itertools
import os
import subprocess
import sys
import tempfile
import textwrap
import threading

import pytest
from support.jobs import one_vertex

import minicluster as mc


@pytest.fixture(params=[False, True], ids=["direct", "network"])
def local(request):
    with mc.Client.local(network=request.param) as client:
        yield client


def env_and_registry_job():
    def emit(ctx):
        ctx.registry.put("of the vertex", 1)
        prefix = ctx.registry.get_or_create("prefix", lambda: os.environ["PREFIX"], "dag")
        for item in ctx.input():
            ctx.output().write(f"{prefix}{ctx.env['PREFIX']}{item % 3}", item)
            ctx.counter("job", "items").increment()

    def total(ctx):
        ctx.counter("job", "leaked").increment("of the vertex" in ctx.registry)
        for key, values in ctx.input():
            ctx.output().write(key, (sum(values), os.environ.get("PREFIX")))

    dag = mc.DAG("modes")
    items = {"items": mc.ListSource(range(30))}
    first = dag.vertex("emit", emit, 3, sources=items, env={"PREFIX": "k"})
    dag.edge(first, dag.vertex("total", total, 2, sinks={"out": mc.CollectSink()}))
    return dag


def test_env_and_registry_give_the_results_of_the_cluster(local, client):
    here, there = (each.run(env_and_registry_job()) for each in (local, client))
    assert here.collected("out") == there.collected("out")
    assert dict(here.collected("out")) == {
        "kk0": (135, None),
        "kk1": (145, None),
        "kk2": (155, None),
    }
    assert here.counters["job"] == there.counters["job"] == {"items": 30, "leaked": 0}
    assert "PREFIX" not in os.environ


def test_an_unpicklable_record_fails_in_both_modes(local, client):
    dag = mc.DAG("locks", conf={"tez.am.task.max.failed.attempts": 1})
    writer = dag.vertex("write", lambda ctx: ctx.output().write(1, threading.Lock()), 1)
    dag.edge(writer, dag.vertex("read", lambda ctx: None, 1))
    for each in (local, client):
        with pytest.raises(mc.DAGFailed, match="pickle"):
            each.run(dag)


def test_a_processor_is_a_copy_as_on_the_cluster(local):
    seen = []
    result = local.run(one_vertex(lambda ctx: (seen.append(1), ctx.output().write(os.getpid()))))
    assert result.collected("out") == [(os.getpid(), None)]
    assert seen == []


@pytest.mark.parametrize(
    "option", [{"memory_mb": 64}, {"vcores": 2}, {"hints": [["node-1"]]}], ids=str
)
def test_a_setting_that_cannot_be_honoured_warns(local, option):
    with pytest.warns(UserWarning, match="Local mode cannot give vertex 'only'"):
        assert local.run(one_vertex(lambda ctx: None, **option)).state == "SUCCEEDED"


def test_tasks_run_one_at_a_time_by_default(local):
    attempts = local.run(one_vertex(lambda ctx: None, 5)).attempts("only")
    assert all(a.ended_at <= b.started_at for a, b in itertools.pairwise(attempts))


def test_more_slots_run_tasks_side_by_side(tmp_path):
    def meet(ctx):
        with open(tmp_path / "pipe", "w" if ctx.task_index else "r"):
            ctx.output().write(ctx.task_index)

    os.mkfifo(tmp_path / "pipe")
    with mc.Client.local(conf={"tez.am.inline.task.execution.max-tasks": 2}) as local:
        assert len(local.run(one_vertex(meet, 2)).collected("out")) == 2


def test_shipped_files_are_in_the_work_dir(local, tmp_path):
    def read(ctx):
        with open(os.path.join(ctx.work_dir, "words.txt")) as file:
            ctx.output().write(file.read())

    (tmp_path / "words.txt").write_text("shipped")
    dag = one_vertex(read)
    dag.ship(tmp_path / "words.txt")
    assert local.run(dag).collected("out") == [("shipped", None)]


def test_a_busy_task_can_be_killed_and_the_session_goes_on(local, tmp_path):
    def spin(ctx):
        (tmp_path / "pipe").write_text("")
        while True:
            pass

    os.mkfifo(tmp_path / "pipe")
    handle = local.submit(one_vertex(spin))
    (tmp_path / "pipe").read_text()
    handle.kill()
    assert handle.wait().state == "KILLED"
    assert local.run(one_vertex(lambda ctx: None)).app_id == handle.app_id


@pytest.mark.parametrize("network", [False, True])
def test_closing_leaves_no_thread_and_no_file(network, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(threading.enumerate())
    with mc.Client.local(network=network) as local:
        local.run(env_and_registry_job())
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive(), thread
    assert not list(tmp_path.iterdir())


def test_tez_keys_select_local_mode(cluster):
    dag = one_vertex(lambda ctx: ctx.output().write(os.getpid()))
    conf = {"tez.local.mode": "true", "tez.local.mode.without.network": "true"}
    for connect in (cluster.client, lambda conf: mc.Client.connect("not-running", conf)):
        with connect(conf) as client:
            assert client.run(dag).collected("out") == [(os.getpid(), None)]


def test_breakpoints_stop_in_the_terminal_and_no_timeout_fires(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        textwrap.dedent("""
            import minicluster as mc

            class Manager(mc.VertexManager):
                def on_start(self, ctx):
                    breakpoint()
                    ctx.schedule([0])

            def task(ctx):
                secret = 6 * 7
                breakpoint()
                ctx.output().write(secret)

            dag = mc.DAG("debugged", conf={"tez.task.progress.stuck.interval-ms": 500})
            dag.vertex("only", task, 1, sinks={"out": mc.CollectSink()}, manager=Manager())
            with mc.Client.local() as client:
                result = client.run(dag, timeout=1)
            print(result.collected("out"), len(result.attempts("only")))
        """)
    )
    commands = "p ctx.vertex\ncontinue\n!__import__('time').sleep(1.2)\np secret\ncontinue\n"
    done = subprocess.run([sys.executable, script], input=commands, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "'only'" in done.stdout
    assert ")task()\n-> " in done.stdout
    assert "(Pdb) 42\n" in done.stdout
    assert done.stdout.endswith("[(42, None)] 1\n")
