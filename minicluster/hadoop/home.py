"""A folder that serves as HADOOP_HOME: a `bin/hadoop` that calls us, and a streaming jar."""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
from pathlib import Path

from minicluster.api.errors import ClusterUnreachable
from minicluster.fs.copying import replacing
from minicluster.hadoop.identity import HADOOP_VERSION
from minicluster.launch.layout import StateDir, home
from minicluster.launch.state import ClusterAddress, read_address

_EMPTY_ZIP = b"PK\x05\x06".ljust(22, b"\0")


def home_of_named(cluster: str) -> Path:
    """There is one for each Python and cluster name, so that none changes under its users."""
    script = _script("--name", cluster)
    StateDir().create()
    return _fill(home() / "hadoop" / hashlib.sha256(script).hexdigest()[:12], script)


def home_of_running(address: ClusterAddress) -> Path:
    """For a cluster that has no name. The folder goes when the cluster stops."""
    for run in StateDir().all_runs():
        if read_address(run) == address:
            return _fill(run.path / "hadoop", _script("--run", run.stamp))
    raise ClusterUnreachable(f"This cluster is not running in {home()}.")


def _script(*options: str) -> bytes:
    """It works from a task too, whatever that task's environment and folder hold."""
    command = shlex.join([sys.executable, "-P", "-m", "minicluster", "hadoop", *options])
    state = shlex.quote(str(home()))
    return os.fsencode(f'#!/bin/sh\nexport MINICLUSTER_HOME={state}\nexec {command} "$@"\n')


def _fill(folder: Path, script: bytes) -> Path:
    # mrjob looks for a jar with such a name.
    jar = folder / f"share/hadoop/tools/lib/hadoop-streaming-{HADOOP_VERSION}.jar"
    for path, content, mode in (jar, _EMPTY_ZIP, 0o644), (folder / "bin/hadoop", script, 0o755):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(str(path)) as file:
            file.write(content)
            os.fchmod(file.fileno(), mode)
    return folder
