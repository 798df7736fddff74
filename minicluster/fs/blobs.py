"""Bytes that travel inside a message when small, and through the staging folder when not."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable

from minicluster.fs import filesystem
from minicluster.rpc.plan_pb2 import Blob

INLINE_LIMIT_BYTES = 64 * 1024
# Up to here, a path would be no shorter.
_ALWAYS_INLINE_BYTES = 128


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


class Packer:
    """Makes the blobs of one message. Small ones go inline, until they fill `room_bytes`."""

    def __init__(self, room_bytes: int, stage: Callable[[bytes], str]) -> None:
        self._room_bytes = room_bytes
        self._stage = stage
        # A large DAG repeats the same few plugins thousands of times.
        self._stage_small = functools.lru_cache(stage)

    def pack(self, data: bytes) -> Blob:
        if len(data) > INLINE_LIMIT_BYTES:
            return Blob(path=self._stage(data))
        if len(data) > max(_ALWAYS_INLINE_BYTES, self._room_bytes):
            return Blob(path=self._stage_small(data))
        self._room_bytes -= len(data)
        return Blob(inline=data)


def fetch(blob: Blob) -> bytes:
    return filesystem(blob.path).read(blob.path) if blob.path else blob.inline
