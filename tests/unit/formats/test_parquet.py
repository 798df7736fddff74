import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.connectors import SinkRun, SourceRun

from minicluster.api.errors import FatalError, InvalidDAG
from minicluster.api.sinks import ParquetSink
from minicluster.api.sources import ParquetSource
from minicluster.fs import FileSystem
from minicluster.fs.local import LocalFileSystem
from task_runtime.formats import table_sink


@pytest.fixture
def run(tmp_path, staging):
    return SinkRun(ParquetSink(tmp_path / "out"), staging)


def parts(tmp_path):
    return {path.name: pq.read_table(path) for path in sorted(tmp_path.glob("out/part-*"))}


def only_part(tmp_path):
    (table,) = parts(tmp_path).values()
    return table


@settings(derandomize=True, deadline=None, max_examples=40)
@given(rows=st.integers(0, 200), group=st.integers(1, 80), tasks=st.integers(1, 12))
def test_every_row_group_is_read_once(examples_dir, rows, group, tasks):
    table = pa.table(
        {"n": pa.array(range(rows), pa.int64()), "s": pa.array(["x"] * rows, "string")}
    )
    pq.write_table(table, examples_dir / "f", row_group_size=group)
    run = SourceRun(ParquetSource(examples_dir / "f"), tasks)
    assert run.rows() == run.batch_rows() == list(run.open()) == table.to_pylist()


def test_row_groups_are_shared_evenly(tmp_path):
    pq.write_table(pa.table({"n": range(4000)}), tmp_path / "f", row_group_size=500)
    run = SourceRun(ParquetSource(tmp_path), 4)
    assert [run.open([split]).table().num_rows for split in run.splits] == [1000] * 4


def test_columns_come_in_the_order_asked_even_for_an_empty_task(tmp_path):
    pq.write_table(pa.table({"a": [1], "b": ["x"], "c": [2.0]}), tmp_path / "f")
    run = SourceRun(ParquetSource(tmp_path, columns=["c", "a"]), 3)
    tables = [run.open(splits).table() for splits in [[], *([split] for split in run.splits)]]
    assert all(table.schema == pa.schema({"c": "double", "a": "int64"}) for table in tables)
    assert sorted(table.num_rows for table in tables) == [0, 0, 0, 1]


def test_an_unknown_column_is_an_error(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "f")
    with pytest.raises(FatalError, match=r"no column 'b'. Choose from \['a'\]"):
        SourceRun(ParquetSource(tmp_path, columns=["a", "b"])).rows()


def test_a_file_that_is_not_parquet_is_named(tmp_path):
    (tmp_path / "README").write_text("These are my files.")
    with pytest.raises(FatalError, match="README as Parquet"):
        SourceRun(ParquetSource(tmp_path)).rows()


def test_batches_stay_small_when_a_dictionary_hides_the_size(tmp_path):
    pq.write_table(pa.table({"s": ["x" * 10_000] * 2000}), tmp_path / "f")
    run = SourceRun(ParquetSource(tmp_path), conf={"minicluster.source.batch-size": 2**20})
    assert max(batch.nbytes for batch in run.open().batches()) <= 2**20


def test_parquet_works_through_python_file_objects(tmp_path, run, monkeypatch):
    monkeypatch.setattr(LocalFileSystem, "open_arrow", FileSystem.open_arrow)
    monkeypatch.setattr(LocalFileSystem, "create_arrow", FileSystem.create_arrow)
    run.task(lambda out: out.write("a", 1)).commit()
    assert SourceRun(ParquetSource(tmp_path / "out")).rows() == [{"key": "a", "value": 1}]


def test_rows_keep_their_values_and_empty_tasks_write_no_part(tmp_path, run):
    row = {"d": datetime.date(2020, 1, 2), "m": Decimal("1.50"), "l": [1, 2], "s": {"x": b"y"}}
    run.task(lambda out: None).task(lambda out: out.write_row(row)).commit()
    assert {name: t.to_pylist() for name, t in parts(tmp_path).items()} == {
        "part-00001.parquet": [row]
    }


