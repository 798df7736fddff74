"""Inputs far larger than their containers, which node managers kill if they pass their limit."""

import numpy as np
import pyarrow as pa
import pytest

import minicluster as mc

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

SMALL_CONTAINERS = {"tez.task.resource.memory.mb": 512, "tez.am.task.max.failed.attempts": 1}


def run(client, emit, maps, kind, read, reducers):
    dag = mc.DAG("large", conf=SMALL_CONTAINERS)
    reader = dag.vertex("read", read, reducers, sinks={"out": mc.CollectSink()})
    dag.edge(dag.vertex("emit", emit, maps), reader, kind)
    return client.run(dag).collected("out")


@pytest.mark.parametrize("partitioner", [mc.RangePartitioner(), None], ids=["sampled", "hashed"])
def test_two_gigabytes_are_sorted_in_half_a_gigabyte(client, partitioner):
    rows, batches = 100_000, 100

    def emit(ctx):
        random = np.random.default_rng(ctx.task_index)
        payload = pa.repeat("x" * 90, rows)
        for _ in range(batches):
            digits = pa.array(random.integers(10**9, 10**10, rows)).cast(pa.string())
            ctx.output().write_batch(pa.record_batch({"key": digits, "payload": payload}))

    def check(ctx):
        first = last = None
        count = total = 0
        for batch in ctx.input().batches():
            keys = batch["key"].cast(pa.int64()).to_numpy()
            assert (np.diff(keys, prepend=last or 0) >= 0).all()
            first, last = first or int(keys[0]), int(keys[-1])
            count, total = count + len(keys), total + int(keys.sum())
        ctx.output().write_row(
            {"task": ctx.task_index, "ends": (first, last), "sums": (count, total)}
        )

    parts = [
        part
        for _, part in run(client, emit, 2, mc.ScatterGather(partitioner=partitioner), check, 2)
    ]
    sources = [np.random.default_rng(task) for task in range(2)]
    total = sum(int(r.integers(10**9, 10**10, rows).sum()) for r in sources for _ in range(batches))
    assert np.sum([part["sums"] for part in parts], axis=0).tolist() == [20_000_000, total]
    if partitioner:
        assert parts[0]["ends"][1] < parts[1]["ends"][0]


def test_one_key_may_have_fifty_million_values(client):
    def emit(ctx):
        key = pa.repeat("hot", 1_000_000)
        for million in range(25 * ctx.task_index, 25 * ctx.task_index + 25):
            values = np.arange(million * 1_000_000, (million + 1) * 1_000_000)
            ctx.output().write_batch(pa.record_batch({"key": key, "value": values}))

    def count_in_order(ctx):
        for key, values in ctx.input():
            ctx.output().write(key, sum(map(int.__eq__, values, range(10**9))))

    assert run(client, emit, 2, mc.ScatterGather(), count_in_order, 1) == [("hot", 50_000_000)]
