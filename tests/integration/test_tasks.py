"""Tasks in real containers: reuse, retries, crashes, and what a processor can get wrong."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.jobs import expected_sums, is_running, one_vertex, sums, wait_until

import minicluster as mc

ONE_TRY = {"tez.am.task.max.failed.attempts": 1}


def own_pid(ctx):
    ctx.output().write(os.getpid())


def test_containers_are_reused_across_tasks_and_dags(client):
    first, second = (client.run(one_vertex(own_pid, 12)) for _ in range(2))
    assert len(set(first.collected("out"))) <= 4
    assert first.counters["DAGCounter"]["TOTAL_CONTAINER_REUSE_COUNT"] >= 8
    assert set(first.collected("out")) & set(second.collected("out"))


def test_without_reuse_each_task_gets_a_new_process(cluster):
    with cluster.client({"tez.am.container.reuse.enabled": False}) as client:
        assert len(set(client.run(one_vertex(own_pid, 12)).collected("out"))) == 12


def raise_error():
    raise ValueError("first try")


@pytest.mark.parametrize(
    ("misfortune", "cause", "words"),
    [
        (raise_error, "APPLICATION_ERROR", "ValueError: first try"),
        (lambda: sys.exit(3), "APPLICATION_ERROR", "SystemExit: 3"),
        (lambda: os._exit(3), "CONTAINER_EXITED", "3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "CONTAINER_EXITED", "SIGKILL"),
    ],
    ids=["raises", "exits", "dies", "is killed"],
)
def test_only_the_retry_of_a_failed_attempt_counts(client, misfortune, cause, words):
    def task(ctx):
        ctx.counter("job", "runs").increment()
        ctx.output().write(ctx.attempt)
        if ctx.attempt == 0:
            misfortune()

    result = client.run(one_vertex(task))
    failed, retried = result.attempts("only")
    assert (failed.state, failed.cause, retried.state) == ("FAILED", cause, "SUCCEEDED")
    assert words in failed.diagnostics
    assert failed.pid != retried.pid
    assert result.collected("out") == [(1, None)]
    assert result.counters["job"]["runs"] == 1


def test_a_fatal_error_is_not_retried(client):
    def give_up(ctx):
        raise mc.FatalError("no point")

    result = client.submit(one_vertex(give_up)).wait()
    assert (result.state, len(result.attempts("only"))) == ("FAILED", 1)
    assert result.diagnostics.startswith("Traceback")
    assert "no point" in result.diagnostics


def test_many_short_tasks_each_run_once_although_one_raises_and_one_crashes(client):
    def task(ctx):
        if ctx.attempt == 0 and ctx.task_index == 700:
            raise_error()
        if ctx.attempt < 2 and ctx.task_index == 1400:
            os._exit(1)
        ctx.output().write(ctx.task_index)

    result = client.run(one_vertex(task, 2000))
    assert [key for key, _ in result.collected("out")] == list(range(2000))
    assert {a.task for a in result.attempts("only") if a.state == "FAILED"} <= {700, 1400}


def test_tasks_queued_behind_a_slow_one_move_to_other_containers(client, tmp_path):
    def task(ctx):
        if ctx.task_index == 300:
            wait_until((tmp_path / "301").exists)
        elif ctx.task_index == 301:
            (tmp_path / "301").touch()

    result = client.run(one_vertex(task, 1000, conf=ONE_TRY))
    assert len(result.attempts("only")) == 1000


def generator(ctx):
    yield "never run"


@pytest.mark.parametrize(
    ("processor", "words"),
    [
        (lambda ctx: generator(ctx), "Make it a plain function"),
        (lambda ctx: ctx.input(), "has no input. Add a source"),
        (lambda ctx: ctx.output("typo"), "no output 'typo'. Name one of 'out'"),
        (lambda ctx: ctx.progress(50), "fraction from 0 to 1"),
        (lambda ctx: ctx.counter("g", "n").increment(0.5), "cannot be interpreted as an integer"),
        (lambda ctx: ctx.send_event(1, vertex="typo"), "no vertex 'typo'"),
        (lambda ctx: ctx.send_event(bytes(5 * 2**20)), "Send bulk data along an edge"),
    ],
)
def test_a_misused_context_names_the_cure(client, processor, words):
    with pytest.raises(mc.DAGFailed) as failure:
        client.run(one_vertex(processor, conf=ONE_TRY))
    assert words in str(failure.value)


@pytest.mark.minicluster(
    nodes=1,
    vcores=1,
    memory_mb=1024,
    conf={"tez.am.resource.memory.mb": 512, "tez.task.resource.memory.mb": 512},
)
def test_fifty_tasks_finish_with_room_for_the_master_and_one_task(client):
    eager = {"tez.shuffle-vertex-manager.min-src-fraction": 0}
    result = client.run(sums(40, 10, conf=eager))
    assert dict(result.collected("out")) == expected_sums(40)


@pytest.mark.parametrize("launch", ["fork", pytest.param("spawn", marks=pytest.mark.slow)], ids=str)
def test_two_hundred_containers_start_subprocesses_during_busy_rpc(cluster, launch):
    def task(ctx):
        for n in range(20):
            ctx.send_event(n)
        ctx.output().write(os.getpid(), subprocess.check_output(["echo", "hello"]))
        if not (child := os.fork()):
            os._exit(0)
        os.waitpid(child, 0)

    conf = {"tez.am.container.reuse.enabled": False, "minicluster.container.launch": launch}
    with cluster.client(conf | ONE_TRY) as client:
        result = client.run(one_vertex(task, 200))
    greetings = dict(result.collected("out"))
    assert (len(greetings), set(greetings.values())) == (200, {b"hello\n"})
    assert {path.read_text() for path in Path(result.history_dir).glob("logs/*/stderr")} == {""}


def test_tasks_that_used_arrow_on_python_files_or_left_threads_free_their_containers(
    cluster, tmp_path
):
    def read(ctx):
        with open(tmp_path / "numbers.parquet", "rb") as file:
            ctx.output().write(os.getpid(), pq.read_table(file).num_rows)
        threading.Thread(target=threading.Event().wait).start()

    pq.write_table(pa.table({"n": range(1000)}), tmp_path / "numbers.parquet")
    assert pq.read_table(tmp_path / "numbers.parquet").num_rows == 1000
    with cluster.client({"tez.am.container.reuse.enabled": False}) as client:
        rows = dict(client.run(one_vertex(read, 6)).collected("out"))
        assert list(rows.values()) == [1000] * 6
        wait_until(lambda: not any(map(psutil.pid_exists, rows)))


OWNER = """
import subprocess, sys, time
import minicluster as mc

