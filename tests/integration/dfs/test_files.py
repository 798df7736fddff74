"""Files, folders and blocks through `cluster.dfs`."""

import errno
import io
import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.dfs import noise, replica_files
from support.jobs import wait_until

import minicluster as mc
from minicluster.dfs.chunks import CHUNK_BYTES
from minicluster.dfs.client import Dfs, Site
from minicluster.dfs.model import Block
from minicluster.fs import filesystem, hdfs
from minicluster.rpc import tokens

SIZES = st.sampled_from([0, 1, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 70_000, 300_000])


@settings(max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    writes=st.lists(SIZES, max_size=3),
    appends=st.lists(SIZES, max_size=3),
    block_size=st.sampled_from([30_000, 2 * CHUNK_BYTES, 2**20]),
    reads=st.lists(st.tuples(st.floats(0, 1.1), SIZES), max_size=6),
)
def test_any_range_reads_as_it_was_written_and_appended(dfs, writes, appends, block_size, reads):
    content = noise(sum(writes) + sum(appends))
    source = io.BytesIO(content)
    with dfs.create("/f", block_size, overwrite=True) as file:
        file.writelines(map(source.read, writes))
    for size in appends:
        dfs.append("/f", source.read(size))
    assert [b.offset for b in dfs.blocks("/f")] == list(range(0, len(content), block_size))
    with dfs.open("/f") as file:
        assert file.read() == content
        for place, size in reads:
            start = file.seek(int(place * len(content)))
            assert file.read(size) == content[start : start + size]


def test_blocks_are_spread_evenly_and_over_both_racks(racked, dfs):
    dfs.write_bytes("/f", noise(6000), block_size=100, replication=3)
    rack_of = {node.id: node.rack for node in racked.nodes}
    blocks = dfs.blocks("/f")
    assert all(len(b.nodes) == 3 and len({rack_of[n] for n in b.nodes}) == 2 for b in blocks)
    held = Counter(node for block in blocks for node in block.nodes)
    assert len(held) == 6
    assert held == Counter(file.parent.name for file in replica_files(racked.address))


def test_a_file_appears_whole_or_not_at_all(racked, dfs):
    dfs.write_bytes("/f", b"old")
    with pytest.raises(ZeroDivisionError), dfs.create("/f", 2**16, overwrite=True) as file:
        file.write(noise(2**20))
        assert [(e.name, e.size_bytes) for e in dfs.ls("/")] == [("f", 3)]
        raise ZeroDivisionError
    assert dfs.read_bytes("/f") == b"old"
    wait_until(lambda: len(replica_files(racked.address)) == 2)


def test_of_two_who_create_a_file_the_second_to_close_is_refused(dfs):
    first, second = dfs.create("/f"), dfs.create("/f")
    first.write(b"first")
    second.write(b"second")
    first.close()
    with pytest.raises(FileExistsError):
        second.close()
    assert dfs.read_bytes("/f") == b"first"


def test_removing_a_folder_ends_the_writes_into_it_and_frees_the_disks(racked, dfs):
    dfs.write_bytes("/a/b/f", noise(1000), block_size=100)
    writer = dfs.create("/a/b/g", 2**16)
    writer.write(noise(2**18))
    dfs.rm("/a", recursive=True)
    with pytest.raises(FileNotFoundError, match="removed meanwhile"):
        writer.close()
    wait_until(lambda: not replica_files(racked.address))


def test_an_open_file_is_read_on_after_a_rename(dfs):
    dfs.write_bytes("/a/f", content := noise(3000), block_size=100)
    with dfs.open("/a/f") as file:
        start = file.read(10)
        dfs.rename("/a", "/b")
        assert start + file.read() == content
    assert [entry.path for entry in dfs.ls("hdfs:///b")] == ["hdfs:///b/f"]


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (lambda dfs: dfs.open("/none"), errno.ENOENT),
        (lambda dfs: dfs.open("/d"), errno.EISDIR),
        (lambda dfs: dfs.create("/d/f"), errno.EEXIST),
        (lambda dfs: dfs.create("/d", overwrite=True), errno.EEXIST),
        (lambda dfs: dfs.create("/", overwrite=True), errno.EEXIST),
        (lambda dfs: dfs.create("/d/f/g"), errno.ENOTDIR),
        (lambda dfs: dfs.mkdir("/d/f"), errno.EEXIST),
        (lambda dfs: dfs.mkdir("/x/y", parents=False), errno.ENOENT),
        (lambda dfs: dfs.rm("/d"), errno.ENOTEMPTY),
        (lambda dfs: dfs.rm("/none"), errno.ENOENT),
        (lambda dfs: dfs.rm("/", recursive=True), errno.EPERM),
        (lambda dfs: dfs.rename("/d", "/d/inner"), errno.EINVAL),
        (lambda dfs: dfs.rename("/d/f", "/d/g"), errno.EEXIST),
        (lambda dfs: dfs.rename("/d/f", "/none/f"), errno.ENOENT),
        (lambda dfs: dfs.rename("/empty", "/d", overwrite=True), errno.ENOTEMPTY),
        (lambda dfs: dfs.append("/none", b"x"), errno.ENOENT),
    ],
)
def test_a_wrong_request_gets_its_error_and_changes_nothing(dfs, action, code):
    dfs.write_bytes("/d/f", b"f")
    dfs.write_bytes("/d/g", b"g")
    dfs.mkdir("/empty")
    before = dfs.ls("/"), dfs.ls("/d")
    with pytest.raises(OSError, match="hdfs:///") as raised:
        action(dfs)
    assert raised.value.errno == code
    assert (dfs.ls("/"), dfs.ls("/d")) == before


