"""Jobs on a real Ray cluster. The tests are in `inside.py`, which runs in namespaces of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import minicluster as mc
from benchmarks import isolated_ray


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("network", os.environ.get("RAY_TEST_NETWORKS", "apart").split())
def test_jobs_run_on_three_ray_nodes(network):
    """RAY_TEST_NETWORKS="apart loopback" also runs them with all nodes on one address."""
    if obstacle := isolated_ray.obstacle():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(obstacle)
    inside = str(Path(__file__).with_name("inside.py"))
    with isolated_ray.scratch_folder() as scratch:
        options = ["-q", "--tb=short", "--durations=0", "-p", "no:cacheprovider"]
        command = [sys.executable, "-m", "pytest", *options, inside]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = isolated_ray.run(command, scratch, {"RAY_NETWORK": network}, **output)
    print(done.stdout)
    assert done.returncode == 0


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(mc.Refused, match=r"pip install 'minicluster\[ray\]'"):
        mc.Client.ray("127.0.0.1:1")


def test_ray_is_not_started_outside_the_namespaces():
    with pytest.raises(RuntimeError, match="only inside"):
        isolated_ray.RayCluster(1, apart=False)
