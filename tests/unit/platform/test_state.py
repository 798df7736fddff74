import subprocess
import sys

import pytest

from minicluster.api.config import Config
from minicluster.api.errors import ClusterUnreachable, InvalidConfig, Refused
from minicluster.launch import cleanup, history, state
from minicluster.launch.cluster import MiniCluster
from minicluster.launch.layout import Run, StateDir, locked
from minicluster.launch.settings import Settings, usable_cpus

STAMP = "1700000000000"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path / "home"))
    StateDir().create()
    return StateDir()


def keep(home, number, size_bytes=0, ended=True):
    folder = home.history / f"application_{STAMP}_{number:04}"
    folder.mkdir()
    (folder / "journal").write_bytes(bytes(size_bytes))
    record = history.ApplicationRecord(folder.name, str(folder), "job", "", submitted_at=1)
    (record.ended("SUCCEEDED", "") if ended else record).write()
    return folder.name


def kept():
    return [int(record.id.rpartition("_")[2]) for record in state.kept_applications()]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"nodes": 0}, "nodes must be"),
        ({"nodes": 2.5}, "nodes must be"),
        ({"nodes": 10**6}, "from 1 to 256"),
        ({"nodes": 2, "racks": 3}, "racks must be"),
        ({"vcores": 0}, "vcores must be"),
        ({"memory_mb": "2g"}, "memory_mb must be"),
        ({"conf": {"yarn.nodemanager.resource.cpu-vcores": 0}}, "vcores must be"),
        ({"conf": {"yarn.nodemanager.resource.memory": 1}}, "Did you mean"),
    ],
)
def test_a_bad_shape_is_refused_before_anything_starts(arguments, words):
    with pytest.raises(InvalidConfig, match=words):
        MiniCluster(**arguments)


def test_node_sizes_come_from_arguments_then_config_then_the_machine():
    memory, vcores = "yarn.nodemanager.resource.memory-mb", "yarn.nodemanager.resource.cpu-vcores"

    def sizes(*arguments):
        conf = Settings.check(None, 1, 1, *arguments).conf
        return conf[vcores], conf[memory]

    assert sizes(None, None, None) == (usable_cpus(), 8192)
    assert sizes(7, None, {vcores: "5", memory: "100"}) == (7, 100)


def test_history_keeps_the_newest_applications_and_all_that_run(home):
    run = Run(home, STAMP)
    run.path.mkdir()
    for number in range(1, 6):
        keep(home, number, ended=number != 1)
    with locked(run.path):
        cleanup.tidy(home, Config({"minicluster.history.max-applications": 2}))
    assert kept() == [1, 4, 5]


@pytest.mark.parametrize(("size_bytes", "expected"), [(400_000, [2, 3]), (2_000_000, [3])])
def test_history_is_bounded_in_bytes_but_keeps_the_last(home, size_bytes, expected):
    for number in (1, 2, 3):
        keep(home, number, size_bytes)
    cleanup.tidy(home, Config({"minicluster.history.max-mb": 1}))
    assert kept() == expected


def test_tidying_leaves_what_is_not_ours(home):
    theirs = [home.runs / "mine", home.history / "application_notes", home.logs / "a.log"]
    for path in theirs:
        path.mkdir()
    keep(home, 1)
    cleanup.tidy(home, Config({"minicluster.history.max-applications": 1}))
    assert all(path.exists() for path in theirs)


def test_an_application_of_a_dead_cluster_is_not_shown_as_running(home):
    assert state.find_application(keep(home, 1, ended=False)).state == "KILLED"


@pytest.mark.parametrize("content", [b"", b"\xff", b"[1]", b'{"version": 99}', b'{"version": 1}'])
def test_an_unreadable_record_does_not_hide_the_others(home, content):
    (home.history / keep(home, 1) / "application.json").write_bytes(content)
    keep(home, 2)
    assert kept() == [2]


def test_what_is_not_found_is_named_with_a_cure(home):
    with pytest.raises(Refused, match="minicluster apps"):
        state.find_application(f"../history/{keep(home, 1)}")
    with pytest.raises(ClusterUnreachable, match="minicluster start --name other"):
        state.find_cluster("other")


def test_finding_or_starting_a_cluster_needs_no_grpc():
    script = "import sys, minicluster.launch.control; assert 'grpc' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
