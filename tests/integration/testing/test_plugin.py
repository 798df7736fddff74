"""The plugin as its users meet it: each test runs pytest on a project of its own."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs" / "testing.md"

ONE_TASK = """
import minicluster as mc

def run(client, processor, **options):
    dag = mc.DAG("job")
    dag.vertex("only", processor, 1, sinks={"out": mc.CollectSink()}, **options)
    return client.run(dag).collected("out")
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(files, *arguments, passes=True):
        for name, text in {"pytest.ini": "", **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        command = [Path(sys.executable).with_name("pytest"), "--basetemp", tmp_path / "temp"]
        done = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode == 0) == passes, done.stdout + done.stderr
        assert done.stderr == ""
        return done.stdout

    return run


def test_the_code_in_the_docs_runs(run_pytest):
    code = "\n\n".join(re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL))
    assert " passed" in run_pytest({"test_docs.py": code}, "-W", "error")


def test_a_suite_that_does_not_use_it_imports_next_to_nothing(run_pytest):
    test = """
        import sys, psutil

        def test_plain():
            assert "minicluster.testing.plugin" in sys.modules
            assert not {"grpc", "pyarrow", "minicluster.api.config"} & set(sys.modules)
            assert not psutil.Process().children()
    """
    run_pytest({"test_plain.py": test})


def test_a_failing_test_shows_what_its_task_did(run_pytest):
    test = """
def careless(ctx):
    print("about to", "divide")
    1 / 0

def test_fails(mini_client, tmp_path):
    (tmp_path / "in.txt").write_text("a")
    run(mini_client, careless, sources={"in": mc.TextSource(tmp_path / "in.txt")})
"""
    report = run_pytest({"test_job.py": ONE_TASK + test}, passes=False)
    assert re.search(r'test_job.py", line \d+, in careless\nE +1 / 0', report)
    assert re.search(r"Input split: \S+in.txt", report)
    assert re.search(r"task 0, attempt 0 on node-\d: FAILED.*\n +stdout\| about to divide", report)
    assert "attempt 3 on node-" in report
    assert "raise DAGFailed" not in report
    logs = Path(re.search(r"Logs are kept in (\S+)", report)[1])
    assert any("about to divide" in log.read_text() for log in logs.glob("*/stdout"))


def test_nothing_passes_from_one_test_to_the_next(run_pytest):
    helper = """
        CALLS = []

        class Cache:
            hits = 0

        def count():
            CALLS.append(1)
            Cache.hits += 1
            return len(CALLS), Cache.hits
    """
    test = """
import os, pytest, helper

pytestmark = pytest.mark.minicluster(nodes=2, conf={"greeting": "hello"})
supervisors = set()

@pytest.mark.parametrize("turn", range(2))
def test_state(any_client, turn):
    def task(ctx):
        ctx.output().write(ctx.conf["greeting"], helper.count())
    assert run(any_client, task) == [("hello", (1, 1))]

@pytest.mark.parametrize("turn", range(2))
def test_damage(mini_cluster, turn):
    supervisors.add(mini_cluster.address.pid)
    assert len(supervisors) == 1
    assert mini_cluster.dfs.ls("/") == []
    mini_cluster.dfs.write_bytes("/left", b"over")
    client = mini_cluster.client()
    for node in mini_cluster.nodes:
        where = run(client, lambda ctx: ctx.output().write(ctx.node), hints=[node.id])
        assert where == [(node.id, None)]
    endless = mc.DAG("endless")
    endless.vertex("hog", lambda ctx: __import__("time").sleep(600), 64)
    mc.Client.at(mini_cluster.address).submit(endless).wait_accepted()
    mini_cluster.nodes[1].kill()

@pytest.mark.parametrize("turn", range(2))
def test_growth(mini_cluster, turn):
    assert len(mini_cluster.nodes) == 2
    mini_cluster.add_node()
"""
    run_pytest({"helper.py": helper, "test_job.py": ONE_TASK + test})


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_code_reaches_a_cluster_that_was_started_elsewhere(run_pytest, cluster, monkeypatch, mode):
    conftest = """
        import pytest

        def double(n):
            return 2 * n

        @pytest.fixture
        def helper():
            return double
    """
    test = """
import json, os
from minicluster.launch.state import ClusterAddress

def test_job(helper):
    with mc.Client.at(ClusterAddress(**json.loads(os.environ["ADDRESS"]))) as client:
        assert run(client, lambda ctx: ctx.output().write(helper(21))) == [(42, None)]
"""
    monkeypatch.setenv("ADDRESS", json.dumps(vars(cluster.address)))
    files = {"suite/conftest.py": conftest, "suite/test_job.py": ONE_TASK + test}
    run_pytest(files, f"--import-mode={mode}")


long_run_only = pytest.mark.skipif("VERIFY_SEEDS" not in os.environ, reason="It fills the machine.")


@pytest.mark.parametrize(
    "options",
    [["--cov-branch"], pytest.param(["-n", "2"], marks=long_run_only)],
    ids=["branches", "xdist"],
)
def test_coverage_counts_lines_that_ran_only_in_containers(run_pytest, tmp_path, options):
    job = """
        def shout(ctx):
            from shop import late
            if ctx.task_index == 0:
                ctx.output().write(late.word())
            else:
                ctx.output().write("never")
    """
    test = """
from shop import job, plugins
import pytest

@pytest.mark.parametrize("turn", range(2))
def test_job(mini_client, mini_clusters, turn):
    def by_value(ctx):
        job.shout(ctx)
    assert run(mini_client, by_value) == [("HEY", None)]
    assert len(mini_clusters.leased_applications()) == 1

def test_plugins(mini_client):
    dag = mc.DAG("plugins")
    sources = {"in": mc.Source(mc.Input(), plugins.OneSplit())}
    sinks = {"out": mc.Sink(mc.Output(), plugins.Receipt())}
    dag.vertex("only", id, 1, sources=sources, sinks=sinks, manager=plugins.AtOnce())
    mini_client.run(dag)
"""
    plugins = """
        import minicluster as mc

        class OneSplit(mc.InputInitializer):
            def initialize(self, ctx):
                return [mc.Split("all")]

        class AtOnce(mc.VertexManager):
            def on_start(self, ctx):
                ctx.schedule([0])

        class Receipt(mc.OutputCommitter):
            def commit(self, ctx, outputs):
                return b"done"

            def abort(self, ctx):
                print("never")
    """
    files = {"shop/__init__.py": "", "shop/job.py": job, "test_job.py": ONE_TASK + test}
    files["shop/late.py"] = "def word():\n    return 'HEY'\n"
    files["shop/plugins.py"] = plugins
    run_pytest(files, "--cov=.", "--cov-report=json", *options)
    measured = json.loads((tmp_path / "coverage.json").read_text())["files"]
    missing = {os.path.basename(name): file["missing_lines"] for name, file in measured.items()}
    assert missing == {
        "__init__.py": [],
        "job.py": [7],
        "late.py": [],
        "plugins.py": [17],
        "test_job.py": [],
    }


def test_a_mistyped_marker_is_named(run_pytest):
    test = """
        import pytest

        @pytest.mark.minicluster(node=2)
        def test_job(mini_cluster):
            pass
    """
    assert "takes nodes=, racks=" in run_pytest({"test_job.py": test}, passes=False)
