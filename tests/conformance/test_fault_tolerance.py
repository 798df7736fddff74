"""The cases of Tez's TestFaultTolerance, on real processes."""

import random
import re
import time
from typing import NamedTuple

import pytest
from support.value_scheme import Reject, adding, attempt_counts, carrying_values, values

import minicluster as mc
from minicluster.faults import FailAttempt

CONF = {
    "tez.am.node-blacklisting.enabled": False,
    "tez.task.max.allowed.output.failures.fraction": 0.4,
    "tez.am.max.allowed.time-sec.for-read-error": 3,
}

# name:tasks, with > for scatter-gather and * for broadcast.
PAIR = "v1:2>v2:2"
CHAIN = "v1:2>v2:2 v2:2>v3:2"
JOIN = "v1:2>v3:2 v2:2>v3:2"
FORK = "v1:2>v2:2 v1:2>v3:2"
TWO_LEVELS = "l1v1:1>l2v1:1 l1v2:2>l2v2:3 l1v3:3>l2v3:2 l1v4:2*l2v4:3"
SIX_LEVELS = f"""{TWO_LEVELS}
    l2v1:1>l3v1:4 l2v2:3>l3v1:4 l2v2:3*l3v2:4 l2v3:2>l3v2:4 l2v4:3>l3v2:4
    l3v1:4>l4v1:10 l3v2:4>l4v1:10 l4v1:10>l5v1:2 l4v1:10>l5v2:4 l4v1:10>l5v3:1
    l5v1:2>l6v1:4 l5v2:4>l6v1:4 l5v3:1>l6v1:4"""


def parse(shape):
    edges = re.findall(r"(\w+):(\d+)([>*])(\w+):(\d+)", shape)
    tasks = {name: int(n) for a, m, _, b, n in edges for name, n in ((a, m), (b, n))}
    return tasks, [(a, sign, b) for a, _, sign, b, _ in edges]


def build(shape, folder, rejections=()):
    tasks, edges = parse(shape)
    dag = mc.DAG("values")
    for name, count in tasks.items():
        inputs = [a for a, _, b in edges if b == name]
        dag.vertex(name, adding(inputs, [b for a, _, b in edges if a == name]), count)
    for source, sign, destination in edges:
        kind = mc.ScatterGather() if sign == ">" else mc.Broadcast()
        ends = dag.vertices[source], dag.vertices[destination]
        dag.edge(*ends, carrying_values(kind, rejections, folder))
    return dag


class Case(NamedTuple):
    shape: str
    values: dict  # None where the value depends on timing.
    attempts: dict = {}  # noqa: RUF012 - Each task of the other vertices has one.
    faults: tuple = ()
    rejections: tuple = ()


BOTH = (0, 1)
CASES = {
    "no fault": Case(PAIR, {"v2": [3, 3]}),
    "no fault, broadcast": Case("v1:2*v2:2", {"v2": [3, 3]}),
    "a producer fails once": Case(
        PAIR, {"v2": [4, 4]}, {"v1": [2, 1]}, faults=[FailAttempt("v1", 0)]
    ),
    "a consumer rejects an input and exits": Case(
        PAIR,
        {"v2": [None, 5]},
        {"v1": [2, 1], "v2": [1, 2]},
        rejections=[Reject("v2", (1,), (0,), then_exit=True)],
    ),
    "a consumer rejects an input that another has read": Case(
        PAIR,
        {"v2": [3, 4]},
        {"v1": [2, 1]},
        rejections=[Reject("v2", (1,), (0,), once_read_by=(0,))],
    ),
    "one of three consumers rejects an input": Case(
        "v1:3>v2:3",
        {"v2": [None, None, 5]},
        {"v1": [2, 1, 1]},
        rejections=[Reject("v2", (2,), (0,))],
    ),
    "all consumers reject all inputs": Case(
        PAIR, {"v2": [5, 5]}, {"v1": [2, 2]}, rejections=[Reject("v2", BOTH, BOTH)]
    ),
    "a producer fails and its retry is rejected": Case(
        PAIR,
        {"v2": [5, None]},
        {"v1": [1, 3]},
        faults=[FailAttempt("v1", 1)],
        rejections=[Reject("v2", (0,), (1,), version=1)],
    ),
    "rejection cascades upward": Case(
        CHAIN,
        {"v2": [5, 3], "v3": [9, 9]},
        {"v1": [2, 1], "v2": [2, 1]},
        rejections=[Reject("v3", BOTH, (0,)), Reject("v2", (0,), (0,), attempt=1)],
    ),
    "the consumers of two vertices fail twice": Case(
        JOIN,
        {"v3": [7, 7]},
        {"v3": [3, 3]},
        faults=[FailAttempt("v3", task, attempts=2) for task in BOTH],
    ),
    "two vertices reject one producer": Case(
        FORK,
        {"v2": [5, 5], "v3": [5, 5]},
        {"v1": [2, 2]},
        rejections=[Reject("v2", BOTH, BOTH), Reject("v3", BOTH, BOTH)],
    ),
    "two levels": Case(
        TWO_LEVELS, {"l2v1": [2], "l2v2": [3] * 3, "l2v3": [4] * 2, "l2v4": [3] * 3}
    ),
    "six levels": Case(
        SIX_LEVELS,
        {
            "l3v1": [12] * 4,
            "l3v2": [27] * 4,
            "l4v1": [157] * 10,
            "l5v2": [1571] * 4,
            "l6v1": [10998] * 4,
        },
    ),
}


