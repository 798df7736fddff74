"""Whatever is written, however it is buffered and routed, reads back as a plain reference says."""

import datetime as dt
import enum
import tempfile
from collections import namedtuple
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.edges import Edge, grouped, rank

from minicluster.api.edges import RangePartitioner, ScatterGather, Shuffle
from minicluster.api.keys import encode_key
from task_runtime.records.columns import pickled_column, to_column, to_values
from task_runtime.records.joining import join
from task_runtime.records.layout import Records, layout_of
from task_runtime.sort.hashing import hash_partitions
from task_runtime.sort.kernel import Sorter, changes
from task_runtime.sort.order import Order

quick = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

ZONES = st.sampled_from([dt.UTC, dt.timezone(dt.timedelta(hours=-3)), ZoneInfo("Europe/Paris")])
Point = namedtuple("Point", "x y")
Size = enum.IntEnum("Size", {"SMALL": 1, "LARGE": 3, "HUGE": 2**70})
Bits = enum.IntFlag("Bits", "LOW HIGH")
Colour = enum.Enum("Colour", {"RED": "a", "BLUE": "ab"}, type=str)


class Odd(int, enum.Enum):
    """As keys, its members are other numbers than their values."""

    def __new__(cls, number):
        member = int.__new__(cls, number)
        member._value_ = -number
        return member

    ONE, TWO = 1, 2


WIDE_INTEGERS = st.integers(-(2**127), 2**128) | st.sampled_from(
    [0, 1, 2**53 + 1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**40 - 1, 10**40, -(10**39)]
)
UNEVEN_DECIMALS = (
    st.from_regex(r"-?[019]{1,20}(\.[015]{1,18})?", fullmatch=True)
    | st.sampled_from(["1", "1.0", "-0.0", f"1.{1:036}", f"1.{1:037}", f"{2**63}.0", "9" * 38])
).map(Decimal)
SCALARS = [
    st.none(),
    st.booleans(),
    st.integers(-3, 3),
    st.integers(-(2**63), 2**63 - 1),
    st.integers() | st.sampled_from([2**53 + 1, 2**63, 2**64, 10**400]),
    st.floats() | st.sampled_from([-0.0, 0.0, 1.0, 0.5, 2.0**53, 2.0**63, 2.0**64]),
    st.sampled_from(["1", "1.0", "0.5", "-0", "0.1", "NaN", "Inf", "1E+30"]).map(Decimal),
    st.decimals(-5, 5, places=1),
    st.text("ab\0é", max_size=20),
    st.text(st.characters() | st.just("\ud800"), max_size=3),
    st.binary(max_size=2),
    st.integers(2**63 - 2, 2**64 - 1),
    WIDE_INTEGERS,
    st.text("ab", max_size=2).map(np.str_),
    st.sampled_from([*Size, Bits.LOW | Bits.HIGH]),
    st.sampled_from(Size),
    st.sampled_from(Colour),
    st.sampled_from(Odd),
    UNEVEN_DECIMALS,
    st.integers(-2, 2).map(np.int32),
    st.floats(width=32).map(np.float32),
    st.builds(Point, st.integers(0, 2), st.none() | st.text("a", max_size=1)),
    st.dates(),
    st.datetimes(),
    st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1), timezones=ZONES),
]
ANY_KEY = st.recursive(st.one_of(SCALARS), lambda keys: st.lists(keys, max_size=3).map(tuple))
ONE_TYPE = st.sampled_from(SCALARS)
EDGE_NUMBERS = [n + step for n in (0, 2**53, 2**63 - 2, 1 - 2**63) for step in (-1, 0, 1)]
PLAIN_KEY = st.recursive(
    st.sampled_from([None, *EDGE_NUMBERS, *map(float, EDGE_NUMBERS), -0.0, float("nan")])
    | st.sampled_from(["", "a", b"", b"a", dt.date(2020, 1, 1), dt.datetime(2020, 1, 1)]),
    lambda keys: st.lists(keys, max_size=3).map(tuple),
)
KEY_KINDS = st.one_of(
    st.just(PLAIN_KEY),
    ONE_TYPE,
    ONE_TYPE.map(lambda keys: keys | st.none()),
    st.tuples(ONE_TYPE, ONE_TYPE).map(lambda items: st.tuples(*items)),
    st.just(ANY_KEY),
)
VALUE_KINDS = KEY_KINDS | st.sampled_from(
    [st.lists(st.integers(), max_size=2), st.dictionaries(st.text(max_size=1), st.floats())]
)


@st.composite
def stretches(draw, values=VALUE_KINDS):
    """Pairs of one style, and the API that writes them."""
    keys = st.sampled_from(draw(st.lists(draw(KEY_KINDS), min_size=1, max_size=6)))
    pairs = draw(st.lists(st.tuples(keys, draw(values)), min_size=1, max_size=15))
    return pairs, draw(st.sampled_from(["pairs", "rows", "batch"]))


