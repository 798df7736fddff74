"""The file system as a program uses it: `cluster.dfs`."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from minicluster.api.config import Config, locality
from minicluster.api.errors import ClusterUnreachable
from minicluster.dfs import paths
from minicluster.dfs.model import BlockLocation, FileStatus, failure
from minicluster.dfs.replicas import Site
from minicluster.dfs.requests import NoAnswer, Request
from minicluster.dfs.streams import Call, Reader, Writer
from minicluster.fs import copying, hdfs
from minicluster.fs.local import LocalFileSystem

__all__ = ["Dfs", "Site"]

LocalPath = str | os.PathLike[str]

_NAME_NODE_TIMEOUT_S = 60


class NameNodeLink:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._token = token

    def call(self, name: str, *arguments: Any, fresh: bool = False) -> Any:
        call = {"name": name, "arguments": arguments, "fresh": fresh}
        body = json.dumps(call | {"request": os.urandom(8).hex()}).encode()
        try:
            return self._post("/rpc", body)
        except ClusterUnreachable as error:
            if isinstance(error.__cause__ and error.__cause__.__cause__, TimeoutError):
                raise
            return self._post("/rpc", body)  # If the name node has died, this starts another.

    def append(self, path: str, data: bytes) -> None:
        self._post(f"/append?path={quote(path)}", data)

    def _post(self, target: str, body: bytes) -> Any:
        try:
            with Request(
                self._url, "POST", target, self._token, _NAME_NODE_TIMEOUT_S, body=body
            ) as request:
                return json.loads(request.reply())
        except NoAnswer as error:
            problem = f"The name node at {error}. Is the cluster still running?"
            raise ClusterUnreachable(problem) from error


class Dfs:
    """A path is `hdfs:///a/b`, `/a/b` or `a/b`. Failures are raised as the matching OSError.

    Any number of threads may share it. A file appears whole, when it is closed, or not at all.
    """

    def __init__(
        self, call: Call, site: Site, append: Callable[[str, bytes], None] | None = None
    ) -> None:
        self.call = call
        self._site = site
        self._append = append

    @classmethod
    def at(cls, url: str, token: str, site: Site) -> Dfs:
        link = NameNodeLink(url, token)
        return cls(link.call, site, link.append)

    def with_conf(self, overrides: Config) -> Dfs:
        return Dfs(self.call, self._site._replace(conf=self._site.conf | overrides), self._append)

    def stat(self, path: str) -> FileStatus | None:
        """None if there is nothing at `path`."""
        fields = self.call("stat", paths.url(path))
        return FileStatus(*fields) if fields else None

    def status(self, path: str) -> FileStatus:
        if status := self.stat(path):
            return status
        raise failure(errno.ENOENT, paths.url(path))

    def exists(self, path: str) -> bool:
        return self.stat(path) is not None

    def ls(self, path: str = "/") -> list[FileStatus]:
        """In name order. A file lists itself."""
        return [FileStatus(*fields) for fields in self.call("list", paths.url(path))]

    def walk(self, top: FileStatus) -> Iterator[FileStatus]:
        """`top` and all below it, each folder before its content."""
        waiting = [top]
        while waiting:
            yield (status := waiting.pop())
            if status.is_folder:
                waiting += reversed(self.ls(status.path))

    def blocks(self, path: str, *, fresh: bool = True) -> list[BlockLocation]:
        """Unless `fresh`, a node that died in the last half second may still be named."""
        found = self.call("locations", paths.url(path), fresh=fresh)
        return [BlockLocation(offset, length, tuple(nodes)) for offset, length, nodes in found]

    def mkdir(self, path: str, *, parents: bool = True) -> None:
        """Does nothing if the folder exists."""
        self.call("make_folder", paths.url(path), parents)

    def rename(self, source: str, target: str, *, overwrite: bool = False) -> None:
        """Atomic. `overwrite` lets a file replace a file, and a folder an empty folder."""
        self.call("rename", paths.url(source), paths.url(target), overwrite)

    def rm(self, path: str, recursive: bool = False, *, missing_ok: bool = False) -> None:
        if not self.call("delete", paths.url(path), recursive) and not missing_ok:
            raise failure(errno.ENOENT, paths.url(path))

    def set_replication(self, path: str, replication: int) -> None:
        """Replicas are added or removed in the background."""
        attributes = {"replication": locality.REPLICATION.parse(replication)}
        self.call("change", self._file(path).path, attributes)

    def open(self, path: str) -> Reader:
        return Reader(self.call, self._site, self._file(path))

    def create(
        self,
        path: str,
        block_size: int | None = None,
        replication: int | None = None,
        *,
        overwrite: bool = False,
        parents: bool = True,
        owner: str = "",
        permission: int = 0o644,
    ) -> Writer:
        path = paths.url(path)
        sizes = [
            self._site.conf[key] if given is None else key.parse(given)
            for key, given in (
                (locality.BLOCK_BYTES, block_size),
                (locality.REPLICATION, replication),
            )
        ]
        options = *sizes, overwrite, parents, owner, permission
        # Whoever is outside the cluster may just have killed or added a node.
        upload = self.call("begin_upload", path, *options, fresh=not self._site.node)
        return Writer(self.call, self._site, path, upload, sizes[0])

    def append(self, path: str, data: bytes) -> None:
        """All of `data`, or none."""
        assert self._append, "The name node appends by itself."
        self._append(paths.url(path), data)

    def read_bytes(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write_bytes(self, path: str, data: bytes, **options: Any) -> None:
        """Takes the options of `create`."""
        with self.create(path, **options) as file:
            file.write(data)

    def put(
        self,
        local: LocalPath,
        path: str,
        block_size: int | None = None,
        replication: int | None = None,
        *,
        overwrite: bool = False,
        progress: copying.Progress | None = None,
    ) -> str:
        """Copy a file or folder to `path`, or into it if it is a folder. Returns where it went."""

        def create(copy: str) -> Any:
            return self.create(copy, block_size, replication, overwrite=overwrite)

        source, target = _local_path(local), paths.url(path)
        existing = self.stat(target)
        if existing.is_folder if existing else path.endswith("/"):
            target = paths.url(f"{target}/{os.path.basename(os.path.abspath(source))}")
        with hdfs.using(lambda: self):
            copying.copy_tree(source, target, overwrite=overwrite, create=create, progress=progress)
        return target

    def get(
        self,
        path: str,
        local: LocalPath,
        *,
        overwrite: bool = False,
        progress: copying.Progress | None = None,
    ) -> str:
        """Copy a file or folder to `local`, or into it if it is a folder. Returns where it went."""
        source, target = self.status(path), _local_path(local)
        if os.path.isdir(target) or os.fspath(local).endswith("/"):
            target = os.path.join(target, source.name)
        with hdfs.using(lambda: self):
            copying.copy_tree(source.path, target, overwrite=overwrite, progress=progress)
        return target

    def _file(self, path: str) -> FileStatus:
        if (status := self.status(path)).is_folder:
            raise failure(errno.EISDIR, status.path)
        return status


def _local_path(path: LocalPath) -> str:
    return LocalFileSystem().absolute(os.fspath(path))
