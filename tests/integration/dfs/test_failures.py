"""What the file system does about dead nodes, bad disks, and its own end."""

import shutil
import time

import pytest
from support.dfs import flip_byte, kill_cluster, kill_name_node, noise, replica_files, storage
from support.jobs import wait_until

import minicluster as mc
from minicluster.dfs.client import Dfs, Site
from minicluster.dfs.model import BlockMissing
from minicluster.fs import hdfs
from minicluster.launch import control

CONTENT = noise(240_000)


def node(cluster, id):
    return next(node for node in cluster.nodes if node.id == id)


def is_replicated(dfs, path, times=2):
    return all(len(block.nodes) == times for block in dfs.blocks(path))


def test_blocks_are_copied_after_each_loss_and_trimmed_when_nodes_return(racked, dfs):
    dfs.write_bytes("/f", CONTENT, block_size=20_000)
    for lost in racked.nodes[:4]:
        lost.kill()
        assert dfs.read_bytes("/f") == CONTENT
        wait_until(lambda: is_replicated(dfs, "/f"))
    racked.heal()
    wait_until(lambda: len(replica_files(racked.address)) == 24 and is_replicated(dfs, "/f"))
    assert dfs.read_bytes("/f") == CONTENT


@pytest.mark.parametrize(
    "spoil",
    [
        flip_byte,
        lambda file: flip_byte(file, -1),
        lambda file: flip_byte(file, 0),
        lambda file: file.write_bytes(file.read_bytes()[:-1]),
        lambda file: file.unlink(),
    ],
)
def test_a_damaged_replica_is_never_read_and_is_replaced(racked, dfs, spoil):
    dfs.write_bytes("/f", CONTENT)
    bad, good = replica_files(racked.address)
    sound = good.read_bytes()
    spoil(bad)
    beside_it = Dfs.at(racked.webhdfs_url, racked.token, Site(mc.Config(), bad.parent.name))
    assert beside_it.read_bytes("/f") == CONTENT
    wait_until(lambda: contents(replica_files(racked.address)) == [sound, sound])


def contents(files):
    try:
        return [file.read_bytes() for file in files]
    except FileNotFoundError:
        return None


def test_a_block_with_no_sound_replica_is_an_error_and_leaves_no_local_file(racked, dfs, tmp_path):
    dfs.write_bytes("/f", CONTENT)
    for file in replica_files(racked.address):
        flip_byte(file)
    with pytest.raises(BlockMissing, match=r"byte 0 of hdfs:///f: on node-\d, the checksum"):
        dfs.get("/f", tmp_path)
    assert list(tmp_path.iterdir()) == []
    with dfs.open("/f") as file:
        file.seek(100_000)
        assert file.read() == CONTENT[100_000:]


def test_the_only_replica_comes_back_with_its_node(racked, dfs):
    dfs.write_bytes("/f", CONTENT, replication=1)
    holder = node(racked, *dfs.blocks("/f")[0].nodes)
    holder.kill()
    with pytest.raises(BlockMissing, match=f"{holder.id} cannot be reached"):
        dfs.read_bytes("/f")
    holder.restart()
    assert dfs.read_bytes("/f") == CONTENT


def test_a_node_that_returns_with_an_empty_disk_is_filled_again(racked, dfs):
    dfs.write_bytes("/f", CONTENT, replication=6)
    racked.nodes[0].kill()
    shutil.rmtree(storage(racked.address) / "node-0")
    racked.nodes[0].restart()
    wait_until(lambda: replica_files(racked.address, "node-0"))


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_a_write_goes_on_without_a_node_that_fails_in_mid_block(racked, dfs, fault):
    content = noise(2**21)
    with dfs.create("/f") as file:
        file.write(content[: 2**20])
        victim = node(racked, wait_until(lambda: replica_files(racked.address))[0].parent.name)
        getattr(victim, fault)()
        file.write(content[2**20 :])
    assert victim.id not in dfs.blocks("/f")[0].nodes
    assert dfs.read_bytes("/f") == content
    racked.heal()
    wait_until(lambda: is_replicated(dfs, "/f"))


def test_a_replica_that_missed_an_append_is_never_used_again(racked, dfs):
    dfs.write_bytes("/f", b"one ", replication=6)
    racked.nodes[0].kill()
    dfs.append("/f", b"two")
    racked.heal()
    wait_until(lambda: is_replicated(dfs, "/f", 6))
    for other in racked.nodes[1:]:
        other.kill()
    assert dfs.read_bytes("/f") == b"one two"


def test_a_write_outlives_the_name_node(racked, dfs):
    with dfs.create("/f", 2**16) as file:
        file.write(CONTENT)
        kill_name_node(racked.address)
        file.write(CONTENT)
    assert dfs.read_bytes("/f") == CONTENT * 2


@pytest.fixture
def named(tmp_path, monkeypatch):
    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path / "home"))
    yield lambda: control.start_cluster("kept", nodes=2)
    control.stop_cluster("kept")


@pytest.mark.parametrize("end", [lambda address: control.stop_cluster("kept"), kill_cluster])
def test_a_named_cluster_keeps_closed_files_and_nothing_else(named, end):
    def write_and_stay(ctx):
        ctx.output().write("partial")
        time.sleep(600)

    address = named()
    dfs = hdfs.of_cluster(address)
    dfs.write_bytes("/data/closed", CONTENT, block_size=100_000)
    unclosed = dfs.create("/data/open", 2**16)
    unclosed.write(CONTENT)
    dag = mc.DAG("stays")
    dag.vertex("v", write_and_stay, 1, sinks={"out": mc.TextSink("hdfs:///data/out")})
    with mc.Client.at(address) as client:
        client.submit(dag)
        wait_until(lambda: len(dfs.ls("/data")) == 2)
        client.detach()
    end(address)
    with pytest.raises(mc.ClusterUnreachable):
        dfs.ls("/")

    dfs = hdfs.of_cluster(address := named())
    assert [entry.name for entry in dfs.ls("/data")] == ["closed"]
    assert dfs.read_bytes("/data/closed") == CONTENT
    wait_until(lambda: len(replica_files(address)) == 6)
