"""How a cartesian product is sized, routed and released, against the production planner."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.managed import Driven, into_x

import minicluster as mc
from am.plugins.cartesian import count_chunks

PRODUCT = mc.CartesianProduct()


def conf(**settings):
    return {f"tez.cartesian-product.{k.replace('_', '-')}": v for k, v in settings.items()}


@pytest.mark.parametrize(
    ("records", "limits", "chunks"),
    [
        ([10, 10], conf(max_parallelism=10, min_ops_per_worker=25), [2, 2]),
        ([10, 10], conf(), [1, 1]),
        ([10**6, 10**6], conf(), [31, 31]),
        ([10**6] * 3, conf(), [10, 10, 10]),
        ([4000, 1000], conf(max_parallelism=100, min_ops_per_worker=1), [20, 5]),
        ([10**6, 2], conf(max_parallelism=30, min_ops_per_worker=1), [30, 1]),
    ],
)
def test_chunks_are_in_proportion_to_records(records, limits, chunks):
    assert count_chunks(records, mc.Config.check(limits)) == chunks


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10**9), min_size=2, max_size=5), st.integers(1, 2000))
def test_chunks_never_make_more_tasks_than_allowed(records, most):
    limits = mc.Config.check(conf(max_parallelism=most, min_ops_per_worker=1))
    assert 1 <= math.prod(count_chunks(records, limits)) <= most


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.integers(1, 50), min_size=1, max_size=4), min_size=2, max_size=3),
    st.integers(1, 30),
    st.randoms(use_true_random=False),
)
def test_all_pieces_meet_once_and_a_task_starts_when_its_own_are_written(records, most, rng):
    names = "ABC"[: len(records)]
    sources = {name: (len(each), PRODUCT) for name, each in zip(names, records, strict=True)}
    driven = Driven(into_x(None, sources, conf(max_parallelism=most, min_ops_per_worker=1)))
    left = [(name, task) for name in names for task in range(sources[name][0])]
    rng.shuffle(left)
    while left:
        name, task = left.pop()
        driven.complete(name, task, records=records[names.index(name)][task])
        ready = [
            task
            for task in range(driven.parallelism or 0)
            if not any(
                (n, producer) in left for n in names for producer, _ in driven.inputs(n, task)
            )
        ]
        assert sorted(driven.released) == ready
    met = [
        pieces
        for task in range(driven.parallelism)
        for pieces in itertools.product(*(driven.inputs(name, task) for name in names))
    ]
    pieces = driven.edge("A").totals.partitions
    written = [itertools.product(range(len(each)), range(pieces)) for each in records]
    assert sorted(met) == list(itertools.product(*written))


def test_without_grouping_a_chunk_is_a_source_task_and_the_last_input_varies_fastest():
    sources = {"A": (2, PRODUCT), "B": (3, PRODUCT)}
    driven = Driven(into_x(None, sources, conf(disable_grouping=True, num_partitions=1)))
    for name, (tasks, _) in sources.items():
        for task in range(tasks):
            driven.complete(name, task, records=1)
    read = [driven.inputs("A", task) + driven.inputs("B", task) for task in range(6)]
    assert read == [[(a, 0), (b, 0)] for a in range(2) for b in range(3)]


def test_the_grouping_fraction_says_when_to_estimate():
    limits = conf(grouping_fraction=0.5, min_ops_per_worker=400)
    driven = Driven(into_x(None, {"A": (4, PRODUCT), "B": (2, PRODUCT)}, limits))
    for name, task, records in ("A", 0, 10), ("B", 0, 20), ("A", 1, 10):
        assert driven.parallelism is None
        driven.complete(name, task, records=records)
    assert driven.parallelism == 4


@pytest.mark.parametrize("tasks", [0, 2])
def test_an_empty_source_gives_no_tasks(tasks):
    driven = Driven(into_x(None, {"A": (tasks, PRODUCT), "B": (2, PRODUCT)}))
    for task in range(tasks):
        driven.complete("A", task)
    assert driven.parallelism == 0


def test_partitions_combine_and_are_released_by_the_share_of_all_producers():
    sources = {"A": (2, mc.CartesianProduct(2)), "B": (2, mc.CartesianProduct(3))}
    driven = Driven(into_x(None, sources | {"K": (1, mc.Broadcast())}))
    read = [(driven.inputs("A", task), driven.inputs("B", task)) for task in range(6)]
    assert read == [([(0, a), (1, a)], [(0, b), (1, b)]) for a in range(2) for b in range(3)]
    for name, task, released in ("K", 0, 0), ("A", 0, 0), ("A", 1, 3), ("B", 0, 6):
        driven.complete(name, task)
        assert driven.released == list(range(released))


@pytest.mark.parametrize(
    ("kinds", "options", "message"),
    [
        ([PRODUCT], {}, "two or more"),
        ([PRODUCT, PRODUCT, mc.ScatterGather()], {}, "must be a Broadcast"),
        ([PRODUCT, mc.CartesianProduct(2)], {}, "or to none"),
        ([mc.CartesianProduct(2000)] * 2, {}, "4,000,000 combinations"),
        ([PRODUCT, PRODUCT], {"tasks": 4}, "Leave out"),
        ([PRODUCT, PRODUCT], {"manager": mc.VertexManager()}, "Leave out"),
    ],
)
def test_a_product_that_cannot_work_is_refused(kinds, options, message):
    sources = {name: (1, kind) for name, kind in zip("ABC", kinds, strict=False)}
    with pytest.raises(mc.InvalidDAG, match=message):
        into_x(sources=sources, **{"tasks": None} | options).verify()


@pytest.mark.parametrize(
    "options",
    [
        {"filter": bool},
        {"key": "id"},
        {"ordered": True},
        {"partitions": 0},
        {"partitions": 2, "filter": "yes"},
        {"partitions": 2, "partitioner": mc.RangePartitioner()},
        {"partitions": 2, "partitioner": mc.RangePartitioner([1, 2])},
    ],
    ids=str,
)
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(mc.InvalidDAG):
        mc.CartesianProduct(**options)