def writes(pairs, api):
    if api == "rows":
        return [{"k": key, "v": value} for key, value in pairs]
    columns = [to_column(cells) for cells in zip(*pairs, strict=True)]
    if api == "batch" and not any(pa.types.is_struct(column.type) for column in columns):
        return [pa.record_batch(columns, ["id", "amount"])]
    return [*pairs, lambda output: output.flush()]


def run(folder, kind, partitions, producers, memory):
    conf = {"tez.runtime.io.sort.factor": 2}
    edge = Edge(Path(folder), kind, partitions, memory=memory, conf=conf)
    for producer in producers:
        edge.produce(*[item for stretch in producer for item in writes(*stretch)])
    return edge, [pair for producer in producers for pairs, _ in producer for pair in pairs]


def producers_of(values=VALUE_KINDS):
    return st.lists(st.lists(stretches(values), max_size=3), min_size=1, max_size=3)


MEMORY = st.sampled_from([1 << 28, 1 << 28, 6000, 1000])


@quick
@given(st.lists(WIDE_INTEGERS, min_size=1) | st.lists(UNEVEN_DECIMALS, min_size=1))
def test_spelled_numbers_come_back_hash_and_sort_as_their_pickles_do(keys):
    typed, pickled = to_column(keys, edge=cloudpickle.dumps), pickled_column(keys)
    assert repr(to_values(typed)) == repr(keys)
    assert hash_partitions(typed, 2**31).tolist() == hash_partitions(pickled, 2**31).tolist()
    sorter = Sorter(len(keys))
    sorter.by(typed)
    rows = range(len(keys))
    assert list(rows if sorter.order is None else sorter.order) == sorted(
        rows, key=keys.__getitem__
    )


@quick
@given(producers_of(), st.integers(1, 6), MEMORY, st.booleans())
def test_hashed_keys_group_as_in_a_dict_and_keep_their_types(producers, count, memory, descending):
    with tempfile.TemporaryDirectory() as folder:
        edge, pairs = run(folder, ScatterGather(descending=descending), count, producers, memory)
        expected = grouped(pairs, descending)
        assert repr(edge.groups()) == repr(expected)
        apart = [group for partition in range(count) for group in edge.groups(partition)]
        apart.sort(key=lambda group: rank(group[0]), reverse=descending)
        assert repr(apart) == repr(expected)
        assert not list(edge.work_dir.iterdir())


@quick
@given(producers_of(), st.none() | st.lists(ANY_KEY, max_size=3), MEMORY, st.booleans())
def test_ranges_in_task_order_are_globally_sorted(producers, bounds, memory, descending):
    bounds = bounds and sorted(bounds, key=rank)
    kind = ScatterGather(partitioner=RangePartitioner(bounds), descending=descending)
    count = kind.required_parallelism or 3
    with tempfile.TemporaryDirectory() as folder:
        edge, pairs = run(folder, kind, count, producers, memory)
        parts = [edge.groups(partition) for partition in range(count)]
    assert repr([group for part in parts for group in part]) == repr(grouped(pairs, descending))
    for task, part in enumerate(reversed(parts) if descending else parts) if bounds else ():
        assert all(sum(rank(b) <= rank(key) for b in bounds) == task for key, _ in part)


@quick
@given(producers_of(), st.integers(1, 6), MEMORY)
def test_unordered_pairs_come_in_the_order_written(producers, count, memory):
    with tempfile.TemporaryDirectory() as folder:
        edge, pairs = run(folder, ScatterGather(ordered=False), count, producers, memory)
        parts = [edge.pairs(partition) for partition in range(count)]
    assert sum(map(len, parts)) == len(pairs)
    for part in parts:
        keys = {rank(key) for key, _ in part}
        assert repr(part) == repr([pair for pair in pairs if rank(pair[0]) in keys])


@quick
@given(
    producers_of(st.sampled_from([st.integers(-9, 9), st.integers(2**61, 2**63), st.booleans()])),
    st.sampled_from([sum, min, max]),
    st.booleans(),
    MEMORY,
)
def test_combining_changes_no_result_and_no_sum_wraps(producers, fold, builtin, memory):
    kind = ScatterGather(combiner=fold.__name__ if builtin else lambda _, values: fold(values))
    with tempfile.TemporaryDirectory() as folder:
        edge, pairs = run(folder, kind, 2, producers, memory)
        found = [(repr(key), fold(values)) for key, values in edge.groups()]
    assert found == [(repr(key), fold(values)) for key, values in grouped(pairs)]


