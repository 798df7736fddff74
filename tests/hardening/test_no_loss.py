"""Commits, shipping and clean-up touch nothing that is not theirs, and take no part for a whole."""

import io
import os
import tarfile
import zipfile

import pytest
from support.jobs import one_vertex, wait_until

import minicluster as mc
from minicluster.client.bundles import Bundles, File


def write_to_two(tmp_path, processor, second):
    dag = mc.DAG("two")
    sinks = {"first": mc.TextSink(tmp_path / "first", overwrite=True), "second": second}
    dag.vertex("both", processor, 2, sinks=sinks)
    (tmp_path / "first").mkdir()
    (tmp_path / "first/part-00000").write_text("old\n")
    return dag


def test_no_sink_is_replaced_if_a_later_ones_path_has_been_taken(each_mode, tmp_path):
    def write(ctx):
        (tmp_path / "second").mkdir(exist_ok=True)
        (tmp_path / "second/thesis").touch()
        ctx.output("first").write("new", None)

    dag = write_to_two(tmp_path, write, mc.TextSink(tmp_path / "second", overwrite=True))
    with pytest.raises(mc.DAGFailed, match="holds 'thesis'"):
        each_mode.run(dag)
    assert (tmp_path / "first/part-00000").read_text() == "old\n"
    assert sorted(os.listdir(tmp_path)) == ["first", "second"]
    assert os.listdir(tmp_path / "second") == ["thesis"]


def test_no_sink_is_replaced_if_a_later_ones_parts_disagree(client, tmp_path):
    def write(ctx):
        ctx.output("first").write("new", None)
        ctx.output("second").write({"a": [1, "one"][ctx.task_index]}, None)

    dag = write_to_two(tmp_path, write, mc.ParquetSink(tmp_path / "second"))
    with pytest.raises(mc.DAGFailed, match="sink 'second' could not commit"):
        client.run(dag)
    assert (tmp_path / "first/part-00000").read_text() == "old\n"
    assert os.listdir(tmp_path) == ["first"]


def test_a_commit_that_fails_unforeseen_names_the_sinks_that_stand(client, tmp_path):
    class Broken(mc.OutputCommitter):
        def commit(self, ctx, outputs):
            raise OSError("The database is away.")

    class Silent(mc.Output):
        def open(self, ctx):
            pass

    dag = write_to_two(tmp_path, lambda ctx: None, mc.Sink(Silent(), Broken()))
    with pytest.raises(mc.DAGFailed, match="committed before it, and stand: 'first'"):
        client.run(dag)


def test_a_damaged_archive_is_refused_again_and_not_shipped_in_part(tmp_path):
    archive = tmp_path / "data.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("good", "a")
        zipped.writestr("bad", "b" * 1000)
        start = zipped.getinfo("bad").header_offset + zipfile.sizeFileHeader + len("bad")
    data = bytearray(archive.read_bytes())
    data[start] = 0xFF  # No such kind of block.
    archive.write_bytes(data)
    wait_until(lambda: File.at("", str(archive)).settled)
    (tmp_path / "staging").mkdir()
    bundles = Bundles(str(tmp_path / "staging"))
    for _ in range(2):
        with pytest.raises(mc.InvalidDAG, match="Cannot unpack"):
            bundles.unpacked(str(archive))
    assert not os.listdir(tmp_path / "staging")


@pytest.mark.parametrize("kind", ["zip", "name", "absolute", "link out", "link to itself"])
def test_an_archive_reaches_nothing_outside_its_folder(tmp_path, kind):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    archive = tmp_path / ("data.zip" if kind == "zip" else "data.tar")
    if kind == "zip":
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr("../../outside", "")
    else:
        member = tarfile.TarInfo({"name": "../../outside", "absolute": str(outside)}.get(kind, "x"))
        if kind.startswith("link"):
            member.type, member.linkname = tarfile.SYMTYPE, str(outside) if "out" in kind else "x"
        with tarfile.open(archive, "w") as tarred:
            tarred.addfile(member, io.BytesIO())
    (tmp_path / "staging").mkdir()
    with pytest.raises(mc.InvalidDAG, match="Cannot unpack"):
        Bundles(str(tmp_path / "staging")).unpacked(str(archive))
    assert outside.read_text() == "mine"


def test_names_that_look_like_paths_are_only_names(each_mode, tmp_path):
    def write(ctx):
        ctx.output("../..").write(ctx.vertex, None)

    dag = mc.DAG("../../dag")
    members = [dag.vertex(name, write, 1) for name in ("../../up", "/root", "..", "a\0\n\tb")]
    dag.group("..//", *members, sinks={"../..": mc.TextSink(tmp_path / "deep/out")})
    each_mode.run(dag)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == len(members) + 1
    assert {path.parent for path in files} == {tmp_path / "deep/out"}


def test_clean_up_does_not_follow_a_tasks_links(tmp_path):
    mine = tmp_path / "mine"
    mine.mkdir()
    (mine / "file").write_text("kept")
    mine.chmod(0o555)

    def link(ctx):
        container = ctx.container
        for folder in (ctx.work_dir, container.local_dir, container.staging_dir):
            os.symlink(mine, f"{folder}/link")
        os.chmod(ctx.work_dir, 0o555)

    with mc.MiniCluster(nodes=1) as cluster:
        cluster.client().run(one_vertex(link))
    assert (mine / "file").read_text() == "kept"
    assert mine.stat().st_mode & 0o777 == 0o555


def test_a_folder_with_the_users_own_runs_is_not_taken_for_a_state_directory(tmp_path, monkeypatch):
    experiment = tmp_path / "runs/1700000000000"
    experiment.mkdir(parents=True)
    experiment.parent.chmod(0o755)
    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path))
    with pytest.raises(mc.Refused, match=r"runs is not minicluster's own.*MINICLUSTER_HOME"):
        mc.MiniCluster(nodes=1).start()
    assert experiment.exists()


def test_sinks_in_a_store_without_rename_are_checked_first_too():
    fsspec = pytest.importorskip("fsspec")

    class MadeUp(fsspec.get_filesystem_class("memory")):
        protocol = "madeup"

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("madeup://"))

    fsspec.register_implementation("madeup", MadeUp, clobber=True)
    store = MadeUp()

    def two_sinks(processor):
        dag = mc.DAG("two")
        sinks = {name: mc.TextSink(f"madeup://pair/{name}", overwrite=True) for name in "ab"}
        dag.vertex("both", processor, 1, sinks=sinks)
        return dag

    def write(ctx, text="old"):
        for name in "ab":
            ctx.output(name).write(text, None)

    def write_and_intrude(ctx):
        write(ctx, "new")
        fsspec.filesystem("madeup").pipe("/pair/b/thesis", b"")

    store.pipe("/pair/exists", b"")
    with mc.Client.local(network=False) as client:
        client.run(two_sinks(write))
        with pytest.raises(mc.DAGFailed, match="holds 'thesis'"):
            client.run(two_sinks(write_and_intrude))
    assert [store.cat(f"/pair/{name}/part-00000") for name in "ab"] == [b"old\n"] * 2
    store.rm("/pair", recursive=True)
