"""Scratch folders beside a job's output, and their removal however the application ends.

A committer claims a folder before creating it. Whoever removes an application's staging folder
calls `sweep` first, so that not even SIGKILL leaves partial output among the user's files.
"""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path

from minicluster.fs import filesystem

# Where a commit puts the output that it replaces: in its master's folder in the scratch folder.
REPLACED = "replaced"
_CLAIMS = "scratch-claims"


def _claim_file(staging_dir: str, scratch: str) -> Path:
    return Path(staging_dir, _CLAIMS, os.path.basename(scratch))


def claim(staging_dir: str, scratch: str, destination: str) -> None:
    """The last component of `scratch` must be unique in the application."""
    file = _claim_file(staging_dir, scratch)
    file.parent.mkdir(exist_ok=True)
    # By rename, since a recovered master claims again and must not tear the first claim.
    draft = file.with_name(f"{file.name}.{os.urandom(4).hex()}")
    draft.write_text(json.dumps([scratch, destination]))
    draft.replace(file)
    filesystem(scratch).note_scratch(scratch, destination)


def undo(scratch: str, destination: str) -> None:
    """Remove the folder. If a commit stopped half way, the old output goes back first."""
    files = filesystem(scratch)
    with contextlib.suppress(FileNotFoundError):
        for folder in files.list(scratch):
            replaced = f"{folder.path}/{REPLACED}"
            if files.stat(replaced) and not files.stat(destination):
                files.rename(replaced, destination)
    files.remove(scratch)


def release(staging_dir: str, scratch: str, destination: str) -> None:
    undo(scratch, destination)
    # An attempt that is still being stopped may have added a file. Then the sweep tries again.
    if not filesystem(scratch).stat(scratch):
        _claim_file(staging_dir, scratch).unlink(missing_ok=True)


def sweep(staging_dir: str) -> None:
    """Release every claim. Call it only once the application's processes are gone."""
    for file in Path(staging_dir, _CLAIMS).glob("*"):
        # A torn claim was never acted on. A cluster's file system may have stopped already.
        with contextlib.suppress(ValueError, OSError):
            release(staging_dir, *json.loads(file.read_text()))
