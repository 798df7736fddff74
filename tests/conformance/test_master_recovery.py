"""The cases of Tez's TestAMRecovery, on real processes."""

import os
import signal
from collections import Counter

import pytest

import minicluster as mc
from minicluster.faults import KillAM
from minicluster.journal.file import read_journal
from minicluster.rpc.journal_pb2 import Record


class OnlyFirstTaskAtFirst(mc.VertexManager):
    def __init__(self, mark):
        self.mark = mark

    def on_start(self, ctx):
        ctx.schedule([0, 1] if self.mark.exists() else [0])
        self.mark.touch()


class DiesOnHearingOfBoth(mc.VertexManager):
    def __init__(self, mark):
        self.mark, self.heard = mark, 0

    def on_source_task_completed(self, ctx, vertex, task, output_bytes):
        self.heard += 1
        if self.heard == 2:
            if not self.mark.exists():
                self.mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            ctx.schedule([0, 1])


def produce(ctx):
    ctx.counter("user", "runs").increment()
    ctx.output().write(ctx.task_index, 1)


def consume(ctx):
    for _ in ctx.input():
        pass


def build(kind, first_manager=None, second_manager=None):
    dag = mc.DAG("recovered")
    first = dag.vertex("v1", produce, 2, manager=first_manager)
    dag.edge(first, dag.vertex("v2", consume, 2, manager=second_manager), kind)
    return dag


@pytest.fixture(scope="module")
def one_node(mini_clusters):
    with mini_clusters.lease(nodes=1, vcores=2) as cluster:
        yield cluster


@pytest.fixture
def session(one_node):
    with one_node.client({"tez.am.max.app.attempts": 10}) as client:
        yield client


def finishes_by_master(result):
    """For each master, how many attempts of each task of v1 it saw end."""
    masters = []
    for record in map(Record.FromString, read_journal(result.history_dir).records):
        if record.HasField("master_started"):
            masters.append(Counter())
        elif record.HasField("attempt_ended") and record.attempt_ended.id.vertex == 0:
            masters[-1][record.attempt_ended.id.task] += 1
    return [(ended[0], ended[1]) for ended in masters]


def check_counters(result):
    assert result.counters["DAGCounter"]["NUM_SUCCEEDED_TASKS"] == 4
    assert result.counters["user"]["runs"] == 2
    assert result.vertices["v1"].counters["TaskCounter"]["OUTPUT_RECORDS"] == 2
    assert result.vertices["v2"].counters["TaskCounter"]["SHUFFLE_BYTES"] > 0


@pytest.mark.parametrize(
    ("kind", "finished_first"),
    [(mc.ScatterGather, 1), (mc.ScatterGather, 2), (mc.Broadcast, 1), (mc.OneToOne, 2)],
)
def test_a_new_master_runs_only_what_had_not_finished(session, tmp_path, kind, finished_first):
    manager = OnlyFirstTaskAtFirst(tmp_path / "started") if finished_first == 1 else None
    result = session.run(build(kind(), manager), faults=[KillAM(after=("v1", finished_first))])
    check_counters(result)
    assert finishes_by_master(result) == ([(1, 0), (0, 1)] if manager else [(1, 1), (0, 0)])


def test_a_success_is_journalled_before_a_vertex_manager_hears_of_it(session, tmp_path):
    result = session.run(build(mc.ScatterGather(), None, DiesOnHearingOfBoth(tmp_path / "died")))
    check_counters(result)
    assert finishes_by_master(result) == [(1, 1), (0, 0)]


class SendsAFactor(mc.VertexManager):
    def on_start(self, ctx):
        ctx.schedule([])
        ctx.send_event(0, 7)

    def on_source_task_completed(self, ctx, vertex, task, output_bytes):
        ctx.schedule([0])


class Listens(mc.Processor):
    heard = ()

    def handle_events(self, ctx, events):
        self.heard += tuple(events)

    def run(self, ctx):
        ctx.output().write(len(list(ctx.input())), self.heard)


def test_what_a_manager_sent_to_a_task_outlives_the_master(session):
    dag = mc.DAG("told")
    second = dag.vertex("v2", Listens, 1, manager=SendsAFactor(), sinks={"o": mc.CollectSink()})
    dag.edge(dag.vertex("v1", produce, 2), second)
    assert session.run(dag, faults=[KillAM(after=("v1", 1))]).collected() == [(2, (7,))]


def test_eight_masters_die_in_turn(session):
    faults = [KillAM(after=("v1", succeeded)) for succeeded in (1, 2) for _ in range(4)]
    result = session.run(build(mc.ScatterGather()), faults=faults)
    check_counters(result)
    assert len(finishes_by_master(result)) == 9
