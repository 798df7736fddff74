"""What the ports of an edge promise to the processors at its ends."""

import collections
import dataclasses
import datetime as dt
import enum
import random
import subprocess
import sys
import threading
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from support.edges import Edge, grouped, rank

from minicluster.api.edges import BatchPartitioner, Broadcast, RangePartitioner, ScatterGather
from minicluster.api.errors import FatalError

PARIS = ZoneInfo("Europe/Paris")


@pytest.fixture
def edge(tmp_path):
    return lambda kind=None, *args, **kw: Edge(tmp_path, kind or ScatterGather(), *args, **kw)


def test_changing_what_was_written_changes_nothing(edge):
    items, row, numbers = [1], {"k": 2, "v": {"a": []}}, np.array([3, 4])

    def change(_):
        items.append(2)
        row["v"]["a"].append(1)
        numbers[:] = 0

    made = edge().produce((1, items), row, pa.table({"k": numbers, "v": numbers}), change)
    assert made.groups() == [(1, [[1]]), (2, [{"a": []}]), (3, [3]), (4, [4])]


def test_subclasses_and_numpy_scalars_group_with_their_equals_and_keep_their_types(edge):
    level = enum.IntEnum("level", "LOW")
    point = collections.namedtuple("point", "x y")
    keys = [level.LOW, 1.0, np.int32(1), np.True_, np.str_("a"), "a", point(1, 2), (1, 2.0)]
    made = edge(None, 7).produce(*[(key, key) for key in keys])
    groups = sorted((g for p in range(7) for g in made.groups(p)), key=lambda g: rank(g[0]))
    assert repr(groups) == repr([(keys[0], keys[:4]), (keys[4], keys[4:6]), (keys[6], keys[6:])])


def test_a_class_that_travels_by_value_is_not_repeated_in_each_record(edge):
    @dataclasses.dataclass
    class Point:
        x: int

    made = edge().produce(*[(n, Point(n)) for n in range(500)])
    assert made.groups() == [(n, [Point(n)]) for n in range(500)]
    assert made.reports[0].size_bytes < 500 * 200


