"""The cases of Tez's TestSpeculation, on real processes."""

import itertools
import time

import pytest
from support.jobs import one_vertex

import minicluster as mc
from minicluster.faults import SlowAttempt

CONF = {
    "tez.am.speculation.enabled": True,
    "tez.am.soonest.retry.after.no.speculate": 25,
    "tez.am.soonest.retry.after.speculate": 50,
}
SINGLE_TASK_TIMEOUT = "tez.am.legacy.speculative.single.task.vertex.timeout"


@pytest.fixture(scope="module")
def session(roomy_cluster):
    with roomy_cluster.client(CONF) as client:
        yield client


def speculations(counted):
    return counted.counters["TaskCounter"]["NUM_SPECULATIONS"]


class Barrier(mc.VertexManager):
    """Makes `mark` once the master has heard from every task."""

    def __init__(self, mark):
        self.mark, self.heard = mark, itertools.count(1)

    def on_start(self, ctx):
        ctx.schedule(range(ctx.parallelism))

    def on_event(self, ctx, event):
        if next(self.heard) == ctx.parallelism:
            self.mark.touch()


def test_the_duplicate_of_a_slow_task_wins_and_alone_commits(session, tmp_path):
    mark = tmp_path / "all have reported"

    def work(ctx):
        is_slow = (ctx.task_index, ctx.attempt) == (0, 0)
        ctx.output().write(ctx.task_index, ctx.attempt)
        ctx.progress(0.01 if is_slow else 1)
        ctx.send_event("reported")
        while is_slow or not mark.exists():
            time.sleep(0.005)

    result = session.run(one_vertex(work, 5, manager=Barrier(mark)))
    assert result.collected() == [(0, 1), (1, 0), (2, 0), (3, 0), (4, 0)]
    slow, duplicate, *others = result.attempts("only")
    assert (slow.state, slow.cause) == ("KILLED", "TERMINATED_EFFECTIVE_SPECULATION")
    assert (duplicate.task, duplicate.state, len(others)) == (0, "SUCCEEDED", 4)
    assert speculations(result) == speculations(result.vertices["only"]) == 1


@pytest.mark.parametrize(
    ("timeout_ms", "slow_s", "states"),
    [(100, 100, ["KILLED", "SUCCEEDED"]), (-1, 0.3, ["SUCCEEDED"]), (10**9, 0.3, ["SUCCEEDED"])],
)
def test_a_lone_task_is_duplicated_only_after_its_timeout(session, timeout_ms, slow_s, states):
    def work(ctx):
        time.sleep(0 if ctx.attempt else slow_s)

    result = session.run(one_vertex(work, conf={SINGLE_TASK_TIMEOUT: timeout_ms}))
    assert [attempt.state for attempt in result.attempts("only")] == states


def test_speculation_can_be_off_for_one_vertex(session):
    dag = mc.DAG("two", conf={"tez.shuffle-vertex-manager.min-src-fraction": 1})
    first = dag.vertex("a", lambda ctx: None, 5, conf={"tez.am.speculation.enabled": False})
    dag.edge(first, dag.vertex("b", lambda ctx: None, 5))
    result = session.run(dag, faults=[SlowAttempt("a", 0, 0.4), SlowAttempt("b", 0, 100)])
    assert speculations(result.vertices["a"]) == 0
    assert speculations(result.vertices["b"]) > 0
