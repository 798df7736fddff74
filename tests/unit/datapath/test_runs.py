"""An ordered output leaves its long sorted runs for consumers to merge."""

import random

import pytest
from support.edges import Edge, grouped

import minicluster as mc
from task_runtime.edges import buffers


@pytest.fixture(autouse=True)
def short_runs_count_as_long(monkeypatch):
    monkeypatch.setattr(buffers, "_LONG_RUN_BYTES", 0)
    monkeypatch.setattr(buffers, "_LONG_SEGMENT_BYTES", 0)


def pairs_of(producer, count):
    draw = random.Random(producer).randrange
    return [(draw(50), f"{producer}-{n}") for n in range(count)]


def produce(folder, counts, partitioner=None, **options):
    kind = mc.ScatterGather(partitioner=partitioner)
    edge = Edge(folder, kind, 3, memory=100_000, producers=len(counts), **options)
    written = [pairs_of(producer, count) for producer, count in enumerate(counts)]
    for pairs in written:
        edge.produce(*pairs)
    return edge, grouped(pair for pairs in written for pair in pairs)


@pytest.mark.parametrize("partitioner", [None, mc.RangePartitioner()], ids=["hash", "sampled"])
@pytest.mark.parametrize("counts", [(900, 900, 900), (5, 3000, 0, 5, 5, 1200)])
def test_values_keep_the_order_of_writing_without_a_spill(tmp_path, counts, partitioner):
    edge, expected = produce(tmp_path, counts, partitioner)
    assert edge.output_counters["ADDITIONAL_SPILL_COUNT"] == 0
    assert edge.groups(range(3)) == expected
    assert sorted(group for p in range(3) for group in edge.groups(p)) == expected


def test_runs_past_the_limit_are_merged_into_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr(buffers, "MOST_RUNS", 3)
    edge, expected = produce(tmp_path, (3000, 3000))
    assert edge.output_counters["ADDITIONAL_SPILL_COUNT"] > 2
    assert edge.groups(range(3)) == expected


def test_the_final_merge_can_be_asked_for(tmp_path):
    conf = {"tez.runtime.enable.final-merge.in.output": True}
    edge, expected = produce(tmp_path, (3000,), conf=conf)
    assert edge.output_counters["ADDITIONAL_SPILL_COUNT"] > 2
    assert edge.groups(range(3)) == expected
    assert edge.input_counters["NUM_SHUFFLED_INPUTS"] == 3


def test_the_master_is_told_one_size_for_each_partition(tmp_path):
    edge, _ = produce(tmp_path, (3000,), lambda key, partitions: 2 * (key % 5 > 0))
    small, none, large = edge.reports[0].partition_bytes
    assert none == 0 < 2 * small < large
    assert small + large == edge.output_counters["OUTPUT_BYTES_WITH_OVERHEAD"]
