"""Jobs on s3:// URLs, and the commit without rename, against a real server."""

import itertools
from pathlib import Path

import fsspec
import pyarrow.parquet as pq
import pytest
from support import s3

import minicluster as mc
from am.plugins.commit import ObjectCommitter
from minicluster import faults
from minicluster.api.connectors import CommitContext, TaskOutput
from minicluster.examples import wordcount
from minicluster.fs import filesystem, scratch, urls
from minicluster.fs.outputs import Destination, WrittenPart

OLD = {"part-00000": b"old 0", "part-00007": b"old 7", "_SUCCESS": b""}
NEW = {"part-00000": b"new 0", "part-00001": b"new 1", "_SUCCESS": b""}


@pytest.fixture(scope="module", autouse=True)
def _server():
    with s3.server() as url, pytest.MonkeyPatch.context() as patch:
        for name, value in s3.environment(url).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def cluster():
    """Of its own, since it takes the server's address from the environment."""
    with mc.MiniCluster(nodes=2, vcores=1) as cluster:
        yield cluster


class Bucket:
    def __init__(self, store, url):
        self.store, self.url = store, url

    def put(self, folder, files):
        for name, data in files.items():
            self.store.pipe_file(f"{self.url}/{folder}/{name}", data)

    def content(self, folder=""):
        top = fsspec.core.strip_protocol(f"{self.url}/{folder}").rstrip("/") + "/"
        return {key.removeprefix(top): self.store.cat_file(key) for key in self.store.find(top)}


@pytest.fixture
def bucket():
    return Bucket(*s3.new_bucket())


def test_a_job_reads_writes_and_recovers_through_the_store(cluster, bucket):
    bucket.put("in", {"a [1].txt": b"b a\n", "deep/b.txt": b"a c\n", "_skipped": b"x\n", "": b""})
    dag = wordcount.build(f"{bucket.url}/in/", f"{bucket.url}/new/out", 1)
    first = next(iter(dag.vertices))
    with cluster.client({"minicluster.am.journal-dir": f"{bucket.url}/journals"}) as client:
        result = client.run(dag, faults=[faults.KillAM(after=(first, 1))])
    assert bucket.content("new") == {"out/part-00000": b"a\t2\nb\t1\nc\t1\n", "out/_SUCCESS": b""}
    folders = {key.partition("/")[0] for key in bucket.content()}
    assert folders == {"in", "new", "journals"}
    epochs = {key.partition("/")[0] for key in bucket.content(f"journals/{result.app_id}")}
    assert epochs == {"journal-1", "journal-2"}


def test_parquet_parts_get_one_schema_and_shipped_objects_arrive(cluster, bucket):
    def write(ctx):
        note = Path(ctx.work_dir, "note.txt").read_text() if ctx.task_index else None
        ctx.output().write_row({"task": ctx.task_index, "note": note})

    def read(ctx):
        ctx.output().write_all((row["task"], row["note"]) for row in ctx.input())

    bucket.put("files", {"note.txt": b"shipped"})
    there, back = mc.DAG("there"), mc.DAG("back")
    there.ship(f"{bucket.url}/files/note.txt")
    there.vertex("write", write, 2, sinks={"out": mc.ParquetSink(f"{bucket.url}/out")})
    rows = mc.ParquetSource(f"{bucket.url}/o*/*.parquet")
    back.vertex("read", read, sources={"in": rows}, sinks={"out": mc.CollectSink()})
    with cluster.client() as client:
        client.run(there)
        assert client.run(back).collected("out") == [(0, None), (1, "shipped")]
    with bucket.store.open(f"{bucket.url}/out/part-00000.parquet") as part:
        assert pq.read_schema(part).field("note").type == "string"


def test_a_failed_job_leaves_the_old_output_and_nothing_else(cluster, bucket):
    def write(ctx):
        ctx.output().write("new")
        if ctx.task_index:
            raise mc.FatalError("no")

    bucket.put("out", OLD)
    dag = mc.DAG("fails")
    dag.vertex("write", write, 2, sinks={"out": mc.TextSink(f"{bucket.url}/out", overwrite=True)})
    with cluster.client() as client, pytest.raises(mc.DAGFailed):
        client.run(dag)
    assert bucket.content() == {f"out/{name}": data for name, data in OLD.items()}


@pytest.mark.parametrize(
    ("source", "sink", "problem"),
    [
        ("{}/missing", "{}/new", "does not exist"),
        ("{}/in", "{}/in", "already exists"),
        ("{}/in", "s3://no-such-bucket/out", "s3://no-such-bucket does not exist"),
        ("{}/in", "{}", "needs a bucket or host, and a path"),
        ("{}/in", "memory://here/out", "that other processes could see"),
    ],
)
def test_a_bad_url_is_refused_at_submit(bucket, source, sink, problem):
    bucket.put("in", {"a": b"a\n"})
    dag = wordcount.build(source.format(bucket.url), sink.format(bucket.url))
    with mc.Client.local(network=False) as client, pytest.raises(mc.Refused, match=problem):
        client.submit(dag)