def task(ctx):
    ctx.output().write("half of the output")
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    open(f"{folder}/started-{ctx.task_index}", "w").close()
    time.sleep(600)

folder = sys.argv[1]
dag = mc.DAG("interrupted")
dag.vertex("only", task, 2, sinks={"out": mc.TextSink(f"{folder}/job/out")})
with mc.MiniCluster(nodes=2, vcores=1) as cluster:
    cluster.client().run(dag)
"""


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT], ids=lambda blow: blow.name)
def test_an_owner_that_dies_in_mid_dag_leaves_no_process_and_no_partial_output(tmp_path, blow):
    (tmp_path / "job").mkdir()
    home = tmp_path / "home"
    owner = psutil.Popen(
        [sys.executable, "-c", OWNER, tmp_path],
        env=os.environ | {"MINICLUSTER_HOME": str(home)},
        stderr=subprocess.DEVNULL,
    )
    wait_until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
    descendants = owner.children(recursive=True)
    assert sum(process.name() == "sleep" for process in descendants) == 2
    assert list((tmp_path / "job").iterdir()) and list(home.glob("runs/*"))
    owner.send_signal(blow)
    owner.wait()
    wait_until(lambda: not any(map(is_running, descendants)))
    assert not list((tmp_path / "job").iterdir())
    assert not list(home.glob("runs/*"))
    assert list(home.glob("history/*/journal-1"))


FULL_DISK = """
import os, sys
import minicluster as mc

def job(megabytes, sink):
    def write(ctx):
        ctx.output().write_all((n, os.urandom(2**16)) for n in range(16 * megabytes + 1))

    dag = mc.DAG("fill")
    copy = dag.vertex("copy", lambda ctx: ctx.output().write(len(list(ctx.input()))), 1, sinks=sink)
    dag.edge(dag.vertex("write", write, 1), copy)
    return dag

volume = sys.argv[1]
with open(f"{volume}/ballast", "wb") as ballast:
    ballast.write(bytes(38 * 2**20))
with mc.MiniCluster(nodes=2) as cluster, cluster.client() as client:
    client.run(job(0, {"out": mc.TextSink(f"{volume}/small")}))
    result = client.submit(job(8, {"out": mc.TextSink(f"{volume}/large")})).wait()
    assert result.state != "SUCCEEDED" and not os.path.exists(f"{volume}/large")
    print(result.diagnostics)
"""


def test_a_dag_runs_on_a_nearly_full_disk_and_names_the_directory_when_it_fills(tmp_path):
    mount = 'mount -t tmpfs -o size=40m tmpfs "$0" && exec "$@"'
    on_small_volume = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*on_small_volume, "true"]).returncode:
        pytest.skip("This user cannot mount a private volume.")
    said = subprocess.check_output(
        [*on_small_volume, sys.executable, "-c", FULL_DISK, tmp_path],
        env=os.environ | {"MINICLUSTER_HOME": str(tmp_path / "home")},
        text=True,
    )
    assert "No space left on device" in said
    assert str(tmp_path / "home") in said


def test_a_stuck_task_shows_its_stack_whatever_its_functions_are_called(client):
    def _process(ctx):
        threading.Event().wait(100)

    conf = ONE_TRY | {"tez.task.progress.stuck.interval-ms": 1000}
    result = client.submit(one_vertex(_process, conf=conf)).wait()
    assert "threading.Event().wait(100)" in result.diagnostics
