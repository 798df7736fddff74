from minicluster.journal.history import DagHistory
from minicluster.rpc.journal_pb2 import Record


def started(task, number, container="c1", **more):
    attempt = {"task": task, "number": number}
    return {"attempt_started": {"id": attempt, "container": container, "node": "n", **more}}


def ended(task, number, state="SUCCEEDED", rows=0, **more):
    attempt = {"task": task, "number": number}
    return {"attempt_ended": {"id": attempt, "state": state, "counters": {"G\trows": rows}, **more}}


def fold(*events):
    history = DagHistory()
    submitted = {"dag_submitted": {"plan": {"vertices": [{"name": "v", "parallelism": 2}]}}}
    for event in (submitted, {"dag_started": {}}, *events):
        history.apply(Record(dag=1, time=1, **event))
    return history


def test_only_the_final_successful_attempt_counts():
    history = fold(
        *(started(0, 0), ended(0, 0, "FAILED", rows=1000)),
        *(started(0, 1, locality="DATA_LOCAL"), ended(0, 1, rows=100)),
        ended(0, 1, "FAILED", cause="OUTPUT_LOST"),
        *(started(0, 2, locality="RACK_LOCAL"), ended(0, 2, rows=10)),
        *(started(1, 0), ended(1, 0, rows=1)),
    )
    assert history.counters["G"]["rows"] == 11
    expected = {
        "TOTAL_LAUNCHED_TASKS": 4,
        "NUM_SUCCEEDED_TASKS": 3,
        "NUM_FAILED_TASKS": 2,
        "RACK_LOCAL_TASKS": 1,
    }
    assert history.vertices["v"].counters["DAGCounter"] == expected
    lost = history.vertices["v"].attempts[1]
    assert (lost.state, lost.cause, lost.counters["G"]["rows"]) == ("FAILED", "OUTPUT_LOST", 100)


def test_a_lost_output_takes_progress_back():
    history = fold(started(0, 0), ended(0, 0), started(1, 0), ended(0, 0, "KILLED"))
    assert history.status().vertices["v"][1:] == (2, 0, 1, 0, 1)


def test_attempts_that_never_ran_are_not_launched():
    returned = {"attempt_returned": {"id": {"task": 0}}}
    history = fold(started(0, 0), returned, ended(1, 0, "KILLED"))
    assert [(a.task, a.node) for a in history.vertices["v"].attempts] == [(1, None)]
    assert history.status().vertices["v"].running == 0
    assert history.counters["DAGCounter"] == {"NUM_KILLED_TASKS": 1}


def test_a_losing_speculation_leaves_the_winner():
    speculated = {"task_speculated": {}}
    history = fold(
        started(0, 0), speculated, started(0, 1), ended(0, 1, rows=5), ended(0, 0, "KILLED")
    )
    assert history.counters["G"]["rows"] == 5
    assert history.counters["TaskCounter"]["NUM_SPECULATIONS"] == 1


def test_work_for_a_container_that_has_worked_before_is_reuse():
    launched = {"container_changed": {"container": "new", "change": "LAUNCHED"}}
    history = fold(launched, started(0, 0, "new"), started(1, 0, "new"), started(1, 1, "held"))
    counters = history.counters["DAGCounter"]
    assert (counters["TOTAL_CONTAINER_REUSE_COUNT"], counters["TOTAL_CONTAINERS_USED"]) == (2, 2)


def test_nothing_runs_in_a_dag_that_has_ended():
    history = fold(started(0, 0), {"dag_finished": {"state": "FAILED"}})
    assert history.status().vertices["v"] == ("KILLED", 2, 0, 0, 0, 1)