class Killed(BaseException):
    pass


class Commit:
    """A job whose tasks have written NEW, to replace OLD."""

    def __init__(self, bucket, staging, overwrite=True):
        staging.mkdir()
        self.staging = str(staging)
        self.destination = Destination.locate(f"{bucket.url}/out", overwrite)
        self.first = self.master(1)
        self.outputs = []
        for task, name in enumerate(NEW.keys() - {"_SUCCESS"}):
            bucket.store.pipe_file(f"{self.destination.attempts}/{task}", NEW[name])
            self.outputs.append(TaskOutput("v", task, 0, WrittenPart(str(task), name).encode()))

    def master(self, epoch):
        committer = ObjectCommitter(self.destination, b"")
        ctx = CommitContext("app", 1, epoch, "out", mc.Config(), self.staging)
        committer.setup(ctx)
        return lambda: committer.commit(ctx, self.outputs)


def killed_before_change(number, commit):
    """False if the commit needed fewer changes of the store than that."""
    changes = itertools.count()

    def counted(method):
        def change(*arguments):
            if next(changes) >= number:
                raise Killed
            return method(*arguments)

        return change

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write", "create_new", "copy", "remove"):
            patch.setattr(urls.UrlFileSystem, name, counted(getattr(urls.UrlFileSystem, name)))
        try:
            commit.first()
        except Killed:
            return True
    return False


@pytest.mark.parametrize("recovers", [True, False])
def test_a_commit_killed_at_any_step_is_redone_or_undone(tmp_path, recovers, monkeypatch):
    """In a store in memory, which is far quicker than the server."""
    monkeypatch.setattr(urls, "for_scheme", lambda scheme: urls.UrlFileSystem(scheme, "fsspec"))
    outcomes = []
    for step in itertools.count():
        bucket = Bucket(fsspec.filesystem("memory"), f"memory://{recovers}-{step}")
        bucket.put("out", OLD)
        commit = Commit(bucket, tmp_path / str(step))
        if not killed_before_change(step, commit):
            break
        seen = bucket.content("out")
        assert "_SUCCESS" not in seen or seen in (OLD, NEW)
        if recovers:
            commit.master(2)()
        else:
            scratch.sweep(commit.staging)
        outcomes.append({key.removeprefix("out/"): data for key, data in bucket.content().items()})
    undone = 0 if recovers else outcomes.index(NEW)
    assert outcomes == [OLD] * undone + [NEW] * (step - undone)
    assert step > 10
    assert recovers or undone > 10


def test_a_commit_that_is_given_up_half_way_brings_the_old_output_back(bucket, tmp_path):
    bucket.put("out", OLD)
    commit = Commit(bucket, tmp_path / "staging")
    assert killed_before_change(10, commit)
    assert bucket.content("out") == {name: NEW[name] for name in NEW.keys() - {"_SUCCESS"}}
    scratch.sweep(commit.staging)
    assert bucket.content() == {f"out/{name}": data for name, data in OLD.items()}


def test_a_superseded_master_changes_nothing(bucket, tmp_path):
    bucket.put("out", OLD)
    commit = Commit(bucket, tmp_path / "staging")
    second = commit.master(2)
    with pytest.raises(RuntimeError, match="newer master"):
        commit.first()
    assert bucket.content("out") == OLD
    second()
    assert bucket.content("out") == NEW


def test_two_jobs_never_commit_to_one_folder_at_once(bucket, tmp_path):
    first, second, third = (Commit(bucket, tmp_path / name, overwrite=False) for name in "abc")
    assert killed_before_change(3, first)
    with pytest.raises(mc.OutputExists, match="Another job is committing"):
        second.first()
    scratch.sweep(second.staging)
    first.first()
    with pytest.raises(mc.OutputExists, match="already exists"):
        third.first()
    scratch.sweep(third.staging)
    assert bucket.content() == {f"out/{name}": data for name, data in NEW.items()}


def test_an_empty_object_named_as_a_folder_does_not_hide_it(bucket):
    bucket.put("top", {"in": b"", "in/a": b"a", "empty": b""})
    top, files = f"{bucket.url}/top", filesystem(bucket.url)
    singly = [files.stat(f"{top}/empty"), files.stat(f"{top}/in")]
    for entries in singly, files.list(top), files.glob(f"{top}/*"):
        assert [(e.name, e.kind) for e in entries] == [("empty", "file"), ("in", "folder")]


def test_only_one_of_two_can_create_an_object(bucket):
    files = filesystem(bucket.url)
    files.create_new(f"{bucket.url}/lock", b"first")
    with pytest.raises(FileExistsError):
        files.create_new(f"{bucket.url}/lock", b"second")


def test_a_name_that_looks_like_a_glob_is_removed_alone(bucket):
    bucket.put("in", {"[ab]/x": b"", "a/x": b""})
    filesystem(bucket.url).remove(f"{bucket.url}/in/[ab]")
    assert list(bucket.content()) == ["in/a/x"]