COLUMNS = {
    "int8": pa.array([3, None, -1, 3], pa.int8()),
    "uint64": pa.array([2**64 - 1, 0, 2**63, 1], pa.uint64()),
    "float32": pa.array([1.5, -2.0, None, 1.5], pa.float32()),
    "decimal": pa.array([Decimal("1.50"), Decimal(-7), None, Decimal(2)], pa.decimal128(9, 2)),
    "decimal256": pa.array([Decimal(10**50), Decimal(-1), Decimal(0), None], pa.decimal256(60, 0)),
    "large_string": pa.array(["b", "", None, "é"], pa.large_string()),
    "string_view": pa.array(["b" * 20, "a", None, "a"], pa.string_view()),
    "fixed_binary": pa.array([b"zz", b"\0a", None, b"ab"], pa.binary(2)),
    "dictionary": pa.array(["b", "a", None, "b"]).dictionary_encode(),
    "date64": pa.array([dt.date(2020, 1, 2), None, dt.date(1900, 1, 1), dt.date.max], pa.date64()),
    "seconds": pa.array([5, -5, None, 0], pa.timestamp("s", "UTC")),
    "nanoseconds": pa.array([5000, -5000, None, 0], pa.timestamp("ns")),
}
NESTED = {
    "list": pa.array([[1], None, [], [2, 3]]),
    "struct": pa.array([{"a": 1, "b": ["x"]}, None, {"a": None, "b": None}, {"a": 2, "b": []}]),
    "map": pa.array([[("a", 1)], [], None, [("b", 2)]], pa.map_(pa.string(), pa.int8())),
    "duration": pa.array([1, 2, None, 4], pa.duration("ms")),
    "ordered": pa.DictionaryArray.from_arrays([1, 0, None, 1], ["low", "high"], ordered=True),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_key_column_of_any_width_meets_the_same_keys_written_as_pairs(edge, name):
    column = COLUMNS[name]
    pairs = [(key, 0) for key in column.to_pylist()]
    made = edge(None, 5).produce(pa.table({"k": column, "v": [0] * 4}))
    assert made.groups() == grouped(pairs)
    assert made.table().schema.field("k").type == column.type
    made.produce(*pairs)
    apart = [group for partition in range(5) for group in made.groups(partition)]
    assert sorted(apart, key=repr) == sorted(grouped(pairs * 2), key=repr)


@pytest.mark.parametrize("memory", [1 << 28, 2000])
def test_every_arrow_type_crosses_an_edge_unchanged(edge, memory):
    table = pa.table({"id": [0, 1, 2, 3], **COLUMNS, **NESTED})
    made = edge(None, 3, memory=memory).produce(table.slice(2)).produce(table.slice(0, 2))
    assert made.table().schema == table.schema
    assert made.table().to_pylist() == table.to_pylist()


@pytest.mark.parametrize("memory", [1 << 28, 20_000])
@pytest.mark.parametrize("descending", [False, True, "a", "b", ["a", "t"], "t"])
def test_keys_and_sort_by_columns_each_go_up_or_down(edge, descending, memory):
    draw = random.Random(1).randrange
    rows = [{"n": n, "t": draw(4), "b": str(draw(3)), "a": draw(3)} for n in range(600)]
    kind = ScatterGather(key=["a", "b"], sort_by="t", descending=descending)
    made = edge(kind, 2, memory=memory).produce(*rows[:300])
    made.produce(pa.Table.from_pylist(rows[300:]))
    down = "abt" if descending is True else descending or ""
    for name in "tba":
        rows.sort(key=lambda row: row[name], reverse=name in down)
    assert made.table().to_pylist() == rows
    assert [(key, value) for key, values in made.groups() for value in values] == [
        ((row["a"], row["b"]), {"n": row["n"], "t": row["t"]}) for row in rows
    ]


def test_tuples_of_mixed_lengths_follow_a_partly_descending_key(edge):
    made = edge(ScatterGather(key=["a", "b"], descending="b"), memory=1000)
    made.produce(((1, "x"), 0), ((0,), 0), (5, 0)).produce({"a": 1, "b": "y"}, {"a": 0, "b": "x"})
    assert [key for key, _ in made.groups()] == [5, (0,), (0, "x"), (1, "y"), (1, "x")]


def test_rows_with_different_columns_read_as_written_or_padded_with_nulls(edge):
    rows = [{"k": 1, "a": 1}, {"k": 1, "b": "x", "a": 2}, {"k": 1}, {"k": 1, "a": 3}]
    made = edge().produce(*rows).produce({"k": 1, "c": [1, 2]})
    assert repr(made.groups()) == repr([(1, [1, {"b": "x", "a": 2}, None, 3, [1, 2]])])
    assert made.table().to_pydict() == {
        "k": [1] * 5,
        "a": [1, 2, None, 3, None],
        "b": [None, "x", None, None, None],
        "c": [None, None, None, None, [1, 2]],
    }


def test_pairs_mix_with_rows_whose_one_value_has_different_names(edge):
    made = edge().produce((1, 0.5), {"k": 1, "a": 1}, {"k": 1, "value": "x"}, {"k": 1, "b": 2})
    assert made.groups() == [(1, [0.5, 1, "x", 2])]


@pytest.mark.parametrize("apart", [False, True])
def test_unordered_columns_are_matched_by_name(edge, apart):
    first, second = pa.table({"a": [1], "b": [2]}), pa.table({"b": [20], "a": [10]})
    made = edge(Broadcast())
    made.produce(first).produce(second) if apart else made.produce(first, second)
    assert made.table().to_pydict() == {"a": [1, 10], "b": [2, 20]}


@pytest.mark.parametrize("ordered", [False, True])
def test_all_batches_of_an_input_have_one_schema(edge, ordered):
    made = edge(ScatterGather(ordered), memory=1000).produce((1, None))
    made.produce(pa.table({"id": pa.array([2], pa.int32()), "n": [2.5]}))
    table = pa.Table.from_batches(list(made.input().batches()))
    assert table.equals(pa.table({"id": [1, 2], "n": [None, 2.5]}))


def test_an_empty_input_has_the_schema_that_any_producer_knew(edge):
    schema = pa.schema([pa.field("k", pa.int16(), nullable=False), ("v", pa.list_(pa.string()))])
    made = edge(None, 2).produce()
    assert (made.table().num_columns, made.groups()) == (0, [])
    assert made.produce(schema.empty_table()).table().equals(schema.empty_table())


def test_pairs_are_key_and_value_columns_if_arrow_can_hold_them(edge):
    made = edge().produce(("b", 1), ("a", None))
    assert made.table().to_pydict() == {"key": ["a", "b"], "value": [None, 1]}
    with pytest.raises(TypeError, match=r"'in' cannot be read as Arrow batches.*'value'.*dict"):
        made.produce(("c", {})).table()


@pytest.mark.parametrize("partitioner", [None, RangePartitioner()])
def test_small_buffers_spill_and_merge_in_several_passes(edge, partitioner):
    draw = random.Random(2).randrange
    pairs = [(f"k{draw(700)}", n) for n in range(9000)]
    conf = {"tez.runtime.io.sort.factor": 2, "tez.runtime.compress": True}
    made = edge(ScatterGather(partitioner=partitioner), 1, memory=100_000, conf=conf)
    for start in range(0, 9000, 1800):
        made.produce(*pairs[start : start + 1800])
    assert made.groups() == grouped(pairs)
    for counters in made.output_counters, made.input_counters:
        assert counters["SPILLED_RECORDS"] > 9000
        assert counters["ADDITIONAL_SPILL_COUNT"] >= 3
        assert counters["ADDITIONAL_SPILLS_BYTES_READ"] > 0
    assert not list(made.work_dir.iterdir())


def test_sampled_ranges_are_even_although_producers_are_not(edge):
    keys = np.random.default_rng(3).exponential(size=600_000)
    keys[:100_000].sort()
    made = edge(ScatterGather(partitioner=RangePartitioner()), 4, memory=48 << 20, producers=3)
    for part in keys[:1000], keys[1000:100_000], keys[100_000:]:
        made.produce(pa.table({"k": part}))
    parts = [made.table(task)["k"].to_numpy() for task in range(4)]
    assert np.array_equal(np.concatenate(parts), np.sort(keys))
    assert all(140_000 < len(part) < 160_000 for part in parts)
    assert made.output_counters["ADDITIONAL_SPILL_COUNT"] == 0
    assert made.input_counters["SHUFFLE_BYTES"] < 1.2 * made.output_counters["OUTPUT_BYTES"]
    with pytest.raises(FatalError, match="Give RangePartitioner its bounds"):
        list(made.input(0, sources=range(2)))


@pytest.mark.parametrize("partitioner", [None, RangePartitioner()])
def test_a_rerun_has_the_same_digest_only_if_it_writes_the_same(edge, partitioner):
    made = edge(ScatterGather(partitioner=partitioner), 3, memory=20_000)
    reports = []
    for attempt, last in enumerate([1, 1, 2]):
        output = made.output(attempt)
        output.write_all([*((n % 50, {"n": n}) for n in range(500)), (0, last)])
        reports.append(output.close())
    assert reports[0].digest == reports[1].digest != reports[2].digest
    assert (reports[0].records, len(reports[0].partition_bytes)) == (501, 3)


def test_values_are_lazy_and_expire_at_the_next_key(edge):
    sizes = [1, 20_000, 8191, 3, 30_000, 2]
    made = edge().produce(pa.table({"k": np.repeat(range(6), sizes), "v": range(sum(sizes))}))
    port, seen = made.input(), []
    for key, values in port:
        assert next(values) == sum(sizes[:key])
        if key % 2 == 0:
            assert sum(1 for _ in values) == sizes[key] - 1
        seen.append(values)
    for values in seen:
        with pytest.raises(RuntimeError, match=r"expire.*list\(values\)"):
            list(values)
    port.close()
    counters = made.input_counters
    assert (counters["REDUCE_INPUT_GROUPS"], counters["REDUCE_INPUT_RECORDS"]) == (6, sum(sizes))


@pytest.mark.parametrize(
    ("ordered", "counted"),
    [
        (True, {"REDUCE_INPUT_GROUPS": 1, "REDUCE_INPUT_RECORDS": 2}),
        (False, {"INPUT_RECORDS_PROCESSED": 1}),
    ],
)
def test_an_input_is_read_once_and_counts_only_what_was_read(edge, ordered, counted):
    made = edge(ScatterGather(ordered)).produce((1,), (1,), (2,), (3,))
    port = made.input()
    next(iter(port))
    with pytest.raises(RuntimeError, match="read already"):
        port.table()
    port.close()
    assert {name: made.input_counters[name] for name in counted} == counted
    assert list(made.input(range(0))) == []


def test_builtin_combiners_fold_each_column_and_skip_nulls(tmp_path):
    table = pa.table(
        {
            "k": ["a", "b", "a", "a"],
            "small": pa.array([100, None, 100, None], pa.int8()),
            "flag": [True, False, True, False],
            "money": [Decimal("1.50"), Decimal(1), Decimal("0.25"), None],
        }
    )
    expected = {"sum": [200, 2, Decimal("1.75")], "min": [100, False, Decimal("0.25")]}
    expected["max"] = [100, True, Decimal("1.50")]
    for name, folded in expected.items():
        (tmp_path / name).mkdir()
        made = Edge(tmp_path / name, ScatterGather(combiner=name)).produce(table)
        rows = [list(row.values()) for row in made.table().to_pylist()]
        assert rows == [["a", *folded], ["b", None, 0, 1]]
        counters = made.output_counters
        assert (counters["COMBINE_INPUT_RECORDS"], counters["COMBINE_OUTPUT_RECORDS"]) == (4, 2)


def test_a_python_combiner_gets_dicts_in_sort_by_order(edge):
    kind = ScatterGather(sort_by="t", descending="t", combiner=lambda _, values: next(values))
    rows = [{"k": n % 3, "t": n * 7 % 100, "n": n} for n in range(100)]
    latest = [max(rows[k::3], key=lambda row: row["t"]) for k in range(3)]
    assert edge(kind, memory=8000).produce(*rows).table().to_pylist() == latest


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "partitioner",
    [lambda key, n: np.int64(key % n), BatchPartitioner(lambda b, n: b["value"].to_numpy() % n)],
)
def test_a_python_partitioner_chooses_the_task(edge, ordered, partitioner):
    made = edge(ScatterGather(ordered, partitioner=partitioner), 6, memory=4000)
    made.produce(*[(n, n) for n in range(300)])
    assert made.table(4)["key"].to_pylist() == list(range(4, 300, 6))


