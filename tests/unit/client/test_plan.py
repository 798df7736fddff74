import importlib
import os
import pickle
import subprocess
import sys
import tarfile
import threading
import zipfile

import pytest

import minicluster as mc
from minicluster.client.bundles import Bundles
from minicluster.client.plan import MAX_INLINE_BYTES, Staging, compile_plan
from minicluster.fs import blobs
from minicluster.rpc.resource_manager_pb2 import LocalResource


def noop(ctx):
    pass


@pytest.fixture
def plan_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staging")
    staging = Staging(str(folder / "dag-1"), Bundles(str(folder)))
    return lambda dag, conf=None: compile_plan(dag, mc.Config.check(conf), lambda: staging).plan


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a folder that is on sys.path and is the current one."""
    before = set(sys.modules)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()

    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


def lone(processor=noop, ship=(), **options):
    dag = mc.DAG("d")
    dag.vertex("v", processor, 1, **options)
    dag.ship(*ship)
    return dag


def contents(plan, use):
    zips = [zipfile.ZipFile(resource.path) for resource in plan.resources if resource.use == use]
    return {name: archive.read(name).decode() for archive in zips for name in archive.namelist()}


def code(plan):
    return contents(plan, LocalResource.PYTHON_PATH)


def test_the_vertex_overrides_the_dag_which_overrides_the_client(plan_of):
    key = "tez.task.resource.memory.mb"
    dag = mc.DAG("d", {key: 200})
    dag.vertex("a", noop, 1)
    dag.vertex("b", noop, 1, conf={key: "300"})
    dag.vertex("c", noop, 1, conf={key: 300}, memory_mb=400)
    plan = plan_of(dag, {key: 100, "tez.task.resource.cpu.vcores": 2})
    sizes = [(v.resources.memory_mb, v.resources.vcores) for v in plan.vertices]
    assert sizes == [(200, 2), (300, 2), (400, 2)]
    assert dict(mc.Config.from_json(plan.conf_json)) == {key: 200}


def double(n):
    return 2 * n


def test_a_test_modules_functions_run_where_it_cannot_be_imported(plan_of, tmp_path):
    plan = plan_of(lone(lambda n: double(n) + 1))
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(20))"
    pickled = plan.vertices[0].processor.inline
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=pickled, cwd=tmp_path)
        == b"41\n"
    )
    assert not plan.resources


def test_local_modules_are_sent_with_all_that_they_import(plan_of, project):
    project(
        {
            "steps.py": "import json, helper_a as a\ndef run(ctx):\n    from pack.inner import x",
            "helper_a.py": "import importlib\ndef f(): importlib.import_module('helper_b')",
            "helper_b.py": "import pytest, minicluster",
            "pack/__init__.py": "",
            "pack/inner.py": "from . import other\nimport loose.part",
            "pack/words.txt": "data",
            "loose/part.py": "",
            "loose/huge.csv": "",
            "unrelated.py": "",
        }
    )
    sent = code(plan_of(lone(importlib.import_module("steps").run)))
    package = {"pack/__init__.py", "pack/inner.py", "pack/words.txt", "loose/part.py"}
    assert set(sent) == {"steps.py", "helper_a.py", "helper_b.py", *package}


def test_an_edit_changes_the_digest_and_nothing_else_does(plan_of, project):
    def processor(ctx):
        import lazily  # noqa: F401

    def digest_with(text):
        project({"lazily.py": text})
        plan = plan_of(lone(processor))
        assert code(plan) == {"lazily.py": text}
        return plan.resources[0].digest

    assert digest_with("x = 1") != digest_with("x = 2") == digest_with("x = 2")


def test_classes_of_list_items_bring_their_module(plan_of, project):
    project({"shapes.py": "class Point: pass"})
    items = [importlib.import_module("shapes").Point()]
    assert set(code(plan_of(lone(sources={"in": mc.ListSource(items)})))) == {"shapes.py"}


def test_an_unpicklable_processor_is_refused_with_the_way_to_the_culprit(plan_of):
    class Holder:
        pass

    settings = Holder()
    settings.guards = {"main": threading.Lock()}
    expected = r"vertex 'v'.*settings\.guards\['main'\], a _thread\.lock.*inside the task"
    with pytest.raises(mc.InvalidDAG, match=expected):
        plan_of(lone(lambda ctx: settings))


def test_bulk_goes_through_files(plan_of):
    dag = mc.DAG("d")
    for index, size in enumerate([10**6] + [60_000] * 100):
        dag.vertex(f"v{index}", (lambda data: lambda ctx: len(data))(bytes(size)), 1)
    plan = plan_of(dag)
    assert plan.ByteSize() < MAX_INLINE_BYTES * 1.01
    sizes = [pickle.loads(blobs.fetch(vertex.processor))(None) for vertex in plan.vertices]
    assert sizes == [10**6] + [60_000] * 100


def test_shipped_files_folders_and_archives(plan_of, project):
    project({"a.txt": "a", "lib/__init__.py": "", "lib/d.txt": "d", "tool.py": "t"})
    os.mkdir("empty")
    with tarfile.open("bundle.tgz", "w:gz") as archive:
        archive.add("tool.py")
    with zipfile.ZipFile("more.zip", "w") as archive:
        archive.writestr("x/y.txt", "y")
    plan = plan_of(lone(ship=["a.txt", "lib/", "empty", "bundle.tgz", "more.zip"]))
    package = {"lib/__init__.py": "", "lib/d.txt": "d"}
    unpacked = {"bundle.tgz/tool.py": "t", "more.zip/x/y.txt": "y"}
    assert contents(plan, LocalResource.WORK_DIR) == {
        "a.txt": "a",
        "empty/": "",
        **package,
        **unpacked,
    }
    assert code(plan) == {"tool.py": "t", **package}


@pytest.mark.parametrize(
    ("paths", "message"),
    [(["gone"], "no such file"), (["x/f", "y/f"], "shipped as 'f'"), (["bad.zip"], "unpack")],
)
def test_what_cannot_be_shipped_is_refused(plan_of, project, paths, message):
    project({"x/f": "", "y/f": "", "bad.zip": "not a zip"})
    with pytest.raises(mc.Refused, match=message):
        plan_of(lone(ship=paths))


@pytest.mark.parametrize("second", ["out", "./out/", "out/inner"])
def test_sinks_may_not_overlap(plan_of, project, second):
    sinks = {"a": mc.TextSink("out"), "near": mc.TextSink("out-2"), "b": mc.TextSink(second)}
    with pytest.raises(mc.InvalidDAG, match="replace the other"):
        plan_of(lone(sinks=sinks))


def test_a_sink_may_update_its_source_in_place_if_it_commits_last(plan_of, project):
    project({"data/part-00000": "a", "data/_SUCCESS": ""})

    def rewriting(source):
        sink = mc.TextSink("data", overwrite=True)
        return lone(sources={"in": mc.TextSource(source)}, sinks={"out": sink})

    assert plan_of(rewriting("data")).sinks
    with pytest.raises(mc.InvalidDAG, match="still be reading"):
        plan_of(rewriting("data"), {"tez.am.commit-all-outputs-on-dag-success": False})
