"""The production master under seeded faults. A failing test's seed replays it."""

import os

import pytest
from support.chaos import Chaos

from am.core import attempts, dag, pool, preemption, recovery, routing
from minicluster.journal.history import FINAL_STATES

SEEDS = int(os.environ.get("SIMULATED_SEEDS", "300"))
ONCE_FAILED = {1233, 1786, 3344, 9964}


@pytest.mark.parametrize("seed", sorted({*range(SEEDS), *ONCE_FAILED}))
def test_invariants_hold_under_faults(seed):
    histories = Chaos(seed).run()
    assert all(history.state in FINAL_STATES for history in histories)


def test_a_seed_replays_exactly():
    first, second = Chaos(7), Chaos(7)
    first.run()
    second.run()
    assert first.cluster.journal == second.cluster.journal


def nothing(*arguments):
    return []


BUGS = {
    "readers of an old version are not run again": (
        lambda patch: patch.setattr(routing, "stale_readers", nothing),
        "Versions are mixed",
    ),
    "a producer waits behind its consumers": (
        lambda patch: patch.setattr(preemption, "make_room", nothing),
        "stuck",
    ),
    "idle containers are kept for ever": (
        lambda patch: patch.setattr(pool.Pool, "_expire", nothing),
        "leaked",
    ),
    "a replay skips lost nodes": (
        lambda patch: patch.delitem(recovery._APPLY, "node_changed"),
        "replay gives another state",
    ),
    "a finished commit is not replayed": (
        lambda patch: patch.delitem(recovery._APPLY, "commit_finished"),
        "committed twice",
    ),
    "a vertex stays succeeded when a task runs again": (
        lambda patch: patch.setattr(dag.DagRun, "task_reopened", nothing),
        "miscounts",
    ),
    "consumers never get a tolerated failure's empty output": (
        lambda patch: patch.setattr(attempts, "publish_nothing", nothing),
        "stuck",
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_invariants_catch_a_broken_core(bug, monkeypatch):
    plant, symptom = BUGS[bug]
    plant(monkeypatch)
    symptoms = []
    for seed in range(2000):
        try:
            Chaos(seed).run()
        except AssertionError as error:
            symptoms.append(str(error))
            if symptom in symptoms[-1]:
                return
    pytest.fail(f"No seed showed {symptom!r}, only {symptoms}.")
