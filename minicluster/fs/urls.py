"""`s3://` and every other URL that fsspec knows, all treated as object stores.

Each process finds credentials and endpoints where fsspec looks for them: in its own environment.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar, cast

from minicluster.api.errors import InvalidDAG
from minicluster.fs.interface import Entry, FileSystem

T = TypeVar("T")

_ROOT = re.compile(r"[^:/]+://[^/]+")
# A folder there is only a prefix of names, and asking for one may create a bucket.
_WITHOUT_FOLDERS = ("s3", "s3a", "gs", "gcs", "abfs", "abfss", "az", "oss")
_ONLY_IN_ONE_PROCESS = ("memory", "local", "data")
_ERRNOS = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
}
_READ_AHEAD_BYTES = 4 * 2**20
_REQUESTS_AT_ONCE = 16


def for_each(action: Callable[[T], object], items: Iterable[T]) -> None:
    """Several at a time, since a request mostly waits."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        list(threads.map(action, items))


@functools.cache
def for_scheme(scheme: str) -> UrlFileSystem:
    problem = f"There is no file system for {scheme}:// URLs"
    if scheme in _ONLY_IN_ONE_PROCESS:
        raise InvalidDAG(f"{problem} that other processes could see. Give a path or another URL.")
    try:
        import fsspec

        return UrlFileSystem(scheme, fsspec.get_filesystem_class(scheme).__module__)
    except ImportError as error:
        cure = "Run pip install fsspec" if error.name == "fsspec" else f"{error}"
        if scheme.startswith("s3"):
            cure = "Run pip install 'minicluster[s3]'"
        raise InvalidDAG(f"{problem}. {cure}, here and on every node.") from None
    except ValueError:
        raise InvalidDAG(f"{problem}. Give a local path, hdfs:///, or a URL of fsspec.") from None


class UrlFileSystem(FileSystem):
    is_object_store = True

    def __init__(self, scheme: str, module: str) -> None:
        self.preload = (__name__, module)
        self._has_folders = scheme not in _WITHOUT_FOLDERS

    @contextlib.contextmanager
    def _store(self, path: str) -> Iterator[Any]:
        """Only its calls on single files are used: the others take `[` in a name for a glob."""
        from fsspec.core import url_to_fs

        if not (root := _ROOT.match(path)):
            raise OSError(errno.EINVAL, "A URL needs a bucket or host, and a path in it", path)
        try:
            yield url_to_fs(root[0], use_listings_cache=False)[0]
        except Exception as error:  # Each store's library has kinds of its own.
            number = next((n for kind, n in _ERRNOS.items() if isinstance(error, kind)), errno.EIO)
            reason = os.strerror(number) if number == errno.ENOENT else str(error).rstrip(".")
            raise OSError(number, reason, path) from error

    def absolute(self, path: str) -> str:
        scheme, _, rest = path.partition("://")
        return f"{scheme.lower()}://{rest.rstrip('/')}"

    def absolute_pattern(self, pattern: str) -> str:
        return self.absolute(pattern)

    def stat(self, path: str) -> Entry | None:
        try:
            with self._store(path) as store:
                return self._looked_into(path, store.info(path))
        except FileNotFoundError:
            if _ROOT.fullmatch(path):
                raise FileNotFoundError(errno.ENOENT, f"{path} does not exist", path) from None
            return None

    def list(self, folder: str) -> Sequence[Entry]:
        with self._store(folder) as store:
            found = store.ls(folder, detail=True)
        # Consoles mark a folder with an empty object, whose name ends with a slash.
        entries = {
            os.path.basename(info["name"].rstrip("/")): info
            for info in sorted(found, key=lambda info: info["type"] == "directory")
            if not _is_folder_mark(info)
        }
        return sorted(_entry(f"{folder}/{name}", info) for name, info in entries.items())

    def glob(self, pattern: str) -> Sequence[Entry]:
        from fsspec.core import strip_protocol

        with self._store(pattern) as store:
            found = store.glob(pattern, detail=True)
        prefix = pattern.removesuffix(strip_protocol(pattern))
        unmarked = {name: info for name, info in found.items() if not _is_folder_mark(info)}
        return sorted(self._looked_into(prefix + name, info) for name, info in unmarked.items())

    def _looked_into(self, path: str, info: dict[str, Any]) -> Entry:
        """Some tools mark a folder with an empty object of its very name."""
        entry = _entry(path, info)
        if entry.kind == "file" and not entry.size_bytes and not self._has_folders:
            with contextlib.suppress(FileNotFoundError), self._store(path) as store:
                if any(name != info["name"] for name in store.ls(path, detail=False)):
                    return Entry(path, "folder")
        return entry

    def open(self, path: str) -> BinaryIO:
        with self._store(path) as store:
            return cast("BinaryIO", store.open(path, "rb", block_size=_READ_AHEAD_BYTES))

    def create(self, path: str) -> BinaryIO:
        with self._store(path) as store:
            return cast("BinaryIO", store.open(path, "wb"))

    def create_new(self, path: str, data: bytes) -> None:
        """Raises FileExistsError. Of two that try at once, one does, if the store can tell."""
        with self._store(path) as store:
            store.pipe_file(path, data, mode="create")

    def copy(self, source: str, target: str) -> None:
        """One file, within the store."""
        with self._store(source) as store:
            store.cp_file(source, target)

    def make_folder(self, path: str, *, parents: bool = False) -> None:
        if self._has_folders:
            with self._store(path) as store:
                store.makedirs(path, exist_ok=True)

    def rename(self, source: str, target: str) -> None:
        if (entry := self.stat(source)) and entry.kind == "folder":
            raise OSError(errno.ENOTSUP, "An object store cannot rename a folder", source)
        self.copy(source, target)
        self.remove(source)

    def remove(self, path: str) -> None:
        if entry := self.stat(path):
            self._remove(entry)

    def _remove(self, entry: Entry) -> None:
        with contextlib.suppress(FileNotFoundError), self._store(entry.path) as store:
            if entry.kind != "folder":
                store.rm_file(entry.path)
                return
            for_each(self._remove, self.list(entry.path))
            if self._has_folders:
                store.rmdir(entry.path)


def _is_folder_mark(info: dict[str, Any]) -> bool:
    return bool(info["name"].endswith("/") and info["type"] == "file")


def _entry(path: str, info: dict[str, Any]) -> Entry:
    if info["type"] == "directory":
        return Entry(path, "folder")
    return Entry(path, "file", info["size"])
