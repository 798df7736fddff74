"""Races and failures as short scripts, on the production master in virtual time."""

import itertools

import pytest
from support.simulation import NOTHING, Simulation, endings, listing_sink

import minicluster as mc
from am.core import transitions
from minicluster.rpc.journal_pb2 import State
from minicluster.rpc.session_pb2 import FromClient
from minicluster.rpc.umbilical_pb2 import FromContainer

ALL_AT_THE_END = {
    "tez.shuffle-vertex-manager.min-src-fraction": 1,
    "tez.shuffle-vertex-manager.max-src-fraction": 1,
}


def chain(*tasks, conf=None):
    dag = mc.DAG("chain", conf=ALL_AT_THE_END | (conf or {}))
    vertices = [dag.vertex(f"v{n}", NOTHING, count) for n, count in enumerate(tasks[:-1])]
    last = dag.vertex(f"v{len(vertices)}", NOTHING, tasks[-1], sinks={"out": listing_sink()})
    for source, destination in itertools.pairwise([*vertices, last]):
        dag.edge(source, destination)
    return dag


def until_done(sim, number, vertex):
    def done():
        histories = sim.cluster.journal and sim.history(number).vertices
        return histories and histories[vertex].state == "SUCCEEDED"

    sim.run_for(0.005)
    sim.run_until(done)
    return sim.history(number).vertices[vertex].attempts


def test_outputs_lost_with_a_node_are_rebuilt_at_no_cost():
    sim = Simulation(nodes=2)
    number = sim.submit(chain(2, 1, conf={"tez.am.task.max.failed.attempts": 1}))
    until_done(sim, number, "v0")
    sim.lose_node("node-1")
    history = sim.finish(number)
    assert history.state == "SUCCEEDED"
    assert endings(history, "v0") == {"SUCCEEDED": 2, "NODE_FAILED": 1}


def test_a_lost_output_that_nobody_needs_is_not_rebuilt():
    sim = Simulation(nodes=3)
    number = sim.submit(chain(1, 1, 1))
    (first,) = until_done(sim, number, "v0")
    (second,) = until_done(sim, number, "v1")
    assert first.node != second.node
    sim.lose_node(first.node)
    assert endings(sim.finish(number), "v0") == {"SUCCEEDED": 1}


def test_a_rerun_that_finds_its_own_input_gone_cascades():
    sim = Simulation(nodes=3)
    number = sim.submit(chain(1, 1, 1))
    (first,) = until_done(sim, number, "v0")
    (second,) = until_done(sim, number, "v1")
    sim.lose_node(first.node)
    sim.lose_node(second.node)
    history = sim.finish(number)
    assert endings(history, "v0") == endings(history, "v1") == {"SUCCEEDED": 1, "NODE_FAILED": 1}


def test_a_rerun_takes_the_only_slot_from_its_consumer():
    sim = Simulation(nodes=1)
    number = sim.submit(chain(1, 1))
    until_done(sim, number, "v0")
    sim.tasks.stored.clear()
    history = sim.finish(number)
    assert endings(history, "v0") == {"SUCCEEDED": 1, "OUTPUT_LOST": 1}
    assert endings(history, "v1") == {"SUCCEEDED": 1, "INTERNAL_PREEMPTION": 1}


@pytest.mark.parametrize(("random_vertices", "reruns"), [(set(), 0), ({"v0"}, 1)])
def test_a_finished_consumer_runs_again_only_if_its_input_changed(random_vertices, reruns):
    sim = Simulation(nodes=1)
    sim.tasks.random_vertices = random_vertices
    number = sim.submit(chain(1, 2))
    until_done(sim, number, "v0")
    sim.run_for(0.5)
    sim.tasks.stored.clear()
    history = sim.finish(number)
    assert history.state == "SUCCEEDED"
    assert endings(history, "v1")["INPUT_CHANGED"] == reruns


def test_an_unreachable_output_moves_to_another_node_at_no_cost():
    sim = Simulation(nodes=2)
    sim.tasks.cut.add(frozenset({"node-0", "node-1"}))
    history = sim.run(chain(1, 1, conf={"tez.am.task.max.failed.attempts": 1}))
    assert history.state == "SUCCEEDED"
    assert set(endings(history, "v0")) == {"SUCCEEDED", "OUTPUT_UNREACHABLE"}


