import copy
import datetime as dt
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minicluster.api.recording import PAIR, freeze
from minicluster.testing.verifying.records import Tolerance, unmatched

quickly = settings(derandomize=True, max_examples=100, deadline=None)
scalars = st.none() | st.integers() | st.floats() | st.text(max_size=3) | st.decimals()
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)


def differences(first, second):
    sides = (Counter((PAIR, (freeze(v), None)) for v in side) for side in (first, second))
    return [len(side) for side in unmatched(*sides, Tolerance(1e-9))]


@quickly
@given(st.lists(values, max_size=6), values)
def test_order_is_no_difference_and_one_more_record_is(records, more):
    assert differences(records, copy.deepcopy(records[::-1])) == [0, 0]
    assert differences(records, [*records, more]) == [0, 1]


@quickly
@given(st.lists(st.tuples(st.sampled_from([1.0, 2.5]), st.floats(1, 1e300))), st.randoms())
def test_rounding_is_no_difference_even_where_it_changes_the_order(rows, chance):
    rounded = [tuple(x * (1 + chance.uniform(-1e-12, 1e-12)) for x in row) for row in rows]
    assert differences(rows, rounded) == [0, 0]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1.0, 1.00000001),
        (1e-20, 2e-20),
        (10**12, 10**12 + 1),
        ("v1.1", "v1.10"),
        ([1, 2], [2, 1]),
        ("a", b"a"),
        (Decimal("0.1"), Decimal("0.2")),
        (Fraction(1, 3), Fraction(2, 3)),
        (dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, microsecond=1)),
        (SimpleNamespace(a=1), SimpleNamespace(a=2)),
        (np.arange(3000), np.arange(3000) % 2999),
    ],
    ids=lambda value: type(value).__name__,
)
def test_these_differ(first, second):
    assert differences([first], [copy.deepcopy(first)]) == [0, 0]
    assert differences([first], [second]) == [1, 1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ("sum: 0.3", "sum: 0.30000000000000004"),
        (3, 3.0000000000000004),
        (np.int64(3), 3),
    ],
)
def test_these_are_the_same(first, second):
    assert differences([first], [second]) == [0, 0]


def test_a_record_that_holds_itself_can_be_compared():
    loop = []
    loop.append(loop)
    assert repr(freeze(loop)) == "[...]"
