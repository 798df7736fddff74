"""Copy files and folders, within a file system or from one to another.

Whatever would stop a copy half way, such as a name that is taken, is looked for before it starts.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from minicluster.fs import Entry, as_prefix, filesystem
from minicluster.fs.local import leads_back

CHUNK_BYTES = 2**20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
Progress = Callable[[int, int], object]  # Is told the bytes done, and the total.
Create = Callable[[str], AbstractContextManager[BinaryIO]]


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file to write, which appears at `path` only once it is whole."""
    files = filesystem(path)
    unfinished = f"{os.path.dirname(path).removesuffix('/')}/._COPYING_{os.urandom(8).hex()}"
    try:
        with files.create(unfinished) as file:
            yield file
        files.rename(unfinished, path)
    except BaseException as error:
        with suppress(OSError):
            files.remove(unfinished)
        if isinstance(error, OSError) and (error.filename == unfinished or error.errno in _NO_ROOM):
            error.filename = path
        raise


def copy_tree(
    source: str,
    target: str,
    *,
    overwrite: bool = False,
    create: Create = replacing,
    progress: Progress | None = None,
) -> None:
    """Both are absolute. Links are followed, and `overwrite` merges folders."""
    origin, files = filesystem(source), filesystem(target)
    if not (top := origin.stat(source)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source)
    if as_prefix(target).startswith(as_prefix(source)):
        raise OSError(errno.EINVAL, "Cannot be copied into itself", source)
    plan = [(entry, files.absolute(copy)) for entry, copy in _copies(top, target)]
    if files.stat(target):
        for entry, copy in plan:
            # A root has no name of its own to take.
            if entry.name and (old := files.stat(copy)):
                _check_replaceable(old, entry, overwrite)
    elif not files.stat(parent := os.path.dirname(target)):
        files.make_folder(parent, parents=True)

    done, total = 0, sum(entry.size_bytes for entry, _ in plan)
    for entry, copy in plan:
        if entry.kind == "folder":
            files.make_folder(copy)
            continue
        with origin.open(entry.path) as reading, create(copy) as writing:
            while piece := reading.read(CHUNK_BYTES):
                writing.write(piece)
                done += len(piece)
                if progress:
                    progress(done, total)


def _copies(entry: Entry, target: str) -> Iterator[tuple[Entry, str]]:
    """Each folder before its content. Only the top may be a pipe."""
    yield entry, target
    for child in filesystem(entry.path).list(entry.path) if entry.kind == "folder" else ():
        if child.kind == "other":
            raise OSError(errno.EINVAL, "Cannot copy a pipe, a device or a broken link", child.path)
        if leads_back(child):
            raise OSError(errno.ELOOP, "The link leads back to a folder that holds it", child.path)
        yield from _copies(child, f"{target.removesuffix('/')}/{child.name}")


def _check_replaceable(old: Entry, new: Entry, overwrite: bool) -> None:
    if not overwrite:
        cure = "Remove it, choose another path, or ask to overwrite it"
        raise FileExistsError(errno.EEXIST, f"File exists. {cure}", old.path)
    if (old.kind == "folder") != (new.kind == "folder"):
        problem = "A file and a folder cannot replace each other"
        raise FileExistsError(errno.EEXIST, problem, old.path)
