"""Copy files and folders between the machine and the file system, a piece at a time.

Whatever would stop a copy half way, such as a name that is taken, is looked for before it starts.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from minicluster.dfs import paths
from minicluster.dfs.model import FileStatus, failure
from minicluster.dfs.streams import PIECE_BYTES, Writer

if TYPE_CHECKING:
    from minicluster.dfs.client import Dfs

Progress = Callable[[int, int], object]  # Is told the bytes done, and the total.

_TAKEN = "It already exists. Remove it, choose another path, or ask to overwrite it"


def put(
    dfs: Dfs,
    local: str,
    path: str,
    create: Callable[[str], Writer],
    overwrite: bool,
    progress: Progress | None,
) -> str:
    source, target = Path(os.path.expanduser(local)), paths.url(path)
    source.stat()
    existing = dfs.stat(target)
    if existing.is_folder if existing else path.endswith("/"):
        target = paths.url(f"{target}/{os.path.basename(os.path.abspath(source))}")
        existing = dfs.stat(target)
    plan = {each: paths.url(f"{target}/{each.relative_to(source)}") for each in _walk_local(source)}
    for each, copy in plan.items() if existing else ():
        if old := dfs.stat(copy):
            _check_replaceable(copy, old.is_folder, each.is_dir(), overwrite)
    done, total = 0, sum(each.stat().st_size for each in plan if not each.is_dir())
    buffer = memoryview(bytearray(PIECE_BYTES))
    for each, copy in plan.items():
        if each.is_dir():
            dfs.mkdir(copy)
            continue
        with each.open("rb", 0) as reader, create(copy) as writer:
            while size := reader.readinto(buffer):
                done += writer.write(buffer[:size])
                if progress:
                    progress(done, total)
    return target


def get(dfs: Dfs, path: str, local: str, overwrite: bool, progress: Progress | None) -> str:
    source, target = dfs.status(path), Path(os.path.expanduser(local))
    if target.is_dir() or local.endswith("/"):
        target /= source.name
    plan = {
        each: target / each.path.removeprefix(source.path).lstrip("/") for each in walk(dfs, source)
    }
    for each, copy in plan.items():
        if os.path.lexists(copy) and each.name:
            _check_replaceable(str(copy), copy.is_dir(), each.is_folder, overwrite)
    done, total = 0, sum(each.size_bytes for each in plan)
    for each, copy in plan.items():
        (copy if each.is_folder else copy.parent).mkdir(parents=True, exist_ok=True)
        if each.is_folder:
            continue
        unfinished = copy.with_name(f".minicluster-{os.urandom(8).hex()}")
        try:
            with dfs.open(each.path) as reader, unfinished.open("xb") as writer:
                while piece := reader.read1():
                    done += writer.write(piece)
                    if progress:
                        progress(done, total)
            unfinished.replace(copy)
        finally:
            unfinished.unlink(missing_ok=True)
    return str(target)


def walk(dfs: Dfs, top: FileStatus) -> Iterator[FileStatus]:
    """`top` and all below it, each folder before its content."""
    waiting = [top]
    while waiting:
        yield (status := waiting.pop())
        if status.is_folder:
            waiting += reversed(dfs.ls(status.path))


def _check_replaceable(path: str, is_folder: bool, by_folder: bool, overwrite: bool) -> None:
    if not overwrite:
        raise failure(errno.EEXIST, path, _TAKEN)
    if is_folder != by_folder:
        raise failure(errno.EEXIST, path, "A file and a folder cannot replace each other")


def _walk_local(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed. Only the top may be a pipe."""
    if path.is_dir():
        if (real := path.resolve()) in above:
            raise failure(errno.ELOOP, str(path), "The link leads back to a folder that holds it")
        yield path
        for child in sorted(path.iterdir()):
            yield from _walk_local(child, (*above, real))
    elif above and not path.is_file():
        raise failure(errno.EINVAL, str(path), "Cannot copy a pipe, a device or a broken link")
    else:
        yield path