def test_rows_pairs_and_batches_keep_their_order(tmp_path, run):
    def write(out):
        for n in range(0, 30, 3):
            out.write(n, "pair")
            out.write_row({"value": "row", "key": n + 1})
            out.write_batch(pa.table({"key": [n + 2], "value": ["batch"]}))

    run.task(write).commit()
    assert only_part(tmp_path)["key"].to_pylist() == list(range(30))
    assert run.counters["OUTPUT_RECORDS"] == 30


def test_changing_a_record_after_write_changes_nothing(tmp_path, run):
    def write(out):
        numbers, row = np.array([1]), {"n": 2, "l": [2]}
        out.write_batch(pa.table({"n": numbers}))
        out.write_row(row)
        numbers[0] = row["n"] = row["l"][0] = 0

    run.task(write).commit()
    assert only_part(tmp_path).to_pylist() == [{"n": 1, "l": None}, {"n": 2, "l": [2]}]


def test_parts_that_inferred_different_schemas_share_one(tmp_path, run):
    run.task(lambda out: out.write_row({"a": 1, "b": None}))
    run.task(lambda out: out.write_row({"c": True, "b": "x", "a": 2.5})).commit()
    first, second = parts(tmp_path).values()
    assert first.schema == second.schema == pa.schema({"a": "double", "b": "string", "c": "bool"})
    assert first.to_pylist() == [{"a": 1, "b": None, "c": None}]


def test_a_schema_widens_after_rows_have_reached_the_disk(tmp_path, run, monkeypatch):
    monkeypatch.setattr(table_sink, "_GROUP_BYTES", 100)
    pairs = [(n, None if n < 500 else str(n)) for n in range(2000)]
    run.task(lambda out: out.write_all(pairs)).commit()
    assert [tuple(row.values()) for row in only_part(tmp_path).to_pylist()] == pairs


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        ("a", b"b"),
        (1, "a"),
        (2**60 + 1, 0.5),
        (0.5, True),
        ({"x": ["a", b"b"]}, None),
        (0.5, Decimal("0.1")),
        (1, True),
        (datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 5)),
        (datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)),
    ],
)
def test_values_that_no_column_can_hold_are_refused(run, values, apart):
    with pytest.raises(FatalError, match="Column 'value"):
        for share in [values[:1], values[1:]] if apart else [values]:
            run.task(lambda out, share=share: out.write_all(enumerate(share)))
        run.commit()


def test_a_declared_schema_names_the_columns_of_pairs(tmp_path, staging):
    schema = pa.schema({"a": "string", "b": "int8", "c": "uint64"})
    pairs = [(("x", 1), 2**63), ("y", {"c": 3}), ("z", (4, 5)), ("w", None)]
    run = SinkRun(ParquetSink(tmp_path / "out", schema=schema), staging)
    run.task(lambda out: out.write_all(pairs)).commit()
    assert only_part(tmp_path) == pa.table(
        [list("xyzw"), [1, None, 4, None], [2**63, 3, 5, None]], schema=schema
    )


@pytest.mark.parametrize("row", [{"n": 1.5}, {"n": 300}, {"n": "x"}, {"other": 1}])
def test_a_row_outside_the_declared_schema_is_refused(tmp_path, staging, row):
    run = SinkRun(ParquetSink(tmp_path / "out", schema={"n": "int8"}), staging)
    with pytest.raises(FatalError, match=repr(next(iter(row)))):
        run.task(lambda out: out.write_row(row))


NOON = datetime.datetime(2020, 1, 2, 12)


