"""`hdfs:///` paths: the file system of the cluster that this code is working for.

A container works for its own cluster. A client may have several, and says which with `using`.
"""

from __future__ import annotations

import contextlib
import fnmatch
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, BinaryIO, cast

from minicluster.api.errors import InvalidDAG
from minicluster.dfs import paths
from minicluster.fs.interface import WILDCARD, Block, Entry, FileSystem

if TYPE_CHECKING:
    from minicluster.api.config import Config
    from minicluster.api.hosting import ContainerContext
    from minicluster.dfs.client import Dfs
    from minicluster.dfs.model import FileStatus
    from minicluster.launch.state import ClusterAddress

# A function, so that a job which uses no such path imports no client.
Connect = Callable[[], "Dfs"]

_of_thread: ContextVar[Connect | None] = ContextVar("dfs", default=None)
_of_process: Connect | None = None


@contextlib.contextmanager
def using(connect: Connect | None) -> Iterator[None]:
    """For this thread, within the `with`."""
    before = _of_thread.set(connect)
    try:
        yield
    finally:
        _of_thread.reset(before)


def use(connect: Connect) -> None:
    """For the whole process, from now on."""
    global _of_process
    _of_process = connect


def current() -> Dfs:
    return connector()()


def connector() -> Connect:
    return _of_thread.get() or _of_process or _no_cluster


def _no_cluster() -> Dfs:
    raise InvalidDAG(
        "An hdfs:/// path needs a cluster, and local mode has none. "
        "Run the job on a cluster, or give a local path."
    )


def of_cluster(address: ClusterAddress) -> Dfs:
    from minicluster.api.config import Config
    from minicluster.dfs.client import Dfs, Site

    return Dfs.at(address.webhdfs_url, address.token, Site(Config(address.conf)))


def use_in_container(
    container: ContainerContext,
    conf: Config,
    count: Callable[[str, int], object] = lambda name, size_bytes: None,
    tick: Callable[[], object] = lambda: None,
) -> None:
    def connect() -> Dfs:
        from minicluster.dfs.client import Dfs, Site
        from minicluster.rpc import tokens

        token = tokens.for_file_system(container.app_id, container.app_secret)
        site = Site(conf, container.node, container.network, count, tick)
        return Dfs.at(container.name_node, token, site)

    if container.name_node:
        use(connect)


class ClusterFileSystem(FileSystem):
    preload = ("minicluster.dfs.client",)

    def absolute(self, path: str) -> str:
        return paths.url(path)

    def absolute_pattern(self, pattern: str) -> str:
        return paths.url(pattern)

    def stat(self, path: str) -> Entry | None:
        status = current().stat(path)
        return _entry(status) if status else None

    def list(self, folder: str) -> Sequence[Entry]:
        return [_entry(status) for status in current().ls(folder)]

    def glob(self, pattern: str) -> Sequence[Entry]:
        return [_entry(status) for status in glob(current(), pattern)]

    def open(self, path: str) -> BinaryIO:
        return cast("BinaryIO", current().open(path))

    def create(self, path: str) -> BinaryIO:
        return cast("BinaryIO", current().create(path, overwrite=True, parents=False))

    def append(self, path: str, data: bytes) -> None:
        current().append(path, data)

    def make_folder(self, path: str, *, parents: bool = False) -> None:
        current().mkdir(path, parents=parents)

    def rename(self, source: str, target: str) -> None:
        current().rename(source, target, overwrite=True)

    def remove(self, path: str) -> None:
        current().rm(path, recursive=True, missing_ok=True)

    def blocks(self, path: str) -> Sequence[Block]:
        return [Block(b.offset, b.nodes) for b in current().blocks(path, fresh=False)]

    def note_scratch(self, scratch: str, destination: str) -> None:
        current().call("claim", paths.url(scratch), paths.url(destination))


def _entry(status: FileStatus) -> Entry:
    return Entry(
        status.path,
        "folder" if status.is_folder else "file",
        status.size_bytes,
        modified=status.modified_ms / 1000,
        replication=status.replication,
    )


def glob(dfs: Dfs, pattern: str) -> list[FileStatus]:
    return sorted(set(_matches(dfs, dfs.status("/"), paths.names(pattern))))


def _matches(dfs: Dfs, top: FileStatus, steps: Sequence[str]) -> Iterator[FileStatus]:
    """As Python's glob: a wildcard matches no leading dot."""
    if not steps:
        yield top
    elif top.is_folder and not WILDCARD.search(steps[0]):
        if child := dfs.stat(f"{top.path}/{steps[0]}"):
            yield from _matches(dfs, child, steps[1:])
    elif steps[0] == "**" and (top.is_folder or len(steps) == 1):
        yield from _matches(dfs, top, steps[1:])
        for child in dfs.ls(top.path) if top.is_folder else ():
            if not child.name.startswith("."):
                yield from _matches(dfs, child, steps)
    elif top.is_folder:
        for child in dfs.ls(top.path):
            is_hidden = child.name.startswith(".") and not steps[0].startswith(".")
            if not is_hidden and fnmatch.fnmatchcase(child.name, steps[0]):
                yield from _matches(dfs, child, steps[1:])