@pytest.mark.parametrize(
    ("options", "written", "message"),
    [
        ({}, ([1], 0), "A key is None, bool.*not list"),
        ({}, ((1, {2}), 0), "A key is None, bool.*not set"),
        ({"ordered": False}, {"k": [1]}, "A key is None, bool.*not list"),
        ({}, (dt.timedelta(1), 0), "cannot be a key"),
        ({}, pa.table({"k": [[1]]}), "'k' of output 'out' has the type list"),
        ({}, (1, threading.Lock()), "must be picklable, and this lock"),
        ({}, {}, "A row needs columns"),
        ({}, [1], "write_batch takes a pyarrow RecordBatch or Table, not list"),
        ({}, pa.table([[1], [2]], ["a", "a"]), "two columns named 'a'"),
        ({"key": "id"}, {"k": 1}, r"key names 'id'.*has the columns \['k'\]"),
        ({"sort_by": "t"}, (1, {"t": 1}), "sort_by names 't'.*Use write_row"),
        ({"sort_by": "k"}, {"k": 1}, "sort_by names 'k', which is the key"),
        ({"descending": "v"}, {"k": 1, "v": 2}, "Add 'v' to key= or sort_by="),
        ({"combiner": "sum"}, (1, "x"), "cannot fold column 'value'"),
        ({"combiner": lambda k, v: 1}, {"k": 1, "a": 1, "b": 1}, "must return one like them"),
        ({"partitioner": lambda k, n: n}, (7, 0), "returned 1 for key 7"),
        ({"partitioner": lambda k, n: 0.0}, (7, 0), "returned 0.0 for key 7"),
        ({"partitioner": BatchPartitioner(lambda b, n: [])}, (7, 0), "for each of its 1 rows"),
    ],
)
def test_bad_records_get_an_error_that_says_why(edge, options, written, message):
    with pytest.raises((TypeError, ValueError), match=message):
        edge(ScatterGather(**options)).produce(written)