def test_folders_are_put_and_got_and_nothing_is_replaced_unasked(dfs, tmp_path):
    (tmp_path / "in/sub/empty").mkdir(parents=True)
    (tmp_path / "in/sub/b é%20?#.txt").write_bytes(content := noise(3 * 2**20))
    (tmp_path / "in/a").touch()
    heard = []
    assert (
        dfs.put(tmp_path / "in", "/data/", progress=lambda *n: heard.append(n)) == "hdfs:///data/in"
    )
    assert heard[-1] == (len(content), len(content))
    with pytest.raises(FileExistsError, match="overwrite"):
        dfs.put(tmp_path / "in", "/data")
    dfs.get("/data/in", tmp_path / "out")
    assert (tmp_path / "out/sub/b é%20?#.txt").read_bytes() == content
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "sub"]
    assert (tmp_path / "out/sub/empty").is_dir()
    with pytest.raises(FileExistsError):
        dfs.get("/data/in/a", tmp_path / "out")


@pytest.mark.parametrize(
    "pattern", ["*", "*/*.txt", "**", "**/x.txt", "[ab]/?.txt", "a/.*", "no/*"]
)
def test_globs_match_as_they_do_on_local_files(dfs, tmp_path, pattern):
    for name in ("a/x.txt", "a/.h.txt", "a/deep/x.txt", "b/y.txt", "b/z.csv", ".d/x.txt", "x.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    dfs.put(tmp_path, "/top")
    with hdfs.using(lambda: dfs):
        local, remote = (
            [entry.path.removeprefix(top) for entry in filesystem(top).glob(f"{top}/{pattern}")]
            for top in (str(tmp_path), "hdfs:///top")
        )
    assert remote == local


def test_replication_can_be_raised_and_lowered(racked, dfs):
    dfs.write_bytes("/f", content := noise(50_000), block_size=20_000, replication=1)
    for wanted in (4, 2):
        dfs.set_replication("/f", wanted)
        wait_until(lambda: {len(b.nodes) for b in dfs.blocks("/f")} == {wanted})  # noqa: B023
    wait_until(lambda: len(replica_files(racked.address)) == 6)
    assert all(int(a[-1]) % 2 != int(b[-1]) % 2 for *_, (a, b) in dfs.blocks("/f"))
    assert dfs.read_bytes("/f") == content


def test_an_applications_token_works_only_while_it_runs(racked):
    def using(token):
        return Dfs.at(racked.webhdfs_url, token, Site(mc.Config()))

    with racked.client() as client:
        dag = mc.DAG("nothing")
        dag.vertex("v", lambda ctx: None, 1)
        app_id = client.run(dag).app_id
        secret = tokens.application_secret(racked.token, app_id)
        assert using(tokens.for_file_system(app_id, secret)).ls("/") == []
        with pytest.raises(PermissionError):
            using(tokens.issue(secret, tokens.SHUFFLE)).ls("/")
    with pytest.raises(PermissionError):
        using(tokens.for_file_system(app_id, secret)).ls("/")


def test_a_data_node_serves_only_the_block_and_right_on_the_ticket(dfs):
    dfs.write_bytes("/f", noise(200), block_size=100, replication=6)
    first, second = map(Block.from_json, dfs.call("locate", "/f", dfs.status("/f").id, 0, ""))
    for method, block in (("GET", second), ("POST", first), ("PUT", first)):
        target = f"/blocks/{block.id}?start=0&end=100"
        request = Site(mc.Config()).request(first.replicas[0], method, target)
        with request, pytest.raises(PermissionError):
            request.reply()
