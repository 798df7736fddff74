import datetime
import shutil
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.connectors import SinkRun, SourceRun

from minicluster.api.sinks import CollectSink
from minicluster.api.sources import ListSource

MIXED = [1, 1.0, True, None, "a", b"a", (1, [2]), {"k": {3}}, Decimal("1.10"), datetime.date.min]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(items=st.integers(0, 1500), tasks=st.integers(1, 40))
def test_a_list_is_divided_evenly_and_in_order(items, tasks):
    run = SourceRun(ListSource(range(items)), tasks)
    shares = [list(run.open([split])) for split in run.splits]
    assert len(shares) == tasks
    assert [item for share in shares for item in share] == list(range(items))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert run.counters["INPUT_RECORDS_PROCESSED"] == items


def test_list_items_keep_their_types():
    assert repr(SourceRun(ListSource(MIXED), 3).rows()) == repr(MIXED)


def test_a_large_list_travels_outside_the_plan(staging):
    items = [str(n) * 50 for n in range(20_000)]
    run = SourceRun(ListSource(items), 7, staging=staging)
    assert len(repr(run.splits)) < 60_000
    assert run.rows() == items


def test_without_parallelism_a_list_fills_the_slots():
    assert len(SourceRun(ListSource(range(100)), slots=3).splits) == 3
    assert len(SourceRun(ListSource([1]), slots=3).splits) == 1


@pytest.mark.parametrize(
    ("items", "columns"),
    [
        ([{"a": 1}, {"b": "x"}], {"a": [1, None], "b": [None, "x"]}),
        ([("k", 1), ("l", 2)], {"key": ["k", "l"], "value": [1, 2]}),
        ([1, 2], {"item": [1, 2]}),
    ],
)
def test_a_list_can_be_read_as_a_table(items, columns):
    assert SourceRun(ListSource(items)).open().table().to_pydict() == columns


def test_a_list_with_no_exact_arrow_form_cannot():
    with pytest.raises(TypeError, match="by rows"):
        SourceRun(ListSource([1, 2.5])).open().table()


def test_an_input_is_read_once_and_counts_only_what_was_taken():
    run = SourceRun(ListSource(range(1000)), 1)
    port = run.open()
    assert next(iter(port)) == 0
    with pytest.raises(RuntimeError, match="only once"):
        iter(port)
    port.close()
    assert run.counters["INPUT_RECORDS_PROCESSED"] == 1


def test_collected_pairs_keep_task_order_and_types(staging):
    run = SinkRun(CollectSink(), staging)
    run.task(lambda out: out.write_all(enumerate(MIXED))).task(lambda out: None)
    run.task(lambda out: out.write("last"))
    assert repr(CollectSink.decode(run.commit())) == repr([*enumerate(MIXED), ("last", None)])
    assert run.counters["OUTPUT_RECORDS"] == len(MIXED) + 1
    assert not list(staging.iterdir())


def test_changing_a_value_after_write_changes_nothing(staging):
    @dataclass
    class Box:
        items: list

    def write(out):
        flat, nested, box = [1], {"a": [1]}, Box([1])
        out.write_all([(0, flat), (1, nested), (2, box)])
        for items in (flat, nested["a"], box.items):
            items.append(2)

    pairs = CollectSink.decode(SinkRun(CollectSink(), staging).task(write).commit())
    assert pairs == [(0, [1]), (1, {"a": [1]}), (2, Box([1]))]


def test_a_large_collection_stays_out_of_the_journal(staging):
    pairs = [(n, "x" * (n % 100)) for n in range(30_000)]
    run = SinkRun(CollectSink(), staging)
    run.task(lambda out: out.write("first")).task(lambda out: out.write_all(pairs))
    result = run.commit()
    assert len(result) < 1000
    assert CollectSink.decode(result) == [("first", None), *pairs]
    gathered = CollectSink.gather(result)
    shutil.rmtree(staging)
    assert CollectSink.decode(gathered) == [("first", None), *pairs]


def test_rows_and_batches_are_collected_as_pairs(staging):
    def write(out):
        out.write_row({"a": 1})
        out.write_row({"a": 1, "b": 2})
        out.write_batch(pa.table({"a": [1], "b": [2], "c": [3]}))

    pairs = CollectSink.decode(SinkRun(CollectSink(), staging).task(write).commit())
    assert pairs == [(1, None), (1, 2), (1, {"b": 2, "c": 3})]


def test_jobs_by_rows_import_neither_arrow_nor_numpy(tmp_path):
    script = """
import sys
from support.connectors import SinkRun, SourceRun
from minicluster.api.sinks import CollectSink, TextSink
from minicluster.api.sources import ListSource, TextSource
assert SourceRun(ListSource([1])).rows() == [1]
for sink in CollectSink(), TextSink("out"):
    SinkRun(sink, ".").task(lambda out: out.write("a", [1])).commit()
assert SourceRun(TextSource("out")).rows() == ["a\\t[1]"]
assert not {"pyarrow", "numpy"} & set(sys.modules)
"""
    tests = str(Path(__file__).parents[2])
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env={"PYTHONPATH": tests}, check=True
    )
