"""Work on whole blocks gives what Hadoop's rules give line by line."""

import re
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minicluster as mc
from minicluster.hadoop.job import Framing, KeyRules, split_command
from minicluster.hadoop.keyfields import KeyField, parse_key_fields
from minicluster.hadoop.task import keys, lines
from minicluster.hadoop.task.aggregate import aggregate, java_double

quickly = settings(derandomize=True, deadline=None, max_examples=150)
separators = st.sampled_from([b"\t", b".", b"::"])
fields = st.builds(
    KeyField, st.integers(1, 3), st.integers(1, 3), st.integers(0, 3), st.integers(0, 3)
)


def joined(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map(b"".join)


some_keys = st.lists(
    joined(b"\t", b".", b":", b"a", b"bc", b"\0", b"\xff", "😀".encode()), min_size=1
)
blocks = joined(b"\n", b"\r\n", b"\r", b"\t", b"\t", b".", b":", b"a", b"\xff\0").filter(bool)


def records(keys, values=None):
    return lines.records_of(pa.array(keys, pa.binary()), pa.array(values or keys, pa.binary()))


def pairs(*batches):
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def java_hash(units, seed):
    for unit in units:
        seed = (31 * seed + unit) % 2**32
    return seed


def signed(data):
    return memoryview(data).cast("b")


def stretch(key, separator, field):
    """None if the key is too short."""
    parts = key.split(separator)
    starts = [sum(len(p + separator) for p in parts[:i]) for i in range(len(parts))]
    if field.first_field > len(parts):
        return None
    start, end = starts[field.first_field - 1] + field.first_byte - 1, len(key)
    if 0 < field.last_field <= len(parts):
        end = starts[field.last_field - 1] + (field.last_byte or len(parts[field.last_field - 1]))
    return key[start:end] if start < len(key) else None


@quickly
@given(blocks, separators, st.integers(1, 3))
def test_a_line_is_cut_at_its_nth_separator(block, separator, n):
    split = [line.split(separator) for line in block.splitlines()]
    expected = [(separator.join(parts[:n]), separator.join(parts[n:])) for parts in split]
    batch = lines.to_records(block, Framing(separator, n))
    assert pairs(batch) == expected
    rejoined = b"".join(key + separator + value + b"\n" for key, value in expected[1:])
    assert lines.to_block(separator, *batch.slice(1).columns) == rejoined


@quickly
@given(blocks)
def test_offsets_count_line_ends_as_they_are_in_the_file(block):
    whole = block.splitlines(keepends=True)
    offsets = [b"%d" % (7 + len(b"".join(whole[:i]))) for i in range(len(whole))]
    expected = list(zip(offsets, block.splitlines(), strict=True))
    assert pairs(lines.keyed_by_offset(block, 7)) == expected


@quickly
@given(some_keys, st.integers(1, 1000))
def test_the_default_partition_is_that_of_hadoops_text(given_keys, count):
    found = keys.partitions(KeyRules(b"\t", None, ()), records([b"x", *given_keys])[1:], count)
    assert found.tolist() == [java_hash(signed(key), 1) % 2**31 % count for key in given_keys]


def test_keys_longer_and_more_than_are_hashed_at_once():
    many = [b"\xe9%d" % n for n in range(40_000)] + [bytes(range(256)) * 1200, b""]
    found = keys.partitions(KeyRules(b"\t", None, ()), records(many), 97)
    assert found.tolist() == [java_hash(signed(key), 1) % 2**31 % 97 for key in many]


@quickly
@given(some_keys, separators, st.lists(fields, min_size=1, max_size=2))
def test_key_fields_decide_the_partition(given_keys, separator, chosen):
    def partition(key):
        key = key.decode(errors="replace").encode()
        data = b"".join(stretch(key, separator, field) or b"" for field in chosen)
        return java_hash(signed(data), 0) % 2**31 % 101

    found = keys.partitions(KeyRules(separator, tuple(chosen), ()), records(given_keys), 101)
    assert found.tolist() == list(map(partition, given_keys))


def test_with_no_fields_the_hash_is_that_of_a_java_string():
    batch = records([b"hello", "😀".encode(), b""])
    found = keys.partitions(KeyRules(b"\t", (), ()), batch, 2**31 - 1)
    assert found.tolist() == [99162322, 1772899, 0]


@quickly
@given(
    st.lists(joined(b"\t", b"-", b".", b"0", b"1", b"9", b"9" * 20, b"x", b"\xff"), min_size=1),
    st.lists(st.tuples(fields, st.booleans(), st.booleans()), max_size=2),
)
def test_keys_sort_by_their_fields_as_text_or_exact_numbers(given_keys, options):
    chosen = tuple(field._replace(numeric=n, reverse=r) for field, n, r in options)

    def value(key, field):
        if (text := stretch(key, b"\t", field)) is None or not field.numeric:
            return text is not None, text
        sign, whole, fraction = re.match(r"(-?)(\d*)\.?(\d*)", text.decode("latin-1")).groups()
        return True, Decimal(f"{sign}0{whole}.{fraction}0")

    batch = records(given_keys, [b"%d" % n for n in range(len(given_keys))])
    expected = sorted(pairs(batch), key=lambda pair: pair[0])
    for field in reversed(chosen):
        expected.sort(key=lambda pair, f=field: value(pair[0], f), reverse=field.reverse)
    table = pa.Table.from_batches([batch[:1], batch[1:]])
    assert pairs(keys.in_key_order(KeyRules(b"\t", None, chosen), table)) == expected


def test_options_for_all_fields_apply_to_those_with_none_of_their_own():
    assert parse_key_fields("p", "-k 2.3,4.1n -r -k1") == (
        KeyField(2, 3, 4, 1, numeric=True),
        KeyField(1, reverse=True),
    )
    assert parse_key_fields("p", "-nr") == (KeyField(numeric=True, reverse=True),)


@pytest.mark.parametrize("options", ["-k0", "-k1,2g", "k1", "-t,", "-k"])
def test_other_sort_options_are_refused(options):
    with pytest.raises(mc.InvalidConfig, match=re.escape(repr(options))):
        parse_key_fields("p", options)


def test_a_command_is_split_with_no_shell():
    command = """ awk  '{print "a b"}' "it's"x '' a\\ b | c"""
    assert split_command(command) == ("awk", '{print "a b"}', "it's", "x", "a\\", "b", "|", "c")


@pytest.mark.parametrize("combined", [False, True])
@pytest.mark.parametrize(
    ("kind", "values", "result"),
    [
        (b"LongValueSum", b"2 2 -1 10", b"13"),
        (b"LongValueMax", b"2 2 -1 10", b"10"),
        (b"LongValueMin", b"2 2 -1 10", b"-1"),
        (b"DoubleValueSum", b"0.5 0.5 1e7", b"1.0000001E7"),
        (b"StringValueMax", b"2 2 10", b"2"),
        (b"StringValueMin", b"2 2 10", b"10"),
        (b"UniqValueCount", b"a a b a", b"2"),
        (b"ValueHistogram", b"a a b\t5 a", b"2\t3\t5\t5\t4.0\t1.0"),
    ],
)
def test_aggregates(kind, values, result, combined):
    values = values.split(b" ")
    batch = records([kind + b":x:y"] * len(values), values)
    batches = [batch[:2], batch[2:]]
    if combined:
        batches = [part for batch in batches for part in aggregate([batch], final=False)]
    assert pairs(*aggregate(batches, final=True)) == [(b"x:y", result)]


@pytest.mark.parametrize("key", [b"word", b"Sum:word", b"LongValueSum:word"])
def test_what_cannot_be_aggregated_is_named(key):
    with pytest.raises(mc.FatalError, match=key.decode()):
        list(aggregate([records([key], [b"many"])], final=True))


def test_doubles_are_written_as_java_writes_them():
    numbers = 0.0, 100.0, 0.001, 0.00012, 1e7, -1.5e300, float("-inf"), float("nan")
    assert (
        b" ".join(map(java_double, numbers))
        == b"0.0 100.0 0.001 1.2E-4 1.0E7 -1.5E300 -Infinity NaN"
    )