@pytest.mark.parametrize("by_batches", [False, True])
@pytest.mark.parametrize(
    ("kind", "kept", "changed"),
    [
        (pa.bool_(), 1, 5),
        (pa.bool_(), 0.0, 0.5),
        (pa.date32(), NOON.replace(hour=0), NOON),
        (pa.list_(pa.date32()), [NOON.replace(hour=0)], [NOON]),
    ],
)
def test_a_declared_type_takes_only_values_that_it_keeps(
    tmp_path, staging, by_batches, kind, kept, changed
):
    def writing(value):
        if by_batches:
            return lambda out: out.write_batch(pa.table({"n": [value]}))
        return lambda out: out.write_row({"n": value})

    run = SinkRun(ParquetSink(tmp_path / "out", schema={"n": kind}), staging).task(writing(kept))
    with pytest.raises(FatalError, match="would change"):
        run.task(writing(changed))
    run.commit()
    assert only_part(tmp_path).schema.types == [kind]


POINT = pa.struct({"x": pa.int64()})
PRICES = pa.map_(pa.string(), pa.int64())
NOON = datetime.datetime(2020, 1, 1, 12)


@pytest.mark.parametrize("as_batch", [False, True])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (POINT, {"x": 1, "y": 2}),
        (POINT, {"x": 1.5}),
        (pa.list_(POINT), [{"X": 1}]),
        (pa.list_(pa.int64()), [1, 1.5]),
        (pa.list_(pa.string()), "abc"),
        (pa.list_(pa.timestamp("ms")), [NOON.replace(microsecond=7)]),
        (PRICES, {"tea": 1.5}),
    ],
)
def test_a_nested_value_that_its_type_would_change_is_refused(
    tmp_path, staging, kind, value, as_batch
):
    run = SinkRun(ParquetSink(tmp_path / "out", schema=pa.schema({"n": kind})), staging)
    batch = pa.record_batch({"n": [value]})
    with pytest.raises(FatalError, match="Column 'n"):
        run.task(lambda out: out.write_batch(batch) if as_batch else out.write_row({"n": value}))


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (POINT, [{"x": 2**60 + 1}, {}, None]),
        (POINT, [(1,), (2.0,)]),
        (POINT, [[("x", 1)], None]),
        (pa.list_(POINT), [[{"x": 1}, None], [], None]),
        (pa.list_(pa.int8()), [np.arange(3), (1, None)]),
        (pa.list_(pa.timestamp("ms")), [[NOON, None], []]),
        (PRICES, [{"tea": 1}, [("jam", 2)], None]),
    ],
)
def test_nested_values_that_fit_their_type_are_written(tmp_path, staging, kind, values):
    run = SinkRun(ParquetSink(tmp_path / "out", schema=pa.schema({"n": kind})), staging)
    run.task(lambda out: [out.write_row({"n": value}) for value in values]).commit()
    assert only_part(tmp_path)["n"].to_pylist() == pa.array(values, kind).to_pylist()


@pytest.mark.parametrize(
    ("given", "codec"), [(None, "UNCOMPRESSED"), ("none", "UNCOMPRESSED"), ("ZSTD", "ZSTD")]
)
def test_compression_is_as_asked_and_only_repeats_get_a_dictionary(tmp_path, staging, given, codec):
    run = SinkRun(ParquetSink(tmp_path / "out", compression=given), staging)
    run.task(lambda out: out.write_all((str(n), "same") for n in range(100))).commit()
    group = pq.read_metadata(tmp_path / "out/part-00000.parquet").row_group(0)
    assert group.column(0).compression == codec
    assert [group.column(i).has_dictionary_page for i in range(2)] == [False, True]


@pytest.mark.parametrize("options", [{"compression": "zip"}, {"schema": {"a": "whole"}}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(InvalidDAG):
        ParquetSink("out", **options)


@pytest.mark.parametrize("columns", [None, ["none"], ["flag"], ["a.b", "list"]])
def test_columns_of_any_width_are_read(tmp_path, columns):
    table = pa.table({"none": [None] * 9, "flag": [True] * 9, "a.b": ["x"] * 9, "list": [[1]] * 9})
    pq.write_table(table, tmp_path / "f.parquet")
    rows = SourceRun(ParquetSource(tmp_path, columns=columns)).rows()
    assert rows == table.select(columns or table.schema.names).to_pylist()
