import os
import subprocess

import pytest


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hadoop(cluster, monkeypatch):
    """Calls `$HADOOP_HOME/bin/hadoop`, as a user with a home folder of this test's own."""
    monkeypatch.setenv("HADOOP_HOME", str(home := cluster.hadoop_home))
    monkeypatch.setenv("HADOOP_USER_NAME", f"u{os.urandom(4).hex()}")

    def call(*words, code=0, stdin=b""):
        done = subprocess.run([home / "bin/hadoop", *words], input=stdin, capture_output=True)
        assert done.returncode == code, done.stderr.decode()
        return (done.stdout + done.stderr).decode(errors="surrogateescape")

    return call
