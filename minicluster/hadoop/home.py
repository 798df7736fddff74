"""A folder that serves as HADOOP_HOME: a `bin/hadoop` that calls us, and a streaming jar."""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
from pathlib import Path

from minicluster.fs.copying import replacing
from minicluster.launch.layout import home

# The release whose behaviour is followed. Clients choose their options by it.
HADOOP_VERSION = "3.3.6"

_EMPTY_ZIP = b"PK\x05\x06".ljust(22, b"\0")


def make_home(cluster: str) -> Path:
    """There is one for each Python and cluster name, so that none changes under its users."""
    command = [sys.executable, "-P", "-m", "minicluster", "hadoop", "--name", cluster]
    script = os.fsencode(
        f'#!/bin/sh\nMINICLUSTER_HOME={shlex.quote(str(home()))} exec {shlex.join(command)} "$@"\n'
    )
    # mrjob puts the path in a shell script, and looks for the jar by its name.
    folder = home() / "hadoop" / hashlib.sha256(script).hexdigest()[:12]
    jar = folder / f"share/hadoop/tools/lib/hadoop-streaming-{HADOOP_VERSION}.jar"
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, content in (jar, _EMPTY_ZIP), (folder / "bin/hadoop", script):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(str(path)) as file:
            file.write(content)
            os.fchmod(file.fileno(), 0o644 if path is jar else 0o755)
    return folder
