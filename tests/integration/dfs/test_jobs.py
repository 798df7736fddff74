"""Jobs on hdfs:/// paths: formats, placement, faults and slow links."""

import time
from collections import Counter
from pathlib import Path

import pytest
from support.dfs import noise
from support.jobs import wait_until

import minicluster as mc
from minicluster import faults
from minicluster.api.config import master
from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.examples import wordcount
from minicluster.fs import hdfs
from minicluster.journal.file import read_journal
from minicluster.launch.state import find_application

TEXT = b"".join(b"w%d w%d the\n" % (n % 7, n % 101) for n in range(12_000))
COUNTS = Counter(TEXT.decode().split())
ROWS = [{"id": n, "text": f"row {n},\nwith a line end"} for n in range(3000)]


def put_text(dfs, blocks):
    dfs.write_bytes("/in/text", TEXT, block_size=-(-len(TEXT) // blocks))


def counts_in(dfs, folder):
    text = b"".join(dfs.read_bytes(part.path) for part in dfs.ls(folder)).decode()
    return {word: int(count) for word, count in map(str.split, text.splitlines())}


def copy_rows(ctx):
    for row in ctx.input():
        ctx.output().write_row(row)


def copying(source, sink, parallelism=None, processor=copy_rows):
    dag = mc.DAG("copy")
    dag.vertex("copy", processor, parallelism, sources={"in": source}, sinks={"out": sink})
    return dag


def collect(ctx):
    for row in ctx.input():
        ctx.output().write(0, row)


@pytest.mark.parametrize(
    ("sink", "source"),
    [
        (mc.ParquetSink, mc.ParquetSource),
        (mc.JsonLinesSink, mc.JsonLinesSource),
        (mc.CsvSink, lambda path: mc.CsvSource(path, schema={"id": int})),
        (lambda path: mc.JsonLinesSink(path, compression="gzip"), mc.JsonLinesSource),
    ],
)
def test_every_format_is_written_to_blocks_and_read_from_them(cluster, sink, source):
    client = cluster.client({"dfs.blocksize": 5000, "dfs.replication": 1})
    written = client.run(copying(mc.ListSource(ROWS), sink("hdfs:///new/table"), 2))
    success, *parts = cluster.dfs.ls("/new/table")
    assert (success.name, len(parts)) == ("_SUCCESS", 2)
    assert written.counters["TaskCounter"]["HDFS_BYTES_WRITTEN"] == sum(p.size_bytes for p in parts)
    for part, attempt in zip(parts, written.attempts("copy"), strict=True):
        assert {block.nodes for block in cluster.dfs.blocks(part.path)} == {(attempt.node,)}
    read = client.run(copying(source("hdfs:///new/t*/part-*"), mc.CollectSink(), None, collect))
    assert sorted((row for _, row in read.collected("out")), key=lambda row: row["id"]) == ROWS
    assert [entry.name for entry in cluster.dfs.ls("/")] == ["new"]


def test_paths_are_checked_at_submit_and_overwrite_replaces_at_commit(cluster, client):
    put_text(cluster.dfs, 1)
    with pytest.raises(mc.InputNotFound, match="hdfs:///none"):
        client.submit(wordcount.build("hdfs:///none", "hdfs:///out"))
    with pytest.raises(mc.OutputExists, match="hdfs:///in"):
        client.submit(wordcount.build("hdfs:///in", "hdfs:///in"))
    with pytest.raises(mc.Refused, match="Write hdfs:///in/text"):
        client.submit(wordcount.build("hdfs://in/text", "hdfs:///out"))
    with mc.Client.local() as local, pytest.raises(mc.Refused, match="local mode"):
        local.submit(wordcount.build("hdfs:///in", "hdfs:///out"))
    for rows in (ROWS[:5], ROWS[:1]):
        client.run(copying(mc.ListSource(rows), mc.JsonLinesSink("hdfs:///out", overwrite=True), 1))
    assert cluster.dfs.read_bytes("/out/part-00000.jsonl").count(b"\n") == 1


def test_each_client_means_its_own_clusters_files(cluster, racked):
    for one, text in ((cluster, b"small"), (racked, b"racked")):
        one.dfs.write_bytes(f"/{text.decode()}", text)
    clients = {"small": cluster.client(), "racked": racked.client()}
    for name, client in clients.items():
        dag = copying(mc.TextSource(f"hdfs:///{name}"), mc.CollectSink(), None, collect)
        assert client.run(dag).collected("out") == [(0, name)]


def test_tasks_run_where_their_blocks_are_unless_told_not_to(racked, dfs):
    put_text(dfs, 120)
    results = {}
    for enabled in (True, False):
        # Patient, so that a busy machine does not make the master give up on a node.
        conf = {master.LOCALITY.name: enabled, master.LOCALITY_DELAY_MS.name: 20_000}
        client = racked.client(conf)
        results[enabled] = client.run(wordcount.build("hdfs:///in", f"hdfs:///{enabled}", 2))
        client.close()
        assert counts_in(dfs, f"/{enabled}") == COUNTS
    on, off = (result.counters["DAGCounter"] for result in results.values())
    assert on["DATA_LOCAL_TASKS"] >= 114
    assert 20 <= off["DATA_LOCAL_TASKS"] <= 65
    assert off["DATA_LOCAL_TASKS"] + off["RACK_LOCAL_TASKS"] == 120
    on, off = (result.counters["TaskCounter"] for result in results.values())
    assert on["RACK_LOCAL_BYTES"] < off["RACK_LOCAL_BYTES"]
    assert off["DATA_LOCAL_BYTES"] + off["RACK_LOCAL_BYTES"] == off["HDFS_BYTES_READ"]


@pytest.mark.parametrize("victim", range(6))
def test_killing_any_node_in_mid_job_loses_nothing(racked, dfs, victim):
    put_text(dfs, 24)
    client = racked.client({"minicluster.am.journal-dir": "hdfs:///journals"})
    fault = faults.KillNode(f"node-{victim}", after=("Tokenizer", 8))
    client.run(wordcount.build("hdfs:///in", "hdfs:///out", 3), faults=[fault])
    assert counts_in(dfs, "/out") == COUNTS
    assert [entry.name for entry in dfs.ls("/")] == ["in", "journals", "out"]


def test_a_master_recovers_from_the_journal_in_the_file_system(cluster, tmp_path):
    def second_waits(ctx):
        (tmp_path / f"ran-{ctx.task_index}-{time.time_ns()}").touch()
        while ctx.task_index and not (tmp_path / "go").exists():
            time.sleep(0.01)

    client = cluster.client({"minicluster.am.journal-dir": "hdfs:///journals"})
    dag = mc.DAG("recovered")
    first, second = dag.vertex("first", second_waits, 2), dag.vertex("second", lambda ctx: 0, 1)
    dag.edge(first, second)
    handle = client.submit(dag, faults=[faults.KillAM(after=("first", 2))])
    handle.wait_for("first", succeeded=1)
    history = Path(find_application(handle.app_id).history_dir)
    (history / "journal-1").unlink()
    (tmp_path / "go").touch()
    result = handle.wait()
    assert result.state == "SUCCEEDED"
    assert len(list(tmp_path.glob("ran-*"))) == 2
    client.close()
    assert read_journal(str(history)).epoch == 2
    kept = cluster.dfs.read_bytes(f"/journals/{result.app_id}/journal-2")
    assert kept == (history / "journal-2").read_bytes()


def test_a_journal_folder_must_be_in_the_file_system(cluster):
    with pytest.raises(mc.InvalidConfig, match="must be an hdfs:/// folder"):
        cluster.client({"minicluster.am.journal-dir": "/journals"})


def test_a_killed_application_leaves_nothing_beside_its_output(cluster, client):
    dag = copying(mc.ListSource([1]), mc.TextSink("hdfs:///out"), 1, lambda ctx: time.sleep(600))
    handle = client.submit(dag)
    wait_until(lambda: cluster.dfs.ls("/"))
    with ResourceManagerClient(cluster.address) as manager:
        manager.kill(handle.app_id)
    assert cluster.dfs.ls("/") == []


def test_files_and_code_are_shipped_from_the_file_system(cluster, client):
    def read_shipped(ctx):
        import shipped_from_dfs

        ctx.output().write(shipped_from_dfs.VALUE, Path(ctx.work_dir, "tables/a").read_text())

    for version in (1, 2):
        cluster.dfs.write_bytes("/shipped_from_dfs.py", b"VALUE = %d" % version, overwrite=True)
        cluster.dfs.write_bytes("/tables/a", b"table %d" % version, overwrite=True)
        dag = mc.DAG("ships")
        dag.vertex("v", read_shipped, 1, sinks={"out": mc.CollectSink()})
        dag.ship("hdfs:///shipped_from_dfs.py", "hdfs:///tables/")
        assert client.run(dag).collected("out") == [(version, f"table {version}")]
    dag.ship("hdfs:///none")
    with pytest.raises(mc.InputNotFound):
        client.submit(dag)


def test_slow_links_hold_up_remote_blocks_and_shuffled_data(cluster):
    """Only lower bounds, which no load on the machine can break."""

    def read_and_send(ctx):
        began = time.monotonic()
        data = hdfs.current().read_bytes("/far")
        ctx.counter("took", "read_ms").increment(int((time.monotonic() - began) * 1000))
        ctx.output().write(0, data)

    def receive(ctx):
        began = time.monotonic()
        assert len(next(iter(ctx.input()))[1]) == 250_000
        ctx.counter("took", "fetch_ms").increment(int((time.monotonic() - began) * 1000))

    cluster.dfs.write_bytes("/far", noise(250_000), replication=1)
    [holder] = cluster.dfs.blocks("/far")[0].nodes
    [other] = {node.id for node in cluster.nodes} - {holder}
    conf = {"minicluster.link.node.mbit": 10, "minicluster.link.node.latency-ms": 100}
    dag = mc.DAG("slow", conf)
    sender = dag.vertex("send", read_and_send, 1, hints=[other])
    dag.edge(sender, dag.vertex("receive", receive, 1, hints=[holder]), mc.Broadcast())
    counters = cluster.client().run(dag).counters
    assert counters["TaskCounter"]["RACK_LOCAL_BYTES"] == 250_000
    assert min(counters["took"].values()) >= 295
