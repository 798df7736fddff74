"""Scratch folders beside a job's output, and their removal however the application ends.

A committer claims a folder before creating it. Whoever removes an application's staging folder
calls `sweep` first, so that not even SIGKILL leaves partial output among the user's files.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from pathlib import Path

# Where in the scratch folder a commit puts the output that it replaces.
REPLACED = "replaced"
_CLAIMS = "scratch-claims"


def _claim_file(staging_dir: str, scratch: str) -> Path:
    return Path(staging_dir, _CLAIMS, os.path.basename(scratch))


def claim(staging_dir: str, scratch: str, destination: str) -> None:
    """The last component of `scratch` must be unique in the application."""
    file = _claim_file(staging_dir, scratch)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps([scratch, destination]))


def release(staging_dir: str, scratch: str, destination: str) -> None:
    """Remove the folder. If a commit stopped half way, the old output goes back first."""
    replaced = os.path.join(scratch, REPLACED)
    if os.path.lexists(replaced) and not os.path.lexists(destination):
        os.rename(replaced, destination)
    shutil.rmtree(scratch, ignore_errors=True)
    _claim_file(staging_dir, scratch).unlink(missing_ok=True)


def sweep(staging_dir: str) -> None:
    """Release every claim. Call it only once the application's processes are gone."""
    for file in Path(staging_dir, _CLAIMS).glob("*"):
        # A torn claim was never acted on.
        with contextlib.suppress(ValueError, OSError):
            release(staging_dir, *json.loads(file.read_text()))
