"""Critical paths, waits and findings, on journals that the production master wrote."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.simulation import NOTHING, Simulation

import minicluster as mc
from minicluster.api.counters import Counters
from minicluster.journal import timing
from minicluster.journal.application import ApplicationHistory
from minicluster.journal.findings import findings
from minicluster.journal.history import DagHistory
from minicluster.journal.waits import waits
from minicluster.rpc.journal_pb2 import Record

EAGER = {f"tez.shuffle-vertex-manager.{end}-src-fraction": 0.0 for end in ("min", "max")}


def two_stages(maps=4, reducers=2, kind=None, conf=None):
    dag = mc.DAG("job", conf)
    stages = dag.vertex("map", NOTHING, maps), dag.vertex("reduce", NOTHING, reducers)
    dag.edge(*stages, kind or mc.ScatterGather())
    return dag


def application(sim):
    history = ApplicationHistory("")
    for record in sim.cluster.journal:
        history.apply(Record.FromString(record))
    return history


def is_task(attempt, vertex, task, number=None):
    id = attempt.assignment.id
    return (attempt.spec.name, id.task) == (vertex, task) and number in (None, id.number)


def reasons(sim, number=1):
    history = application(sim)
    return {wait[:3]: wait.reason for wait in waits(history, history.dags[number])}


def found(dag, now=0):
    return [
        finding
        for vertex in dag.by_index
        for finding in findings(dag, vertex, Counters(vertex.flat_counters())["TaskCounter"], now)
    ]


def test_the_critical_path_leads_through_a_retry_and_the_slowest_producer():
    sim = Simulation(nodes=8)
    sim.tasks.seconds = lambda a: 5 if is_task(a, "map", 2) else 2 if is_task(a, "reduce", 1) else 1
    sim.tasks.fails = lambda a: is_task(a, "map", 2, 0)
    long = [s for s in timing.critical_path(sim.run(two_stages()), 0) if s.end - s.start > 0.5]
    assert [(s.kind, s.attempt.key[1:], round(s.end - s.start)) for s in long] == [
        (timing.LOST, (0, 2, 0), 5),
        (timing.RUNNING, (0, 2, 1), 5),
        (timing.RUNNING, (1, 1, 0), 2),
    ]


def test_the_critical_path_keeps_to_producers_that_the_task_reads():
    sim = Simulation(nodes=8)
    sim.tasks.seconds = lambda a: 5 if is_task(a, "map", 0) else 9 if is_task(a, "reduce", 1) else 1
    path = timing.critical_path(sim.run(two_stages(2, 2, mc.OneToOne())), 0)
    assert {s.attempt.key[1:] for s in path if s.attempt} == {(0, 1, 0), (1, 1, 0)}


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(0, 10**6), st.floats(0.1, 6))
def test_at_any_moment_the_path_covers_the_dag_and_the_queue_is_the_masters(seed, moment):
    rng = random.Random(seed)
    sim = Simulation(nodes=3, conf={"tez.am.speculation.enabled": True}, rng=rng)
    sim.tasks.seconds = lambda attempt: rng.choice([0.2, 0.5, 4])
    sim.tasks.fails = lambda attempt: rng.random() < 0.2
    sim.submit(two_stages(8, 3))
    sim.run_for(moment / 2)
    sim.lose_node("node-2")
    sim.run_for(moment / 2)
    history = application(sim)
    dag, now = history.dags[1], history.last_time
    path = timing.critical_path(dag, now)
    assert (path[0].start, path[-1].end) == (dag.submitted_at, dag.finished_at or now)
    assert all(a.start < a.end == b.start for a, b in itertools.pairwise(path))
    run = sim.cluster.process.master.application.run
    for ours, masters in zip(dag.by_index, run.vertices if run else (), strict=False):
        waiting = {t.index for t in masters.tasks for a in t.live_attempts if not a.node}
        assert set(ours.queued) == waiting


def test_tasks_wait_for_room_for_their_manager_and_for_an_earlier_dag():
    sim = Simulation(nodes=2)
    sim.submit(two_stages(maps=5))
    sim.submit(two_stages())
    sim.run_for(0.5)
    why = reasons(sim)
    assert list(why) == [("map", 3, "container"), ("reduce", 2, "manager")]
    assert "has 2 at work" in why["map", 3, "container"]
    assert "'map' has finished 0 of 5 tasks" in why["reduce", 2, "manager"]
    assert list(reasons(sim, 2)) == [(None, None, "dag")]


@pytest.mark.parametrize(
    ("nodes", "dag", "wait", "words"),
    [
        (8, two_stages(conf=EAGER), ("reduce", 2, "inputs"), "inputs are missing"),
        (2, two_stages(conf=EAGER), ("reduce", 2, "container"), "tasks of 'map' go first"),
        (8, two_stages(reducers=None), ("reduce", None, "planning"), "number of tasks"),
        (
            8,
            two_stages(conf={"tez.am.vertex.max-task-concurrency": 1}),
            ("map", 3, "container"),
            "max-task-concurrency lets only 1",
        ),
    ],
)
def test_each_wait_has_its_reason(nodes, dag, wait, words):
    sim = Simulation(nodes=nodes)
    sim.submit(dag)
    sim.run_for(0.5)
    assert words in reasons(sim)[wait]


def test_an_even_job_has_nothing_to_point_out():
    assert found(Simulation().run(two_stages())) == []


def test_a_straggler_is_pointed_out_while_it_runs_and_afterwards():
    sim = Simulation(nodes=8)
    sim.tasks.seconds = lambda a: 30 if is_task(a, "map", 3) else 1
    sim.submit(two_stages())
    sim.run_for(10)
    dag = application(sim).dags[1]
    [running] = found(dag, dag.submitted_at + 10)
    assert running.text.startswith("Task 3 of 'map' has run for ")
    [ended] = found(sim.finish(1))
    assert ended.text.startswith("Task 3 of 'map' worked for 30.0 s")


def test_a_speculative_winner_is_marked():
    sim = Simulation(nodes=8, conf={"tez.am.speculation.enabled": True})
    sim.tasks.seconds = lambda a: 600 if is_task(a, "map", 3, 0) else 1
    dag = sim.run(two_stages(maps=12))
    assert [a.key[2:] for a in dag.vertices["map"] if a.speculative] == [(3, 1)]
    assert [f.text for f in found(dag)] == ["'map' had 1 speculative attempt; 1 won."]


def consumers(movement, *counters):
    """One producer that wrote 1 MiB, and a consumer for each set of counters."""
    plan = {
        "vertices": [{"name": "p"}, {"name": "c", "inputs": [{"edges": [0]}]}],
        "edges": [{"source": 0, "destination": 1, "movement": movement}],
    }
    ends = [{"id": {}, "outputs": [{"size_bytes": 2**20}]}] + [
        {"id": {"vertex": 1, "task": task}, "counters": {f"TaskCounter\t{n}": own[n] for n in own}}
        for task, own in enumerate(counters)
    ]
    dag = DagHistory()
    dag.apply(Record(dag_submitted={"plan": plan}))
    for ended in ends:
        dag.apply(Record(attempt_ended=ended | {"state": "SUCCEEDED"}))
    return dag


def test_skew_and_spills_name_their_task():
    read = [{"SHUFFLE_BYTES_DECOMPRESSED": mib << 20} for mib in (1, 8, 1)]
    read[2]["ADDITIONAL_SPILLS_BYTES_WRITTEN"] = 3 << 20
    skew, spill = found(consumers("SCATTER_GATHER", *read))
    assert "task 1 read 8.0 MiB, 80% of all" in skew.text
    assert (spill.text, spill.attempt.task) == ("1 task of 'c' spilled 3.0 MiB of records.", 2)


def test_a_broadcast_kept_on_disk_is_no_spill():
    on_disk = {"SHUFFLE_BYTES_TO_DISK": 2**20}
    assert found(consumers("BROADCAST", on_disk)) == []
    assert [f.kind for f in found(consumers("SCATTER_GATHER", on_disk))] == ["spill"]