@quick
@given(ANY_KEY, ANY_KEY)
def test_canonical_forms_compare_as_keys_do(first, second):
    forms, ranks = [encode_key(first), encode_key(second)], [rank(first), rank(second)]
    assert (forms[0] < forms[1]) == (ranks[0] < ranks[1])
    assert forms[0].startswith(forms[1]) == (ranks[0] == ranks[1])


@quick
@given(KEY_KINDS.flatmap(lambda keys: st.lists(keys, min_size=1, max_size=8)))
def test_a_typed_column_holds_and_hashes_keys_as_their_pickles_do(keys):
    typed = to_column([keys[-1], *keys], edge=cloudpickle.dumps).slice(1)
    assert repr(to_values(typed)) == repr(keys)
    expected = hash_partitions(pickled_column(keys), 1000).tolist()
    assert hash_partitions(typed, 1000).tolist() == expected


@quick
@given(st.lists(st.lists(PLAIN_KEY, min_size=1, max_size=4), min_size=1, max_size=4))
def test_plain_keys_of_several_types_are_joined_and_sorted_without_pickles(parts):
    columns = [to_column(keys, edge=cloudpickle.dumps) for keys in parts]
    layouts = [layout_of(pa.schema([("key", column.type)]), (0,), True) for column in columns]
    joined = join([Records(*each) for each in zip(layouts, zip(columns), strict=True)])
    assert "pickle" not in str(joined.key.type)
    keys = [key for part in parts for key in part]
    assert repr(to_values(Order(Shuffle()).sorted(joined).key)) == repr(sorted(keys, key=rank))


@quick
@given(st.integers(-45, 3), st.lists(st.none() | st.integers(-(10**40), 10**40), min_size=1))
def test_decimals_keep_every_digit_and_their_scale(exponent, numbers):
    values = [None if n is None else Decimal(f"{n}E{exponent}") for n in numbers]
    column = to_column(values)
    assert repr(to_values(column)) == repr(values)
    if -38 <= exponent <= 0 and any(numbers) and all(abs(n or 0) < 10**38 for n in numbers):
        assert column.type == pa.decimal128(38, -exponent)


@quick
@given(st.integers(0, 20), st.lists(st.integers(-(2**54), 2**54) | st.integers(), min_size=1))
def test_decimal_columns_hash_as_their_values_do(scale, numbers):
    values = [Decimal(f"{n * 10 ** (n % 2 * scale)}E-{scale}") for n in numbers]
    expected = hash_partitions(pickled_column(values), 1 << 30).tolist()
    assert hash_partitions(to_column(values), 1 << 30).tolist() == expected


def words(random, alphabet, lengths, prefix=""):
    return [prefix + "".join(random.choice(alphabet, n)) for n in random.choice(lengths, 3000)]


SHAPES = {
    "wide ints": lambda r: r.integers(-(2**63), 2**63, 3000).tolist(),
    "ints that differ in low bits": lambda r: [(i % 3 << 61) + i % 7 for i in range(3000)],
    "floats": lambda r: [*r.normal(size=3000).tolist(), float("nan"), -0.0, 0.0, float("inf")],
    "short text": lambda r: words(r, list("ab"), range(18)),
    "zero bytes": lambda r: ["a" * 7 + "\0" * n for n in r.integers(0, 12, 3000)],
    "common prefix": lambda r: words(r, list("aé"), range(12), "https://example.org/path/"),
    "long ties": lambda r: [w + "x" * 200 + w[::-1] + str(len(w)) for w in words(r, ["a"], [1, 2])],
    "late differences": lambda r: [*words(r, list("ab"), [3], "b" * 150), "a"],
    "few long values": lambda r: words(r, list("ab"), range(6), "x" * 30) * 6,
    "text and none": lambda r: [word or None for word in words(r, list("ab"), range(10))],
    "ints among floats": lambda r: [
        (int, float)[n % 2](2**62 + n // 2) for n in range(3000, 0, -1)
    ],
    "ragged tuples": lambda r: [
        tuple(w) if len(w) < 4 else w for w in words(r, list("ab"), range(6))
    ],
    "tuples": lambda r: [(i % 5, word) for i, word in enumerate(words(r, list("abc"), range(9)))],
}


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_kernel_sorts_large_columns_stably(shape, descending):
    keys = SHAPES[shape](np.random.default_rng(1))
    column = to_column([keys[0], *keys], edge=cloudpickle.dumps).slice(1)
    sorter = Sorter(len(keys))
    sorter.by(column, descending)
    ranks = list(map(rank, keys))
    expected = sorted(range(len(keys)), key=ranks.__getitem__, reverse=descending)
    assert sorter.order.tolist() == expected
    changed = [ranks[a] != ranks[b] for a, b in zip(expected, expected[1:], strict=False)]  # noqa: RUF007
    assert (~sorter.tied[1:]).tolist() == changes(column.take(expected)).tolist() == changed
