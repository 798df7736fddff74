"""Scratch folders beside a job's output, and their removal however the application ends.

A committer claims a folder before creating it. Whoever removes an application's staging folder
calls `sweep` first, so that not even SIGKILL leaves partial output among the user's files.
"""

from __future__ import annotations

import contextlib
import json
import os

from minicluster.fs import filesystem
from minicluster.fs.copying import replacing

# Where a commit puts the output that it replaces: in its master's folder in the scratch folder.
REPLACED = "replaced"
_CLAIMS = "scratch-claims"


def _claim_file(staging_dir: str, scratch: str) -> str:
    return os.path.join(staging_dir, _CLAIMS, os.path.basename(scratch))


def claim(staging_dir: str, scratch: str, destination: str) -> None:
    """The last component of `scratch` must be unique in the application."""
    file = _claim_file(staging_dir, scratch)
    filesystem(file).make_folder(os.path.dirname(file))
    # By rename, since a recovered master claims again and must not tear the first claim.
    with replacing(file) as draft:
        draft.write(json.dumps([scratch, destination]).encode())
    filesystem(scratch).note_scratch(scratch, destination)


def undo(scratch: str, destination: str) -> None:
    """Remove the folder. If a commit stopped half way, the old output goes back first."""
    files = filesystem(scratch)
    if files.is_object_store:
        from minicluster.fs.publishing import Publication

        Publication(scratch, destination).undo()
    else:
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
        filesystem(staging_dir).remove(_claim_file(staging_dir, scratch))


def sweep(staging_dir: str) -> None:
    """Release every claim. Call it only once the application's processes are gone."""
    files, claims = filesystem(staging_dir), os.path.join(staging_dir, _CLAIMS)
    for file in files.list(claims) if files.stat(claims) else ():
        # A torn claim was never acted on. A cluster's file system may have stopped already.
        with contextlib.suppress(ValueError, OSError):
            release(staging_dir, *json.loads(files.read(file.path)))