def test_an_aborted_output_leaves_no_files(edge):
    made = edge(None, 2, memory=4000)
    output = made.output()
    output.write_batch(pa.table({"k": range(1000)}))
    assert list(made.work_dir.iterdir())
    output.abort()
    assert not list(made.work_dir.iterdir())


def test_plain_records_do_not_make_arrow_look_for_pandas(tmp_path):
    (tmp_path / "pandas.py").write_text("import os; os._exit(3)")
    script = f"""if True:
        import pathlib, sys
        sys.path[:0] = {[str(tmp_path), *sys.path]!r}
        from minicluster.api.edges import ScatterGather
        from support.edges import Edge
        edge = Edge(pathlib.Path({str(tmp_path)!r}), ScatterGather(combiner="sum"), 2, memory=9000)
        edge.produce(*[(f"word {{n % 300}}", 1) for n in range(2000)], ("x", None))
        assert len(edge.groups()) == 301 <= len(edge.table())
    """
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("memory", [1 << 28, 1 << 23])
@pytest.mark.parametrize("partitioner", [None, RangePartitioner([2]), RangePartitioner()])
def test_huge_values_keep_their_order_among_small_ones(edge, partitioner, memory):
    made = edge(ScatterGather(partitioner=partitioner), 2, memory=memory)
    keys = [3, "a", 1, 3.0, None, 1, 2, 0]
    pairs = [(key, bytes([i]) * (600_000 if i % 5 else 1)) for i, key in enumerate(keys * 3)]
    made.produce(*pairs[:16]).produce(*pairs[16:])
    parts = [made.groups(0), made.groups(1)]
    assert all(part and part == sorted(part, key=lambda group: rank(group[0])) for part in parts)
    assert sorted(parts[0] + parts[1], key=lambda group: rank(group[0])) == grouped(pairs)


