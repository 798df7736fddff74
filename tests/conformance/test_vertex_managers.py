"""Tez's cases for its vertex managers, against the production planner.

A script's steps are divided by commas. `A.0` completes that task, `A.0:50` has it report 50 bytes
too, and a bare `K` configures that source. `-> 2` says how many tasks of X are released by then,
and `-> 2/4` also that X's parallelism is final at 4.
"""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.managed import MIB, Driven, into_x

import minicluster as mc
from minicluster.api.loading import Deferred

SG, BROADCAST, TWIN = mc.ScatterGather(), mc.Broadcast(), mc.OneToOne()
KEY = "tez.shuffle-vertex-manager."
FAIR = "tez.fair-shuffle-vertex-manager."
PRECISE = {"tez.runtime.report.partition.stats": "precise"}


def shuffle_conf(low, high, desired=100 * MIB):
    fractions = {f"{KEY}min-src-fraction": low, f"{KEY}max-src-fraction": high}
    return fractions | {
        f"{KEY}enable.auto-parallel": True,
        f"{KEY}desired-task-input-size": desired,
    }


def abk(a, b):
    return {"A": (a, SG), "B": (b, SG), "K": (2, BROADCAST)}


def play(sources, tasks, conf, script, **options):
    steps = [step.partition("->") for step in script.split(",")]
    late = [word for actions, _, _ in steps for word in actions.split() if word in sources]
    driven = Driven(into_x(tasks, sources, conf, late, **options))
    for actions, _, expected in steps:
        for word in actions.split():
            name, _, rest = word.partition(".")
            index, _, size = rest.partition(":")
            if rest:
                driven.complete(name, int(index), int(size) if size else None)
            else:
                driven.configure(name, sources[name][0])
        released, _, final = expected.partition("/")
        assert not driven.failure
        assert len(driven.released) == int(released), actions
        if final:
            assert str(driven.parallelism) == final.strip(), actions
    return driven


HALF = 50 * MIB
TWO_BROADCASTS = {"A": (3, SG), "K1": (3, BROADCAST), "K2": (3, BROADCAST)}
S9 = abk(2, 2), 4, (0.5, 0.5), f"A.0:{HALF} A.0:{HALF} -> 0/None, B.1:{HALF} -> 2/2, A.1 B.0 -> 2/2"
SHUFFLE_CASES = {
    "S1": (
        abk(4, 4),
        3,
        (0.25, 0.75),
        "A.0 B.0 -> 0, A.0 -> 0, A.1 B.1 -> 2, A.2 B.2 -> 3, A.3 B.3 -> 3/3",
    ),
    "S2": (abk(4, 4), 1, (0.25, 0.75), "A.0 B.0 -> 0, A.1 B.1 -> 1"),
    "S3": (abk(2, 2), 3, (0, 0), "-> 0, A B -> 0, K -> 3"),
    "S4": (abk(2, 2), 3, (0.25, 0.25), "K.0 -> 0, B.0 -> 0, A.0 -> 3"),
    "S5": (abk(2, 2), 3, (1, 1), "A.0 A.1 B.0 -> 0, B.1 -> 3"),
    "S8 sources first": (abk(0, 0), 4, (0.1, 0.1), "-> 1/1"),
    "S8 sources last": (abk(0, 0), 4, (0.1, 0.1), "-> 0/None, A B K -> 1/1"),
    "S9": S9,
    "S10": (abk(2, 2), 4, (0.01, 0.75), f"A.0:1 B.0:1 -> 0/None, B.1:{160 * MIB} -> 2/2"),
    "S11": (abk(2, 2), 4, (0.1, 0.1, 1000), "A.0:5000 B.0 -> 0/None, K -> 4/4"),
    "S13": (TWO_BROADCASTS, 3, (0.001, 0.001), "A.0 A.1 K1.0 -> 0, K2 -> 3"),
    "S14": ({"A": (0, SG), "B": (0, SG), "G": (3, SG)}, 3, (0.001, 0.001), "-> 0, G.0 -> 3"),
    "S15": ({"A": (0, SG)}, 0, (0.001, 0.001), "-> 0/0"),
    "exact where Tez rounds up": ({"A": (3, SG)}, 6, (0.25, 0.75), "A.0 -> 1"),
    "a broadcast's bytes end the wait, but size nothing": (
        abk(2, 2),
        4,
        (0.25, 0.75, 100),
        "A.0:1 B.0:1 -> 0/None, K.0:900 -> 1/1",
    ),
    "more tasks than wanted": ({"A": (1, SG)}, 10, (1, 1, 100), "A.0:300 -> 4/4"),
    "never grows": ({"A": (1, SG)}, 2, (1, 1, 100), "A.0:9000 -> 2/2"),
    "no report keeps the count": ({"A": (2, SG)}, 4, (0.5, 0.5), "A.0 -> 4/4, A.1:1 -> 4/4"),
    "no count is chosen by size": ({"A": (2, SG)}, None, (0.5, 0.5, 100), "A.0:250 -> 5/5"),
}


