"""`format_1/` is a history folder in format 1. Never regenerate it: it stands for users' files."""

import os
import shutil
from pathlib import Path

import pytest

from minicluster.journal.application import ApplicationHistory
from minicluster.journal.file import JournalWriter, read_journal
from minicluster.journal.logs import attempt_output
from minicluster.journal.trace import trace_of
from minicluster.launch import state
from minicluster.web.applications import Application
from minicluster.web.report import report_of

SAMPLE = Path(__file__).with_name("format_1")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "copy")


def test_format_1_still_opens():
    application = Application(str(SAMPLE))
    dag = application.dag(1)
    assert (application.record.state, application.notice) == ("SUCCEEDED", "")
    assert (dag.name, dag.state, list(dag.vertices)) == ("sample", "SUCCEEDED", ["emit", "add"])
    attempts = dag.vertices["emit"].attempts
    assert [(a.task, a.number, a.state, a.cause) for a in attempts] == [
        (0, 0, "KILLED", "NODE_FAILED"),
        (0, 1, "SUCCEEDED", None),
        (1, 0, "FAILED", "APPLICATION_ERROR"),
        (1, 1, "SUCCEEDED", None),
    ]
    assert (dag.counters["Sample"]["rows"], dag.carried(0).records) == (20, 20)
    assert [event.text for event in application.history.events] == ["node-2 was lost"]
    assert [fault.nodes for fault in dag.faults] == [("node-2",)]
    printed = [attempt_output(str(SAMPLE), attempt)["stdout"] for attempt in attempts]
    assert printed == ["emit 0.0\n", "emit 0.1\n", "emit 1.0\n", "emit 1.1\n"]


def test_cut_anywhere_it_opens_and_says_so(folder):
    whole = (folder / "journal-1").read_bytes()
    records = read_journal(str(folder)).records
    ends = [len(whole) - sum(8 + len(r) for r in records[n:]) for n in range(len(records))]
    for length in [0, 10, *ends, *(end + 5 for end in ends)]:
        (folder / "journal-1").write_bytes(whole[:length])
        application = Application(str(folder))
        assert "truncated" in application.notice, length
        dags = list(application.history.dags.values())
        assert {dag.state for dag in dags} <= {"UNKNOWN", "SUCCEEDED"}
        assert "journal is truncated" in report_of(application)
        trace_of(application.history, dags, application.now)


def test_a_journal_races_only_while_it_grows_fast(folder, monkeypatch):
    running = state.ApplicationRecord("id", str(folder), "name", "", 0)
    monkeypatch.setattr(state, "application_at", lambda folder: running)
    application = Application(str(folder))
    os.truncate(folder / "journal-1", 2**28)
    assert [application.is_racing(), application.is_racing()] == [True, False]


def test_a_follower_sees_each_record_once_across_torn_writes_and_masters(tmp_path):
    whole = (SAMPLE / "journal-1").read_bytes()
    follower = ApplicationHistory(str(tmp_path))
    for length in [*range(0, len(whole), 97), len(whole)]:
        (tmp_path / "journal-1").write_bytes(whole[:length])
        follower.refresh()
    expected = Application(str(SAMPLE)).dag(1).counters
    assert follower.dags[1].counters == expected
    JournalWriter(str(tmp_path), 2).close()
    follower.refresh()
    assert (follower.epoch, follower.dags[1].counters) == (2, expected)
