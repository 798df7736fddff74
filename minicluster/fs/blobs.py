"""Bytes that travel inside a message when small, and through the staging folder when not."""

from __future__ import annotations

import os

from minicluster.fs import filesystem
from minicluster.rpc.plan_pb2 import Blob

INLINE_LIMIT_BYTES = 64 * 1024


def dag_folder(staging_dir: str, dag: int) -> str:
    """Where one DAG's bulk data goes. The client removes it once it holds the results."""
    return os.path.join(staging_dir, f"dag-{dag}")


def stage(data: bytes, folder: str) -> str:
    """Write `data` to a new file in `folder`, and return its path."""
    files, path = filesystem(folder), os.path.join(folder, os.urandom(12).hex())
    # Not its parents: nothing may bring back the staging folder of an ended application.
    files.make_folder(folder)
    files.write(path, data)
    return path


def store(data: bytes, folder: str) -> Blob:
    return Blob(inline=data) if len(data) <= INLINE_LIMIT_BYTES else Blob(path=stage(data, folder))


def fetch(blob: Blob) -> bytes:
    return filesystem(blob.path).read(blob.path) if blob.path else blob.inline