def test_a_recovered_master_runs_only_what_had_not_finished():
    sim = Simulation(nodes=2)
    number = sim.submit(chain(2, 2))
    until_done(sim, number, "v0")
    sim.run_for(0.5)
    sim.cluster.kill_master()
    history = sim.finish(number)
    assert endings(history, "v0") == {"SUCCEEDED": 2}
    assert endings(history, "v1") == {"SUCCEEDED": 2, "TERMINATED_AT_RECOVERY": 2}


def test_a_node_that_fails_tasks_is_blacklisted_on_three_nodes():
    sim = Simulation(nodes=3, conf={"tez.am.maxtaskfailures.per.node": 2})
    sim.tasks.fails = lambda attempt: attempt.node == "node-1"
    assert sim.run(chain(12)).state == "SUCCEEDED"
    assert endings(sim.run(chain(12)), "v0") == {"SUCCEEDED": 12}


def test_a_task_that_fails_everywhere_blacklists_no_node():
    sim = Simulation(nodes=3, conf={"tez.am.maxtaskfailures.per.node": 1})
    sim.tasks.fails = lambda attempt: attempt.assignment.id.number < 3
    sim.run(chain(3))
    sim.tasks.fails = lambda attempt: False
    assert len({attempt.node for attempt in sim.run(chain(3)).vertices["v0"].attempts}) == 3


@pytest.mark.parametrize(("percent", "state"), [(24, "FAILED"), (25, "SUCCEEDED")])
def test_a_share_of_failed_tasks_can_be_tolerated(percent, state):
    sim = Simulation()
    sim.tasks.fails = lambda a: (a.assignment.id.vertex, a.assignment.id.task) == (0, 0)
    assert sim.run(chain(4, 2, conf={"tez.vertex.failures.maxpercent": percent})).state == state


def test_a_vertex_keeps_to_its_limit_of_running_tasks():
    history = Simulation(nodes=4).run(chain(8, conf={"tez.am.vertex.max-task-concurrency": 2}))
    attempts = history.vertices["v0"].attempts
    overlaps = [sum(b.started_at <= a.started_at < b.ended_at for b in attempts) for a in attempts]
    assert max(overlaps) == 2


@pytest.mark.parametrize("name", ["ATTEMPT", "TASK", "VERTEX", "DAG"])
def test_no_pair_is_both_a_move_and_late_news_and_every_state_is_reached(name):
    table = getattr(transitions, name)
    assert not table.late & table.moves.keys()
    states = {state for state, _ in [*table.moves, *table.late]}
    unreached = states - set(table.moves.values())
    assert {State.Name(state) for state in unreached} <= {"NEW", "INITIALIZING"}


def test_a_shuffle_finishes_although_a_link_stays_cut():
    sim = Simulation(nodes=3)
    sim.tasks.cut.add(frozenset({"node-0", "node-1"}))
    assert sim.run(chain(6, 6, 6, conf={"tez.am.task.max.failed.attempts": 1})).state == "SUCCEEDED"
    sim.tasks.cut.clear()
    assert len({attempt.node for attempt in sim.run(chain(3)).vertices["v0"].attempts}) == 3


def test_a_report_about_an_attempt_of_an_earlier_dag_is_ignored():
    sim = Simulation(nodes=1)
    sim.run(chain(3, 3))
    number = sim.submit(chain(1))
    sim.run_for(0.5)
    process, (container,) = sim.cluster.process, sim.cluster.containers
    stale = {"id": {"vertex": 1, "task": 2}}
    late = FromContainer(progress=[stale], events=[stale | {"vertex": "v1"}])
    process.post(process.master.application.on_container, container, late)
    assert sim.finish(number).state == "SUCCEEDED"


def test_prewarming_ends_although_its_container_never_connects():
    sim = Simulation(nodes=1)
    sim.cluster._launch = lambda container: None
    sim.cluster.ask(FromClient(prewarm={"containers": 1}))
    application = sim.cluster.process.master.application
    sim.run_for(59)
    assert application.is_prewarming
    sim.run_for(2)
    assert not (application.is_prewarming or sim.cluster.containers)
