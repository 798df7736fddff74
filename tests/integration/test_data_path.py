"""Records across real containers and shuffle handlers."""

import dataclasses
import random

import pyarrow as pa
import pytest
from support.edges import grouped

import minicluster as mc


def two_vertices(emit, maps, kind, read, reducers, conf=None):
    dag = mc.DAG("shuffle", conf=conf)
    reader = dag.vertex("read", read, reducers, sinks={"out": mc.CollectSink()})
    dag.edge(dag.vertex("emit", emit, maps), reader, kind)
    return dag


def list_groups(ctx):
    ctx.output().write_all((key, list(values)) for key, values in ctx.input())


def random_pairs(task):
    draw = random.Random(task).randrange
    return [(f"key-{draw(5000)}", f"{task}-{n}-{'x' * 40}") for n in range(30_000)]


def test_a_small_sort_buffer_spills_and_merges_to_the_same_result(client):
    def emit(ctx):
        ctx.output().write_all(random_pairs(ctx.task_index))

    conf = {"tez.runtime.io.sort.mb": 1, "tez.runtime.io.sort.factor": 2}
    kind = mc.ScatterGather(partitioner=mc.RangePartitioner())
    result = client.run(two_vertices(emit, 5, kind, list_groups, 3, conf))
    assert result.collected("out") == grouped(p for task in range(5) for p in random_pairs(task))
    for vertex in result.vertices.values():
        assert vertex.counters["TaskCounter"]["ADDITIONAL_SPILL_COUNT"] >= 6
    counters = result.counters["TaskCounter"]
    assert (counters["REDUCE_INPUT_RECORDS"], counters["REDUCE_INPUT_GROUPS"]) == (150_000, 5000)


def test_equal_keys_meet_whatever_their_type_and_api(client):
    @dataclasses.dataclass
    class Local:
        n: int

    def emit(ctx):
        if ctx.task_index == 0:
            ctx.output().write_all((n, Local(n)) for n in range(50))
        elif ctx.task_index == 1:
            ctx.output().write_all((float(n), None) for n in range(50))
        else:
            ctx.output().write_batch(
                pa.table({"k": pa.array(range(50), pa.int8()), "v": ["x"] * 50})
            )

    result = client.run(two_vertices(emit, 3, mc.ScatterGather(), list_groups, 4))
    assert dict(result.collected("out")) == {n: [Local(n), None, "x"] for n in range(50)}


def test_sums_do_not_wrap(client):
    def emit(ctx):
        ctx.output().write_batch(pa.table({"k": ["big"] * 4, "n": [2**62] * 4}))

    def add(ctx):
        ctx.output().write_all((key, sum(values)) for key, values in ctx.input())

    result = client.run(two_vertices(emit, 2, mc.ScatterGather(combiner="sum"), add, 1))
    assert result.collected("out") == [("big", 2**65)]


def test_sampled_ranges_stay_sorted_when_the_data_decides_the_parallelism(client):
    def emit(ctx):
        ctx.output().write_all(random_pairs(ctx.task_index))

    kind = mc.ScatterGather(partitioner=mc.RangePartitioner(), descending=True)
    conf = {"tez.shuffle-vertex-manager.desired-task-input-size": 1_000_000}
    result = client.run(two_vertices(emit, 2, kind, list_groups, None, conf))
    assert 1 < result.vertices["read"].parallelism < 64
    assert result.collected("out") == grouped(random_pairs(0) + random_pairs(1), descending=True)


@pytest.mark.parametrize("ordered", [True, False])
def test_many_tiny_tasks_give_the_same_whether_or_not_they_fetch_together(client, ordered):
    def pairs(task):
        return [((task * 7 + n) % 300, task) for n in range(40)]

    def emit(ctx):
        ctx.output().write_all(pairs(ctx.task_index))

    def read(ctx):
        found = ctx.input() if ordered else ((key, [value]) for key, value in ctx.input())
        ctx.output().write_all((key, value) for key, values in found for value in values)

    def run(conf):
        kind = mc.ScatterGather(ordered=ordered)
        result = client.run(two_vertices(emit, 70, kind, read, 100, conf))
        counters = result.counters["TaskCounter"]
        names = "NUM_SHUFFLED_INPUTS", "NUM_SKIPPED_INPUTS", "SHUFFLE_BYTES"
        return result.collected("out"), [counters[name] for name in names]

    together = run({})
    assert together == run({"minicluster.am.task.batch.max": 1})
    assert sorted(together[0]) == sorted(pair for task in range(70) for pair in pairs(task))