@pytest.fixture(scope="module")
def session(roomy_cluster):
    with roomy_cluster.client(CONF) as client:
        yield client


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_values_and_attempts_are_those_of_tez(session, tmp_path, case):
    dag = build(case.shape, tmp_path, case.rejections)
    result = session.run(dag, faults=case.faults)
    for vertex, expected in case.values.items():
        pairs = zip(expected, values(result, vertex), strict=True)
        assert [wanted and found for wanted, found in pairs] == expected, vertex
    for vertex, tasks in parse(case.shape)[0].items():
        assert attempt_counts(result, vertex) == case.attempts.get(vertex, [1] * tasks), vertex


def test_a_task_that_always_fails_fails_its_vertex_and_kills_the_rest(session, tmp_path):
    faults = [FailAttempt("v1", 0, attempts=100)]
    result = session.submit(build(PAIR, tmp_path), faults=faults).wait()
    assert result.state == "FAILED"
    assert [a.state for a in result.attempts("v1") if a.task == 0] == ["FAILED"] * 4
    assert [vertex.state for vertex in result.vertices.values()] == ["FAILED", "KILLED"]


def test_six_levels_obey_the_scheme_when_attempts_fail_at_random(session, tmp_path):
    tasks, edges = parse(SIX_LEVELS)
    rng = random.Random(0)
    # Each of the first three attempts fails with probability 1/2.
    failures = {
        name: rng.choices(range(4), weights=(4, 2, 1, 1), k=count) for name, count in tasks.items()
    }
    faults = [
        FailAttempt(name, task, attempts)
        for name, counts in failures.items()
        for task, attempts in enumerate(counts)
        if attempts
    ]
    result = session.run(build(SIX_LEVELS, tmp_path), faults=faults)
    for name, counts in failures.items():
        inputs = sum(sum(values(result, source)) for source, _, b in edges if b == name)
        assert values(result, name) == [failed + 1 + inputs for failed in counts]
        assert attempt_counts(result, name) == [failed + 1 for failed in counts]


def test_a_task_without_progress_fails_with_its_stack(session):
    def hang(ctx):
        time.sleep(100)

    conf = {"tez.task.progress.stuck.interval-ms": 1000, "tez.am.task.max.failed.attempts": 2}
    dag = mc.DAG("stuck")
    dag.edge(dag.vertex("v1", hang, 1, conf=conf), dag.vertex("v2", lambda ctx: None, 1))
    result = session.submit(dag).wait()
    assert result.state == "FAILED"
    assert "no progress" in result.diagnostics
    assert "time.sleep(100)" in result.diagnostics
    assert [a.cause for a in result.attempts("v1")] == ["NO_PROGRESS"] * 2


def test_a_task_of_a_cartesian_product_rejects_one_input_on_each_edge(session, tmp_path):
    conf = {
        "tez.cartesian-product.num-partitions": 1,
        "tez.cartesian-product.disable-grouping": True,
    }
    dag = mc.DAG("product", conf=conf)
    product = dag.vertex("v3", adding(["v1", "v2"], []))
    for name in ("v1", "v2"):
        kind = carrying_values(mc.CartesianProduct(), [Reject("v3", (3,), (0,))], tmp_path)
        dag.edge(dag.vertex(name, adding([], ["v3"]), 2), product, kind)
    result = session.run(dag)
    assert values(result, "v3")[3:] == [5]
    assert attempt_counts(result, "v1") == attempt_counts(result, "v2") == [1, 2]


def test_a_dag_can_be_killed_after_its_session_has_stopped(roomy_cluster, tmp_path):
    with roomy_cluster.client(CONF) as client:
        handle = client.submit(build(PAIR, tmp_path), faults=[FailAttempt("v1", 0)])
        handle.wait()
    handle.kill()
    assert handle.wait().state == "SUCCEEDED"
