"""Far past a limit, the refusal comes within bounded memory and time, and is short."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "support/past_limits.py"
REFUSALS = {
    "the_cap_itself": "The cap holds",
    "vertices": "limit of 10,000 vertices",
    "edges": "limit of 50,000 edges",
    "tasks": "1,000,000",
    "plan": "limit is 32 MiB",
    "event": "limit of 4,194,304",
    "report": "limit is 16,777,216",
    "line": "256 MiB",
    "csv_field": "never closes",
    "json_line": "256 MiB",
    "scripts_line": "a line of over 256 MiB",
    "record": "limit of 128 MB",
    "counters": "Too many counter",
    "counter_groups": "Too many counter groups",
    "logs": "printing over 268,435,456 bytes",
}


@pytest.mark.parametrize("name", REFUSALS)
def test_the_refusal_comes_before_a_cap_is_met(name, tmp_path):
    env = os.environ | {"MINICLUSTER_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-P", SCRIPT, name]
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=90
    )
    for large in (*tmp_path.glob("sparse"), *tmp_path.glob("home/history/*/logs/*/stdout")):
        large.unlink()
    assert done.returncode == 0, done.stderr
    assert REFUSALS[name] in done.stdout
    assert len(done.stdout) < 10_000
