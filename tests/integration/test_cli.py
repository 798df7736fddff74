"""The `minicluster` command, run as users run it."""

import collections
import json
import os
import pty
import random
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COMMAND = [sys.executable, "-m", "minicluster"]
JOBS = """
import threading
import minicluster as mc

def lone(processor, name="v", **options):
    dag = mc.DAG("job")
    dag.vertex(name, processor, 1, sinks={"out": mc.CollectSink()}, **options)
    return dag

def build(n: int):
    def double(ctx):
        import neighbour
        print("said \\x1b[31m in a task")
        ctx.counter("Mine", "n").increment(n)
        ctx.output().write("twice", neighbour.twice(n))
    print("building")
    return lone(double, "[bold]\\x1b[2Jv")

def rounds():
    n = 1
    for _ in range(3):
        result = yield lone(lambda ctx, n=n: ctx.output().write(n * 3))
        n = result.collected()[0][0]
    print("reached", n)

def no_rounds():
    yield from ()

def reading():
    return lone(lambda ctx: ctx.output().write(open("note.txt").read()))

def raising():
    return lone(lambda ctx: {}["missing key"])

def unpicklable():
    lock = threading.Lock()
    return lone(lambda ctx: lock)

def huge():
    return lone(print, memory_mb=10**6)

def broken():
    return 1 / 0

def stuck():
    return lone(lambda ctx: threading.Event().wait())
"""
CONFTEST = """
import pytest, neighbour

def quadruple(n):
    return neighbour.twice(neighbour.twice(n))

@pytest.fixture
def helper():
    return quadruple
"""
TEST_MODULE = """
import minicluster as mc

class Job(mc.Processor):
    def __init__(self, helper):
        self.helper = helper

    def run(self, ctx):
        assert ctx.parallelism == 1
        ctx.output().write(self.helper(5))

def test_job(helper):
    dag = mc.DAG("d")
    dag.vertex("v", Job(helper), 1, sinks={"out": mc.CollectSink()})
    with mc.Client.connect() as client:
        assert client.run(dag).collected() == [(20, None)]
"""


class Shell:
    def __init__(self, home, folder):
        self.options = {"env": {**os.environ, "MINICLUSTER_HOME": str(home)}, "cwd": folder}

    def __call__(self, line, code=0):
        done = subprocess.run(
            COMMAND + line.split(), capture_output=True, text=True, **self.options
        )
        assert done.returncode == code, done.stderr
        return done

    def json(self, line, code=0):
        return json.loads(self(f"{line} --json", code).stdout)

    def spawn(self, line, **streams):
        return subprocess.Popen(COMMAND + line.split(), text=True, **streams, **self.options)


@pytest.fixture(scope="module")
def running_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shell = Shell(home, home)
    shell("start --nodes 2 --vcores 2 --memory-mb 4096")
    yield home
    shell("stop")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "job.py").write_text(JOBS)
    (tmp_path / "neighbour.py").write_text("def twice(n): return 2 * n")
    (tmp_path / "note.txt").write_text("a note")
    return tmp_path


@pytest.fixture
def sh(running_home, folder):
    return Shell(running_home, folder)


@pytest.fixture
def without_cluster(folder):
    return Shell(folder / "home", folder)


def lines_of(output):
    return "".join(p.read_text() for p in sorted(output.glob("part-*"))).split("\n")[:-1]


def test_status_and_token(sh):
    status = sh.json("status")
    assert [(n["id"], n["state"]) for n in status["nodes"]] == [
        ("node-0", "RUNNING"),
        ("node-1", "RUNNING"),
    ]
    assert status["nodes"][1]["shuffle_url"] in sh("status").stdout
    assert len(sh("token").stdout.strip()) >= 32
    assert "Running: default" in sh("--name other status", 3).stderr


def test_a_job_file_gets_its_arguments_and_its_neighbours(sh):
    done = sh("submit job.py 21")
    assert "twice\t42\n" in done.stdout
    assert "[bold]\\x1b[2Jv 1/1" in done.stderr
    report = sh.json("submit job:build -4")
    assert (report["state"], report["counters"]["Mine"]) == ("SUCCEEDED", {"n": -4})
    assert "said \\x1b[31m in a task" in sh(f"logs {report['app_id']}").stdout


def test_a_generator_is_sent_each_result_in_one_application(sh):
    assert "reached 27" in sh("submit job.py:rounds").stdout
    reports = sh.json("submit job.py:rounds")["dags"]
    assert (len(reports), len({report["app_id"] for report in reports})) == (3, 1)


def test_a_generator_that_yields_nothing_says_so(sh):
    assert "yielded no DAG, so nothing ran" in sh("submit job.py:no_rounds").stderr


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_a_test_modules_code_reaches_a_cluster_started_elsewhere(sh, folder, mode):
    (folder / "suite").mkdir()
    (folder / "suite/conftest.py").write_text(CONFTEST)
    (folder / "suite/test_job.py").write_text(TEST_MODULE)
    command = [sys.executable, "-m", "pytest", "-q", f"--import-mode={mode}", "suite"]
    done = subprocess.run(command, capture_output=True, text=True, **sh.options)
    assert "1 passed" in done.stdout, done.stdout