@pytest.mark.parametrize("case", SHUFFLE_CASES)
def test_the_shuffle_manager_releases_and_sizes_as_tez_does(case):
    sources, tasks, numbers, script = SHUFFLE_CASES[case]
    play(sources, tasks, shuffle_conf(*numbers), script)


@pytest.mark.parametrize("case", [case for case in SHUFFLE_CASES if case.startswith("S")])
def test_the_fair_manager_keeps_the_same_times(case):
    sources, tasks, numbers, script = SHUFFLE_CASES[case]
    play(sources, tasks, shuffle_conf(*numbers), script, manager=mc.FairShuffleVertexManager())


@pytest.mark.parametrize(("low", "high"), [(-0.1, 0), (0, 95), (0.5, 0.3)])
def test_s6_fractions_out_of_range_or_order_are_refused(low, high):
    with pytest.raises(mc.InvalidConfig, match="src-fraction"):
        into_x(3, abk(2, 2), shuffle_conf(low, high))


def test_fractions_of_a_dag_and_its_vertex_in_the_wrong_order_fail_the_vertex():
    dag = into_x(3, abk(2, 2), {f"{KEY}min-src-fraction": 0.5})
    dag.vertices["X"].conf = mc.Config.check({f"{KEY}max-src-fraction": 0.3})
    assert "must not be above" in Driven(dag).failure


def test_the_upper_fraction_follows_the_lower_unless_it_is_set():
    play({"A": (5, SG)}, 2, {f"{KEY}min-src-fraction": 0.8}, "A.0 A.1 A.2 -> 0, A.3 -> 2")


def test_s7_the_shuffle_manager_needs_a_scatter_gather_edge():
    dag = into_x(3, {"K": (2, BROADCAST)}, manager=mc.ShuffleVertexManager())
    assert "needs a scatter-gather edge" in Driven(dag).failure


def test_s9_fewer_tasks_each_read_a_run_of_the_partitions():
    sources, tasks, numbers, script = S9
    driven = play(sources, tasks, shuffle_conf(*numbers), script)
    for source in "AB":
        assert driven.edge(source).totals.partitions == 4
        assert driven.inputs(source, 0) == [(0, 0), (0, 1), (1, 0), (1, 1)]
        assert driven.inputs(source, 1) == [(0, 2), (0, 3), (1, 2), (1, 3)]


@pytest.mark.parametrize(("conf", "known"), [({}, [0, 1, 100, 10]), (PRECISE, [0, 1, 964, 48])])
def test_s12_partition_sizes_count_once_and_order_the_release(conf, known):
    driven = Driven(into_x(4, abk(2, 2), shuffle_conf(0.01, 0.75) | conf))
    for sizes in [0, 1, 964, 48], [500, 500, 0, 0]:
        driven.complete("A", 0, 1013 * MIB, partitions=[size * MIB for size in sizes])
        assert driven.edge("A").totals.partition_bytes == [size * MIB for size in known]
    driven.complete("B", 0)
    assert driven.released == [2, 3, 1]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 12), st.integers(1, 30), st.integers(0, 100), st.integers(0, 100))
def test_slow_start_follows_its_formula(producers, tasks, one, other):
    low, high = sorted([Fraction(one, 100), Fraction(other, 100)])
    conf = {f"{KEY}min-src-fraction": float(low), f"{KEY}max-src-fraction": float(high)}
    driven = Driven(into_x(tasks, {"A": (producers, SG)}, conf))
    for task in range(producers):
        driven.complete("A", task)
        done = Fraction(task + 1, producers)
        share = min(max((done - low) / (high - low), 0), 1) if high > low else done >= low
        assert driven.released == list(range(math.ceil(tasks * share)))


@pytest.mark.parametrize(
    ("mode", "producers", "reads"),
    [
        ("reduce_parallelism", [3, 3, 3], [{0, 1}, {2}, {3, 4}]),
        ("fair_parallelism", [3, 1, 1, 1, 3], [{0, 1}, {2}, {2}, {2}, {3, 4}]),
    ],
)
def test_the_fair_manager_packs_by_size_and_may_split_skew(mode, producers, reads):
    conf = {f"{FAIR}enable.auto-parallel": mode, f"{FAIR}desired-task-input-size": 100}
    conf |= PRECISE | {f"{FAIR}min-src-fraction": 1}
    driven = Driven(into_x(5, {"A": (3, SG)}, conf))
    for task in range(3):
        assert driven.parallelism is None
        driven.complete("A", task, 260, partitions=[10, 20, 200, 30, 0])
    inputs = [driven.inputs("A", task) for task in range(driven.parallelism)]
    assert [{partition for _, partition in each} for each in inputs] == reads
    assert [len({producer for producer, _ in each}) for each in inputs] == producers
    assert sorted(one for each in inputs for one in each) == [divmod(n, 5) for n in range(15)]


