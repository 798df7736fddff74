"""`verify`, with default settings, finds each planted bug and says what it is."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import gallery
from support.jobs import one_vertex

import minicluster as mc
from minicluster.testing import Difference, verify
from minicluster.testing.module_state import ForgetfulClient

# The smallest conditions, the first vertex that differs, words of the cause, the suspect line.
BUGS = {
    "module_global": (["more-tasks@read", "one-container"], "read", "module global", "SEEN.add"),
    "class_attribute": (["one-container"], "fold", "class attribute", "last += 1"),
    "global_in_a_single_task": (["one-container-twice"], "read", "module global", "TOTALS[shop]"),
    "class_list_of_an_instance": (["one-container-twice"], "read", "class attribute", "extend"),
    "registry_as_a_channel": (["one-container"], "fold", "ctx.registry", "get_or_create"),
    "hash_partitioner": (
        ["more-tasks@read", "fresh-interpreter@read"],
        "fold",
        "partitioner uses hash()",
        "hash(word)",
    ),
    "round_robin": (["partitioner@read"], "fold", "key alone", "next(turns)"),
    "batches_dealt_out": (["partitioner@read"], "fold", "key alone", "np.arange"),
    "address_partitioner": (["partitioner@read"], "fold", "key alone", "id(word)"),
    "order_of_a_set": (["fresh-interpreter@read"], "read", "order of a set", "join(set("),
    "mean_of_means": (["combiner-never@read"], "fold", "associative", "def mean"),
    "counting_combiner": (["combiner-many@read"], "fold", "its own results", "def how_many"),
    "key_changing_combiner": (["combiner-never@read"], "fold", "a value like", "as_in_hadoop"),
    "first_value": (["value-order-reversed@fold"], "fold", "value order", "next(amounts)"),
    "floats_that_cancel": (["value-order-reversed@fold"], "fold", "round differently", "total +="),
    "unseeded_sample": (["repeat"], "read", "unseeded", "random.random()"),
    "timestamps": (["repeat"], "fold", "clock", "time.time()"),
    "todays_date": (["later@read"], "read", "clock", "date.today()"),
    "host_name": (["other-host@read"], "read", "host name", "gethostname"),
    "unshipped_file": ([], "read", "closed.txt was not shipped", ""),
    "file_beside_the_code": ([], "read", "jobs.py was not shipped", "read_text"),
    "file_read_by_arrow": ([], "read", "jobs.py was not shipped", "read_csv"),
    "module_found_by_its_path": ([], "read", "jobs.py was not shipped", "import_module"),
    "total_handed_over_in_a_file": ([], "fold", "pass data through total.txt", "write_text"),
    "rejects_kept_in_a_global": ([], "read", "your process never sees", "REJECTS.append"),
    "ledger": (["retry@read"], "fold", "not idempotent: it appends to ledger.txt", 'open("a")'),
    "attempt_in_the_output": (["retry@read"], "read", "not idempotent", "ctx.attempt"),
    "a_key_per_batch": (["small-batches@fold"], "fold", "where batches end", "batches()"),
    "whole_list_in_one_task": (["one-task@read"], "read", "divided among tasks", "distinct"),
    "header_skipped_by_every_task": (["more-tasks@read"], "read", "among tasks", "def body"),
    "setting_made_at_run_time": (["local"], "read", "set at run time", '["rate"] = 3'),
    "variable_set_while_building": (["local"], "read", "environment", "GALLERY_RATE"),
}
# These take long, and another bug takes the same path.
SLOW_TWINS = {"class_attribute", "order_of_a_set", "setting_made_at_run_time"}
LONG_RUN = "VERIFY_SEEDS" in os.environ


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GALLERY_RATE", "1")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(gallery.SETTINGS, "rate", 1)


@pytest.mark.parametrize("bug", [bug for bug in BUGS if LONG_RUN or bug not in SLOW_TWINS])
def test_a_planted_bug_is_found_and_explained(bug):
    conditions, vertex, cause, line = BUGS[bug]
    with pytest.raises(Difference) as raised:
        verify(getattr(gallery, bug))
    finding = raised.value.finding
    assert (finding.conditions, finding.vertex) == (conditions, vertex)
    assert cause in finding.cause
    assert line in "".join(finding.lines[:1])


def test_a_scratch_file_that_tasks_share_is_found_whether_or_not_they_race():
    with pytest.raises(Difference, match=r"Several tasks write scratch\.txt"):
        verify(gallery.one_scratch_file, runs=0, skip=["fresh-interpreter"])


def test_every_planted_bug_passes_a_plain_local_run():
    for bug in BUGS:
        with ForgetfulClient.local(network=False) as client:
            assert client.run(getattr(gallery, bug)()).collected("out")


def test_a_seed_gives_the_same_shuffle_again():
    def records(seed):
        with pytest.raises(Difference) as raised:
            verify(gallery.first_value, seed=seed, only=["value-order-shuffled"])
        return raised.value.finding.extra

    assert records(1) == records(1) != records(2)


def test_a_fault_plan_is_narrowed_to_the_fault_that_matters():
    others = ["retry", "one-container", "fresh-interpreter", "value-order", "spills", "local"]
    with pytest.raises(Difference) as raised:
        verify(gallery.attempt_in_the_output, skip=others, runs=10)
    (fault,) = raised.value.finding.conditions
    assert "('read'" in fault or fault.startswith("Kill")
    assert "not idempotent" in str(raised.value)


def test_a_job_that_fails_everywhere_raises_its_own_error():
    with pytest.raises(mc.DAGFailed, match="ZeroDivisionError"):
        verify(lambda: one_vertex(lambda ctx: 1 / 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip": ["value"], "only": ["nothing"]}, "no condition 'nothing'"),
        ({"only": ["spills@raed"]}, "no vertex 'raed'"),
        ({"may_differ": ["uot"]}, "no sink or counter. There are out"),
        ({"runs": -1}, "runs is a whole number"),
    ],
)
def test_a_mistyped_option_is_refused(options, message):
    with pytest.raises(mc.Refused, match=message):
        verify(gallery.first_value, **options)


def test_the_command_prints_a_command_that_replays_the_difference():
    def minicluster(*words):
        command = [sys.executable, "-m", "minicluster", *words]
        return subprocess.run(command, capture_output=True, text=True)

    Path("my job.py").write_text(Path(gallery.__file__).read_text())
    found = minicluster("verify", "--seed", "7", "my job.py:first_value")
    assert found.returncode == 1
    assert "DIFFERS  value-order-reversed" in found.stderr
    assert "- ('shop-0', 1)" in found.stdout
    _, *replay = shlex.split(found.stdout.partition("Replay:")[2])

    again = minicluster(*replay, "--json")
    assert again.returncode == 1
    assert json.loads(again.stdout)["difference"]["conditions"] == ["value-order-reversed@fold"]
    assert minicluster(*replay, "--may-differ", "out.value").returncode == 0