def test_ship(sh):
    assert sh("submit --ship note.txt job.py:reading").stdout == "a note\n"


def test_a_raising_task_shows_the_users_traceback(sh):
    assert "KeyError: 'missing key'" in sh("submit job.py:raising", 1).stderr
    report = sh.json("submit job.py:raising", 1)
    assert report["state"] == "FAILED"
    assert 'job.py", line' in report["diagnostics"]
    assert {app["id"]: app["state"] for app in sh.json("apps")}[report["app_id"]] == "FAILED"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("submit job.py:unpicklable", "lock"),
        ("submit wordcount nowhere out", "nowhere"),
        ("submit sort nowhere out", "nowhere"),
        ("submit wordcount note.txt job.py", "already exists"),
        ("submit job.py:huge", "1000000 MB"),
        ("submit --conf tez.am.mode.sesion=true job.py 1", "Did you mean 'tez.am.mode.session'"),
        ("submit wordcount note.txt out 0", "cannot be 0"),
        ("submit wordcont", "orderedwordcount"),
        ("submit job.py:absent", "It defines: lone, build"),
        ("submit --detach job.py:rounds", "cannot be detached"),
        ("start", "already running"),
        ("logs application_0", "No application"),
    ],
)
def test_bad_input_is_refused_in_one_message(sh, line, message):
    done = sh(line, 2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_an_error_while_building_shows_only_the_users_frames(without_cluster):
    errors = without_cluster("submit job.py:broken", 2).stderr
    assert "ZeroDivisionError" in errors
    assert errors.count('File "') == errors.count('job.py", line') == 1


@pytest.mark.parametrize("line", ["status", "token", "apps", "kill x", "submit --detach job.py 1"])
def test_no_cluster_is_exit_3(without_cluster, line):
    assert "minicluster start" in without_cluster(line, 3).stderr


def test_a_temporary_cluster_leaves_only_its_history(without_cluster):
    assert "temporary" in without_cluster("submit job.py 1").stderr
    without_cluster("status", 3)
    (app,) = without_cluster.json("apps --all")
    assert app["state"] == "SUCCEEDED"
    assert "in a task" in without_cluster(f"logs {app['id']}").stdout


def test_a_detached_job_runs_until_it_is_killed(sh):
    app_id = sh("submit --detach job.py:stuck").stdout.strip()
    assert {app["id"]: app["state"] for app in sh.json("apps")}[app_id] == "RUNNING"
    assert sh(f"kill {app_id}").stdout == f"{app_id} KILLED\n"
    assert "already ended" in sh(f"kill {app_id}").stderr


def test_ctrl_c_kills_the_dag(sh):
    with sh.spawn("submit job.py:stuck", stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if "1 running" in line)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert (process.returncode, "Killed" in rest, "Traceback" in rest) == (130, True, False)
    assert sh.json("apps")[-1]["state"] == "KILLED"


def test_a_terminal_gets_bars_on_which_names_stay_text(sh):
    sh.options["env"] |= {"TERM": "xterm", "COLUMNS": "100"}
    ours, theirs = pty.openpty()
    with sh.spawn("submit job.py 1", stderr=theirs, stdout=subprocess.DEVNULL) as process:
        os.close(theirs)
        screen = b""
        while b"SUCCEEDED" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert "━" in screen.decode()
    assert b"[bold]\\x1b[2Jv" in screen


@pytest.fixture
def text(folder):
    chance = random.Random(0)
    pieces = [
        *"ab c\té中\n",
        "  ",
        "\n\n",
        "\x1c",
        "\x0b",
        "\x85",
        "\xa0",
        "\u2003",
        "\u200b",
        "\u180e",
    ]
    content = "".join(chance.choices(pieces, k=20_000)) + "\n"
    (folder / "text").write_text(content)
    return content


@pytest.mark.parametrize("example", ["wordcount", "orderedwordcount"])
def test_word_counts_are_those_of_str_split(sh, folder, text, example):
    sh(f"submit {example} text out 3")
    pairs = [(word, int(n)) for word, n in map(str.split, lines_of(folder / "out"))]
    assert sorted(pairs) == sorted(collections.Counter(text.split()).items())
    if example == "orderedwordcount":
        assert [n for _, n in pairs] == sorted(n for _, n in pairs)


def test_sort_orders_lines(sh, folder, text):
    sh("submit sort text out 3")
    assert lines_of(folder / "out") == sorted(text.split("\n")[:-1])


def test_sort_orders_parquet_by_its_first_column(sh, folder):
    keys = random.Random(0).sample(range(10**6), 5000)
    table = pa.table({"k": keys, "v": list(map(str, keys))})
    pq.write_table(table, folder / "rows")
    sh("submit sort rows out 3")
    parts = [pq.read_table(part) for part in sorted((folder / "out").glob("part-*"))]
    assert len(parts) == 3
    assert pa.concat_tables(parts).to_pylist() == table.sort_by("k").to_pylist()
