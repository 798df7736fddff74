"""Every kind of input streams more data than its container may hold."""

import shutil
import time

import numpy as np
import pyarrow as pa
import pytest

import minicluster as mc

pytestmark = pytest.mark.slow

CONTAINER_MB = 128
ROW_BYTES = 1000
ROWS = 160_000
# A task that outgrows its container is killed, and not tried again. All have one size, since
# a task may be given a larger container that is idle.
CONF = {"tez.am.task.max.failed.attempts": 1, "tez.task.resource.memory.mb": CONTAINER_MB}


@pytest.fixture(scope="module")
def strict(mini_clusters):
    conf = {"yarn.nodemanager.container-monitor.interval-ms": 10}
    with mini_clusters.lease(nodes=2, vcores=1, conf=conf) as cluster:
        yield cluster.client(CONF)


def write(ctx):
    filler = pa.array(["x" * ROW_BYTES] * 2000)
    for first in range(0, ROWS, len(filler)):
        keys = np.arange(first, first + len(filler)) * 7919 % ROWS
        columns = [pa.array(keys), filler]
        ctx.output().write_batch(pa.record_batch(columns, ["key", "value"]))


def count_rows(ctx):
    ctx.counter("job", "rows").increment(sum(1 for _ in ctx.input("data")))


def count_batches(ctx):
    ctx.counter("job", "rows").increment(sum(map(len, ctx.input("data").batches())))


def add_readers(dag, tasks=1, **options):
    readers = count_rows, count_batches
    return [dag.vertex(f.__name__, f, tasks, **options) for f in readers]


def check(result):
    for name in "count_rows", "count_batches":
        assert result.vertices[name].counters["job"]["rows"] == ROWS


class Everything(mc.EdgeManager):
    def reads(self, task, shape):
        return [mc.Read(range(shape.source_tasks), range(shape.partitions))]


@pytest.mark.parametrize(
    "kind",
    [
        mc.ScatterGather(),
        mc.ScatterGather(ordered=False),
        mc.Broadcast(),
        mc.OneToOne(),
        mc.CustomEdge(Everything()),
        mc.CartesianProduct(),
    ],
    ids=["ordered", "unordered", "broadcast", "one-to-one", "custom", "product"],
)
def test_an_edge(strict, kind):
    is_product = isinstance(kind, mc.CartesianProduct)
    dag = mc.DAG("large", {"tez.runtime.optimize.local.fetch": False})
    for reader in add_readers(dag, None if is_product else 1):
        writer = dag.vertex(f"to {reader.name}", write, 1)
        dag.edge(writer, reader, kind, "data")
        if is_product:
            dag.edge(
                dag.vertex(f"one {reader.name}", lambda c: c.output().write(1), 1), reader, kind
            )
    check(strict.run(dag))


@pytest.mark.parametrize(
    ("source", "sink", "options"),
    [
        (mc.TextSource, mc.TextSink, {}),
        (mc.TextSource, mc.TextSink, {"compression": "zstd"}),
        (mc.CsvSource, mc.CsvSink, {}),
        (mc.JsonLinesSource, mc.JsonLinesSink, {}),
        (mc.ParquetSource, mc.ParquetSink, {}),
    ],
    ids=["text", "zstd", "csv", "json", "parquet"],
)
def test_a_file(strict, tmp_path, source, sink, options):
    folder, writing, reading = tmp_path / "data", mc.DAG("write"), mc.DAG("read")
    writing.vertex("write", write, 1, sinks={"out": sink(folder, **options)})
    add_readers(reading, sources={"data": source(folder)})
    try:
        strict.run(writing)
        check(strict.run(reading))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def test_a_list(strict):
    dag = mc.DAG("list")
    items = mc.ListSource({"text": f"{number:{ROW_BYTES}}"} for number in range(ROWS))
    add_readers(dag, sources={"data": items})
    check(strict.run(dag))


def test_a_task_that_does_hold_it_all_is_killed(strict):
    def hoard(ctx):
        rows = [f"{key}{value}" for key, value in ctx.input()]
        while rows:
            time.sleep(1)

    dag = mc.DAG("hoard")
    reader = dag.vertex("hoard", hoard, 1)
    dag.edge(dag.vertex("write", write, 1), reader, mc.OneToOne())
    with pytest.raises(mc.DAGFailed, match="memory"):
        strict.run(dag, timeout=20)
