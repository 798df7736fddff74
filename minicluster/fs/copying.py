"""Copy files and folders, within a file system or from one to another."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from minicluster.fs import as_prefix, filesystem

CHUNK_BYTES = 2**20


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file to write, which appears at `path` only once it is whole."""
    files = filesystem(path)
    unfinished = f"{os.path.dirname(path).removesuffix('/')}/._COPYING_{os.urandom(8).hex()}"
    try:
        with files.create(unfinished) as file:
            yield file
        files.rename(unfinished, path)
    except BaseException:
        with suppress(OSError):
            files.remove(unfinished)
        raise


def copy_tree(source: str, target: str, *, overwrite: bool = False) -> None:
    """Both are absolute, and the parent of `target` exists. `overwrite` merges folders."""
    origin, files = filesystem(source), filesystem(target)
    entry, existing = origin.stat(source), files.stat(target)
    if entry is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source)
    if as_prefix(target).startswith(as_prefix(source)):
        raise OSError(errno.EINVAL, "Cannot be copied into itself", source)
    if existing and not (overwrite and (existing.kind == "folder") == (entry.kind == "folder")):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
    if entry.kind != "folder":
        with origin.open(source) as reading, replacing(target) as writing:
            shutil.copyfileobj(reading, writing, CHUNK_BYTES)
        return
    children = origin.list(source)
    files.make_folder(target)
    for child in children:
        if child.kind == "other":
            raise OSError(errno.EINVAL, "Is a pipe, a device or a broken link", child.path)
        copy_tree(child.path, f"{target}/{child.name}", overwrite=overwrite)
