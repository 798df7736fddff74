"""Everyday mistakes in building a job are refused, or warned of, and never change its result."""

import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from support.jobs import one_vertex

import minicluster as mc
from minicluster.cli.targets import load_target
from minicluster.fs import filesystem


class NeedsArguments(mc.Processor):
    def __init__(self, size):
        self.size = size

    def run(self):
        pass


class Rows(list):
    columns = ("a",)


class Frame(Rows):
    shape = (0, 1)


@pytest.fixture(scope="module")
def local():
    with mc.Client.local(network=False) as client:
        yield client


MISTAKES = {
    "conf is a dict": lambda: mc.DAG("d", conf=["a=b"]),
    "must be text, not None": lambda: mc.DAG("d", {"tez.staging-dir": None}),
    "at most 2147483647": lambda: mc.DAG("d", {"tez.task.resource.memory.mb": 2**40}),
    "at most 1000000": lambda: mc.DAG("d", {"tez.grouping.split-waves": "inf"}),
    "as 65536, 64k or 128m": lambda: mc.DAG("d", {"dfs.blocksize": "1.5x"}),
    "Write conf=": lambda: mc.Client.local({"tez.am.container.reuse.enabled": False}),
    "'' is not a path": lambda: mc.DAG("d").ship(""),
    "'b'] is not a path": lambda: mc.DAG("d").ship(["a", "b"]),
    "needs an env such as": lambda: one_vertex(print, env=["A=1"]),
    "with no None": lambda: one_vertex(print, env={"A": None}),
    "hints must be a list": lambda: one_vertex(print, hints=3),
    "a node id": lambda: one_vertex(print, hints=[3]),
    "with ctx alone": lambda: one_vertex(lambda key, values: None),
    r"run\(self, ctx\)": lambda: one_vertex(NeedsArguments(1)),
    "an instance of NeedsArguments": lambda: one_vertex(NeedsArguments),
    "Iterating a dict": lambda: mc.ListSource({"a": 1}),
    "Iterating a Frame": lambda: mc.ListSource(Frame()),
    "list of names": lambda: mc.ParquetSource("in", columns=[0]),
    "lost a slash": lambda: filesystem(path := str(Path("madeup://b/out"))).absolute(path),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_refused_where_it_is_made(words):
    with pytest.raises(mc.Refused, match=words):
        MISTAKES[words]()


def test_paths_and_sizes_are_taken_as_hadoop_writes_them():
    assert filesystem("file:/a/b").absolute("file:/a/b") == "/a/b"
    sizes = [mc.DAG("d", {"dfs.blocksize": s}).conf["dfs.blocksize"] for s in (7, "2k", "1 MiB")]
    assert sizes == [7, 2048, 2**20]


@pytest.mark.parametrize("record", ["ab", b"ab", {"a": 1, "b": 2}, {1, 2}, (1, 2, 3), 1])
def test_write_all_takes_nothing_else_for_a_pair(local, record):
    with pytest.raises(mc.DAGFailed, match=r"write_all takes \(key, value\) pairs"):
        local.run(one_vertex(lambda ctx: ctx.output().write_all([record])))


def test_write_all_takes_any_ordered_two(local):
    def write(ctx):
        ctx.output().write_all([(1, 2), [1, 2], np.array([1, 2]), iter([1, 2])])

    assert local.run(one_vertex(write)).collected() == [(1, 2)] * 4


@pytest.mark.parametrize("key", ["dfs.replicaton", "minicluter.locality.enabled"])
def test_a_key_that_is_nearly_ours_warns(key):
    with pytest.warns(UserWarning, match="Did you mean"):
        mc.DAG("d", {key: 1})
    with warnings.catch_warnings(action="error"):
        mc.DAG("d", {"my.replication": 1, "dfs.namenode.name.dir": "x"})


def test_a_key_given_after_it_was_read_warns(local, cluster):
    reuse = "tez.am.container.reuse.enabled"
    with pytest.warns(UserWarning, match="conf of a DAG. Give it to the client"):
        local.run(one_vertex(print, conf={reuse: False}))
    dag = mc.DAG("d")
    dag.vertex("v", print, 1, conf={"tez.am.commit-all-outputs-on-dag-success": False})
    with pytest.warns(UserWarning, match="conf of a vertex. Give it to the DAG"):
        local.run(dag)
    with pytest.warns(UserWarning, match="conf of a client. Give it to the cluster"):
        cluster.client({"yarn.nodemanager.pmem-check-enabled": False})
    with warnings.catch_warnings(action="error", category=UserWarning):
        local.run(one_vertex(print, conf={reuse: True, "tez.am.task.max.failed.attempts": 1}))


def test_a_failure_keeps_its_text_when_it_leaves_a_process_pool(local):
    with pytest.raises(mc.DAGFailed) as raised:
        local.run(one_vertex(lambda ctx: 1 / 0))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy)) == (mc.DAGFailed, str(raised.value))


def copying(source, sink):
    dag = mc.DAG("copy")
    dag.vertex("v", print, 1, sources={"in": mc.TextSource(source)}, sinks={"out": sink})
    return dag


@pytest.mark.parametrize(
    ("closed", "words"), [("in", "Cannot read the input"), ("", "is read-only to you")]
)
def test_a_lack_of_permission_is_refused_at_submit(local, tmp_path, monkeypatch, closed, words):
    (tmp_path / "in").touch()
    # Modes would not stop root.
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != tmp_path / closed)
    with pytest.raises(mc.Refused, match=words):
        local.submit(copying(tmp_path / "in", mc.TextSink(tmp_path / "new/out")))


def test_an_old_output_that_would_be_read_as_input_warns(local, tmp_path):
    with warnings.catch_warnings(action="error", category=UserWarning):
        for name in "out", "_hidden", "_hidden":
            local.run(copying(tmp_path, mc.TextSink(tmp_path / name, overwrite=True)))
        local.run(copying(tmp_path / "out", mc.TextSink(tmp_path / "out", overwrite=True)))
    with pytest.warns(UserWarning, match="also the old output"):
        local.run(copying(tmp_path, mc.TextSink(tmp_path / "out", overwrite=True)))


def test_a_shipped_name_that_is_not_text_is_refused(local, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).touch()
    dag = one_vertex(print)
    dag.ship(tmp_path)
    with pytest.raises(mc.InvalidDAG, match="its name is not UTF-8"):
        local.submit(dag)


def test_rows_that_name_their_columns_are_not_taken_for_a_data_frame():
    assert mc.ListSource(Rows([(1,), (2,)])).items == [(1,), (2,)]


def test_a_relative_path_in_a_deleted_folder_says_so(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    writing = mc.DAG("d")
    writing.vertex("v", print, 1, sinks={"out": mc.TextSink("here")})
    for attempt in (
        lambda: writing.ship("here"),
        lambda: load_target("here.py"),
        lambda: local.run(writing),
        lambda: local.run(one_vertex(print, sources={"in": mc.TextSource("here")})),
    ):
        with pytest.raises(mc.Refused, match=r"^'here.* current folder has been deleted"):
            attempt()
    assert load_target("os:getpid") is os.getpid