@pytest.mark.parametrize("zone", [dt.UTC, dt.timezone(dt.timedelta(hours=1), "X"), PARIS])
@pytest.mark.parametrize(
    "odd",
    [
        dt.datetime(2025, 7, 1, tzinfo=dt.timezone(dt.timedelta(hours=1), "Y")),
        dt.datetime(2025, 7, 1),
        dt.datetime(2025, 3, 30, 2, 30, tzinfo=PARIS),  # The clocks skipped it.
        dt.datetime(2025, 10, 26, 2, 30, tzinfo=PARIS, fold=1),
        dt.datetime(1, 1, 1, tzinfo=PARIS),
    ],
)
def test_times_keep_their_zones_and_clock_readings(edge, zone, odd):
    usual = [(i, dt.datetime(2025, i, 1, tzinfo=zone)) for i in (1, 7)]
    made = edge(Broadcast()).produce(*usual).produce(*usual, (0, odd)).produce((0, odd), *usual)
    assert repr(made.pairs()) == repr([*usual, *usual, (0, odd), (0, odd), *usual])


def test_named_tuples_of_several_classes_do_not_repeat_their_classes(edge):
    left, right = collections.namedtuple("left", "a"), collections.namedtuple("right", "a b")
    pairs = [(i, left(i)) for i in range(500)], [(i, right(i, "b")) for i in range(500)]
    made = edge().produce(*pairs[0], lambda output: output.flush(), *pairs[1])
    assert repr(made.groups()) == repr(grouped(pairs[0] + pairs[1]))
    assert made.output_counters["OUTPUT_BYTES_PHYSICAL"] < 1000 * 250


def test_write_all_keeps_the_order_and_the_moment_of_each_pair(edge):
    items = []

    def pairs(output):
        yield from zip(range(10_000), "ab" * 5000, strict=True)
        output.write_row({"key": -1, "value": "row"})
        for number in range(3):
            yield number, None
            items.append(number)
            yield number, items

    made = edge(Broadcast()).produce(lambda output: output.write_all(pairs(output)))
    first, rest = zip(range(10_000), "ab" * 5000, strict=True), [(-1, "row")]
    for number in range(3):
        rest += [(number, None), (number, list(range(number + 1)))]
    assert made.pairs() == [*first, *rest]
