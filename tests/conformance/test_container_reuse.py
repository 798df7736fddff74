"""Tez's cases for container reuse, and its rules of order, on the master in virtual time."""

import pytest
from support.simulation import NOTHING, Simulation

import minicluster as mc

H1, H2 = "node-0", "node-1"
REUSE = "tez.am.container.reuse."


def idle(low, high=0):
    key = "tez.am.container.idle.release-timeout"
    return {f"{key}-min.millis": low, f"{key}-max.millis": high}


def dag_of(*vertices, conf=None):
    dag = mc.DAG("reuse", conf)
    for number, options in enumerate(vertices):
        tasks = options.pop("tasks", None) or len(options["hints"])
        dag.vertex(f"v{number}", NOTHING, tasks, **options)
    return dag


def places(history):
    """Each attempt's node, and its container as a letter, in the order of starting."""
    attempts = [a for vertex in history.vertices.values() for a in vertex.attempts]
    attempts.sort(key=lambda attempt: (attempt.started_at, attempt.node))
    letters = dict(zip(dict.fromkeys(a.container for a in attempts), "abcdef", strict=False))
    return [(attempt.node, letters[attempt.container]) for attempt in attempts]


def held(simulation):
    return len(simulation.cluster.containers)


ONE_AT_A_TIME = {"tez.am.vertex.max-task-concurrency": 1}
TOLERANT = {"tez.am.task.max.failed.attempts": 1, "tez.vertex.failures.maxpercent": 25}
NO_DELAY = {f"{REUSE}locality.delay-allocation-millis": 0}
CASES = {
    # The session's config, the vertices, the tasks that fail, and where each task runs.
    "U1": (
        NO_DELAY | ONE_AT_A_TIME | TOLERANT,
        [{"hints": [H2, H2, H1, H1]}],
        {0},
        [(H1, "a"), (H1, "a"), (H1, "a"), (H2, "b")],
    ),
    "U2": (
        {f"{REUSE}rack-fallback.enabled": False, f"{REUSE}locality.delay-allocation-millis": 3000},
        [{"hints": [H1, H2, H1]}],
        set(),
        [(H1, "a"), (H2, "b"), (H1, "a")],
    ),
    "U4": (
        ONE_AT_A_TIME,
        [{"hints": [H1, H1], "memory_mb": 1024}, {"hints": [H2, H2], "memory_mb": 2048}],
        set(),
        [(H1, "a"), (H2, "b"), (H1, "a"), (H2, "b")],
    ),
    "reuse off": (
        {f"{REUSE}enabled": False} | ONE_AT_A_TIME,
        [{"hints": [H1, H1]}],
        set(),
        [(H1, "a"), (H1, "b")],
    ),
    "no fallback": (
        {f"{REUSE}rack-fallback.enabled": False} | ONE_AT_A_TIME,
        [{"hints": [H2, H1]}],
        set(),
        [(H1, "a"), (H2, "b")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_containers_are_reused_and_then_released(case):
    conf, vertices, failing, expected = CASES[case]
    simulation = Simulation(nodes=2, conf=conf | idle(0))
    simulation.tasks.fails = lambda attempt: attempt.assignment.id.task in failing
    history = simulation.run(dag_of(*vertices))
    assert history.state == "SUCCEEDED"
    assert places(history) == expected
    counters = history.counters["DAGCounter"]
    assert counters["TOTAL_CONTAINER_LAUNCH_COUNT"] == 2
    assert counters["TOTAL_CONTAINER_REUSE_COUNT"] == len(expected) - 2
    simulation.run_for(0.1)
    assert held(simulation) == 0


def test_u3_a_session_keeps_its_least_number_of_containers():
    simulation = Simulation(nodes=1, conf=idle(20, 30) | {"tez.am.session.min.held-containers": 1})
    assert places(simulation.run(dag_of({"tasks": 1}, {"tasks": 1}))) == [(H1, "a")] * 2
    simulation.run_for(60)
    assert held(simulation) == 1
    assert simulation.run(dag_of({"tasks": 1})).counters["DAGCounter"]["INITIAL_HELD_CONTAINERS"]


def test_idle_containers_go_between_the_two_timeouts():
    simulation = Simulation(nodes=4)
    simulation.run(dag_of({"tasks": 4}))
    simulation.run_for(4.9)
    assert held(simulation) == 4
    simulation.run_for(5.2)
    assert held(simulation) == 0


def test_the_longest_idle_time_holds_when_it_is_given_alone():
    simulation = Simulation(conf={"tez.am.container.idle.release-timeout-max.millis": 100})
    simulation.run(dag_of({"tasks": 3}))
    simulation.run_for(0.2)
    assert held(simulation) == 0


@pytest.mark.parametrize(
    ("second", "reused"),
    [
        ({"memory_mb": 1024}, True),
        ({"memory_mb": 512}, False),
        ({"memory_mb": 2048}, False),
        ({"env": {"A": 1}}, False),
    ],
    ids=str,
)
def test_reuse_needs_the_same_size_and_environment(second, reused):
    history = Simulation(nodes=1).run(dag_of({"tasks": 1}, {"tasks": 1} | second))
    assert places(history) == [(H1, "a"), (H1, "a" if reused else "b")]


@pytest.mark.parametrize(("nodes", "vcores"), [(3, 1), (1, 3)])
def test_a_one_to_one_task_runs_in_its_twins_container_although_others_are_idle(nodes, vcores):
    simulation = Simulation(nodes, vcores)
    simulation.tasks.seconds = lambda a: 1 + a.assignment.id.task if a.spec.name == "v0" else 0.1
    dag = dag_of({"tasks": 3}, {"tasks": 3})
    dag.edge("v0", "v1", mc.OneToOne())
    first, second = (
        {attempt.task: attempt.container for attempt in vertex.attempts}
        for vertex in simulation.run(dag).vertices.values()
    )
    assert first == second


def test_locality_is_counted_by_node_then_rack():
    # Nodes 0 and 2 share a rack. One container takes all three tasks.
    conf = NO_DELAY | ONE_AT_A_TIME | {f"{REUSE}non-local-fallback.enabled": True}
    history = Simulation(3, conf=conf, racks=2).run(dag_of({"hints": [H2, "node-2", H1]}))
    counted = [attempt.locality for attempt in history.vertices["v0"].attempts]
    assert counted == ["OTHER_LOCAL", "RACK_LOCAL", "DATA_LOCAL"]
    assert all(history.counters["DAGCounter"][f"{name}_TASKS"] == 1 for name in counted)


@pytest.mark.parametrize(
    ("scheduler", "early"),
    [
        ("DAGSchedulerNaturalOrder", True),
        ("org.apache.tez.dag.app.dag.impl.DAGSchedulerNaturalOrderControlled", False),
    ],
)
def test_the_controlled_scheduler_holds_a_vertex_until_its_sources_are_released(scheduler, early):
    dag = dag_of({"tasks": 1}, {"tasks": 1}, {"tasks": 1})
    dag.edge("v0", "v1")
    dag.edge("v1", "v2", mc.Broadcast())
    vertices = Simulation(conf={"tez.am.dag.scheduler.class": scheduler}).run(dag).vertices
    assert vertices["v2"].state == "SUCCEEDED"
    assert (vertices["v2"].attempts[0].started_at < vertices["v0"].attempts[0].ended_at) == early
