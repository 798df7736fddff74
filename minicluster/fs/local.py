"""The machine's own files."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from minicluster.api.errors import InvalidDAG, Refused
from minicluster.fs.interface import Entry, FileSystem

if TYPE_CHECKING:
    import pyarrow as pa


class LocalFileSystem(FileSystem):
    def absolute(self, path: str) -> str:
        return str(Path(*_base_and_rest(path)))

    def absolute_pattern(self, pattern: str) -> str:
        base, rest = _base_and_rest(pattern)
        return str(Path(glob.escape(base), rest))

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        is_link = stat.S_ISLNK(status.st_mode)
        if is_link and os.path.exists(path):
            status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return Entry(path, "file", status.st_size, is_link, status.st_mtime)
        if stat.S_ISDIR(status.st_mode):
            return Entry(path, "folder", 0, is_link, status.st_mtime)
        return Entry(path, "other", 0, is_link, status.st_mtime)

    def list(self, folder: str) -> Sequence[Entry]:
        prefix = os.path.join(folder, "")
        return self._entries(prefix + name for name in os.listdir(folder))

    def glob(self, pattern: str) -> Sequence[Entry]:
        return self._entries(os.path.normpath(path) for path in glob.iglob(pattern, recursive=True))

    def _entries(self, paths: Iterable[str]) -> Sequence[Entry]:
        return [entry for path in sorted(paths) if (entry := self.stat(path))]

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def create(self, path: str) -> BinaryIO:
        return open(path, "wb")

    def append(self, path: str, data: bytes) -> None:
        with open(path, "ab") as file:
            file.write(data)

    def make_folder(self, path: str, *, parents: bool = False) -> None:
        Path(path).mkdir(parents=parents, exist_ok=True)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def remove(self, path: str) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            Path(path).unlink(missing_ok=True)

    def permits(self, path: str, mode: int) -> bool:
        return os.access(path, mode)

    def uncache(self, path: str, start: int) -> None:
        """Pages not yet on the disk are sent there, and are dropped by a later call."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)

    # Arrow's own files need no GIL, and cannot hang the interpreter at exit as Python's can.
    def open_arrow(self, path: str) -> pa.NativeFile:
        import pyarrow as pa

        return pa.OSFile(os.fsencode(path), "r")

    def create_arrow(self, path: str) -> pa.NativeFile:
        import pyarrow as pa

        return pa.OSFile(os.fsencode(path), "w")


def leads_back(entry: Entry) -> bool:
    """Whether it is a link to a folder that holds it."""
    if not entry.is_link:
        return False
    target = os.path.realpath(entry.path)
    return any(os.path.realpath(parent) == target for parent in Path(entry.path).parents)


def _base_and_rest(path: str) -> tuple[str, str]:
    """The folder that `path` starts from, and the part that the user spelled out."""
    if path.lower().startswith("file://"):
        from urllib.parse import unquote

        host, _, rest = path[len("file://") :].partition("/")
        if host not in ("", "localhost"):
            raise InvalidDAG(f"{path!r} names the host {host!r}. Write file:///{host}/{rest}.")
        return "/", unquote(rest)
    first, slash, rest = path.partition("/")
    if slash and first.lower() == "file:":  # As Hadoop writes it.
        return "/", rest
    if slash and first.endswith(":") and not os.path.exists(first):
        raise InvalidDAG(
            f"{path!r} looks like a URL that has lost a slash, as in a pathlib.Path. Give a URL "
            f"as text, with {first}//. For a local folder of that name, write ./{path}."
        )
    if (home := os.path.expanduser(first)) != first:
        return home, rest
    return base_of(path), path


def normalized(path: str) -> str:
    """As `os.path.abspath`, but with a clear error if the current folder is gone."""
    return os.path.normpath(os.path.join(base_of(path), path))


def base_of(path: str) -> str:
    """The folder that `path`, taken as it is spelled, starts from."""
    try:
        return "/" if os.path.isabs(path) else os.getcwd()
    except FileNotFoundError:
        raise Refused(
            f"{path!r} is a relative path, but the current folder has been deleted. Change to a "
            "folder that exists, or give an absolute path."
        ) from None
