"""`minicluster dfs`, and what `submit` says about locality."""

import json
import re
import subprocess
import sys

import pytest

from minicluster.launch import control


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(line, code=0, stdin=""):
        command = [sys.executable, "-m", "minicluster", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        return done

    monkeypatch.setenv("MINICLUSTER_HOME", str(tmp_path / "home"))
    yield run
    control.stop_cluster("other")


def test_a_file_goes_in_through_a_job_and_out(run, tmp_path):
    control.start_cluster("other", nodes=2)
    (tmp_path / "text").write_text("to be or not to be\n" * 150)
    run("dfs put --name other --block-size 1k --replication 1 text /in/")
    run("dfs --name other put - /in/piped", stdin="or\n")
    assert "File exists" in run("--name other dfs put text /in", 2).stderr
    blocks = json.loads(run("dfs blocks --name other --json /in/text").stdout)
    assert [(b["offset"], len(b["nodes"])) for b in blocks] == [(0, 1), (1024, 1), (2048, 1)]
    said = run("submit --name other wordcount hdfs:///in hdfs:///out").stderr
    assert re.match(
        r"Locality: \d of 4 tasks data-local .* over the network", said.splitlines()[-1]
    )
    assert run("dfs cat --name other /out").stdout == "be\t300\nnot\t150\nor\t151\nto\t300\n"
    run("dfs get --name other /out")
    assert (tmp_path / "out/_SUCCESS").exists()
    assert "Give -r" in run("dfs rm --name other /out", 2).stderr
    run("dfs rm --name other -r /o* /in/text")
    listed = json.loads(run("dfs ls --name other -R --json").stdout)
    assert [entry["path"] for entry in listed] == ["hdfs:///in", "hdfs:///in/piped"]


def test_no_output_is_left_on_a_temporary_cluster(run, tmp_path):
    (tmp_path / "text").write_text("words")
    assert "would be lost" in run("submit wordcount text hdfs:///out", 2).stderr
    run("dfs ls", 3)
