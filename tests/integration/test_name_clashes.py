"""A user's module that has the name of one of our top-level packages."""

import subprocess
import sys

import pytest

JOB = """
import minicluster as mc

def build():
    dag = mc.DAG("job")
    dag.vertex("v", lambda ctx: None, 1)
    return dag
"""
LOCAL = "with mc.Client.local() as client: client.run(build())"
ON_A_CLUSTER = "with mc.MiniCluster(nodes=1) as cluster: cluster.client().run(build())"


def python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("am.py", LOCAL),
        ("am.py", "mc.ShuffleVertexManager()"),
        ("shuffle_handler.py", LOCAL),
        ("task_runtime/__init__.py", LOCAL),
        ("task_runtime/__init__.py", ON_A_CLUSTER),
    ],
)
def test_a_job_beside_such_a_module_is_refused_with_its_path(tmp_path, file, use):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("print('imported')")
    (tmp_path / "job.py").write_text(JOB + use)
    done = python(tmp_path, "job.py")
    assert f"Refused: {tmp_path / file} hides minicluster's own package" in done.stderr
    assert done.stdout == ""


def test_a_job_file_of_such_a_name_is_refused(tmp_path):
    (tmp_path / "am.py").write_text(JOB)
    done = python(tmp_path, "-P", "-m", "minicluster", "submit", "--local", "am.py")
    assert done.returncode == 2
    assert "am.py hides minicluster's own package 'am'. Rename it" in done.stderr