FAIR_CASES = {
    # The mode, the bytes that each of 10 producers writes, and how many of them each task reads.
    "even partitions are packed": ("reduce_parallelism", 20, [10, 10]),
    "up to the size": ("reduce_parallelism", 12, [10, 10]),
    "or divided, shorter runs first": ("fair_parallelism", 160, [2, 2, 3, 3] * 4),
    "switched off": ("none", 1, [10] * 4),
}


@pytest.mark.parametrize("case", FAIR_CASES)
def test_the_fair_manager_takes_partitions_of_unknown_size_to_be_even(case):
    mode, written, producers = FAIR_CASES[case]
    conf = {f"{FAIR}enable.auto-parallel": mode, f"{FAIR}desired-task-input-size": 100}
    conf[f"{FAIR}min-src-fraction"] = 1
    driven = Driven(into_x(4, {"A": (10, SG)}, conf, manager=mc.FairShuffleVertexManager()))
    for task in range(10):
        driven.complete("A", task, written)
    inputs = [driven.inputs("A", task) for task in range(driven.parallelism)]
    assert [len({producer for producer, _ in each}) for each in inputs] == producers


INPUT_READY = Deferred("am.plugins.input_ready:InputReadyVertexManager")
MIXED = {"A": (3, SG), "B": (3, TWIN), "G": (3, TWIN)}
INPUT_READY_CASES = {
    "I1": ({"A": (3, SG)}, 2, "A.0 A.1 -> 0, A.2 -> 2"),
    "I2": ({"A": (3, TWIN)}, 3, "-> 0, A.1 -> 1, A.0 -> 2, A.2 -> 3"),
    "I3": (MIXED, 4, "B -> 0/None, G -> 0/3, B.0 G.0 B.1 A.0 A.1 -> 0, A.2 -> 1, G.1 -> 2"),
    "I3 with no count": (MIXED, None, "B -> 0/None, G -> 0/3, B.0 G.0 A.0 A.1 A.2 -> 1"),
    "a repeat counts once": (MIXED, 3, "B.0 B.0 A.0 A.1 A.1 -> 0, A.2 -> 0, G.0 -> 1, G.0 -> 1"),
    "an empty source is done": ({"A": (0, SG), "B": (2, TWIN)}, 2, "-> 0, B.1 -> 1"),
}


@pytest.mark.parametrize("case", INPUT_READY_CASES)
def test_the_input_ready_manager_waits_as_tez_does(case):
    sources, tasks, script = INPUT_READY_CASES[case]
    play(sources, tasks, {}, script, manager=INPUT_READY)


def test_i2_a_task_is_released_with_affinity_to_its_twin():
    driven = play({"A": (3, TWIN)}, 3, {}, "A.1 -> 1")
    assert driven.released == [1]
    assert driven.vertices["X"].tasks[1].attempts[0].affinity == "A.1"


def test_of_several_twins_the_last_to_finish_is_preferred():
    driven = play(MIXED, 3, {}, "B.0 G.0 G.1 B.1 A.0 A.1 A.2 -> 2, G.2 B.2 -> 3")
    liked = [task.attempts[0].affinity for task in driven.vertices["X"].tasks]
    assert liked == ["G.0", "B.1", "B.2"]


def test_i4_twins_of_unequal_size_are_an_error():
    driven = Driven(into_x(3, MIXED, late="BG"))
    driven.configure("B", 3)
    assert not driven.failure
    driven.configure("G", 4)
    assert "must have equally many tasks" in driven.failure


CUSTOM = mc.CustomEdge(mc.EdgeManager())
CUSTOM.manager = lambda: Deferred("am.plugins.edges:ScatterGatherManager")
DEFAULT_MANAGERS = {
    "broadcast does not wait": ({"K": (2, BROADCAST)}, "-> 2"),
    "one-to-one comes before scatter-gather": (
        {"A": (4, SG), "B": (2, TWIN)},
        "A.0 A.1 A.2 B.0 -> 0, A.3 -> 1",
    ),
    "a custom edge does not wait": ({"A": (2, SG), "B": (2, TWIN), "C": (2, CUSTOM)}, "-> 2"),
    "concurrent scatter-gather": ({"A": (2, mc.ScatterGather(concurrent=True))}, "-> 0, A -> 2"),
    "concurrent one-to-one": ({"A": (2, mc.OneToOne(concurrent=True))}, "-> 2"),
}


@pytest.mark.parametrize("case", DEFAULT_MANAGERS)
def test_the_default_manager_follows_from_the_edges(case):
    sources, script = DEFAULT_MANAGERS[case]
    play(sources, 2, {}, script)


@pytest.mark.parametrize(
    ("slow", "script"), [(False, "-> 2"), (True, "A.0 A.1 -> 0, A.2 -> 1, A.3 -> 2")]
)
def test_the_root_input_manager_starts_slowly_only_if_asked(slow, script):
    settings = {"enable.slow-start": slow, "min-src-fraction": 0.5, "max-src-fraction": 1}
    conf = {f"tez.root-input-vertex-manager.{name}": value for name, value in settings.items()}
    play({"A": (4, BROADCAST)}, 2, conf, script, manager=mc.RootInputVertexManager())
