"""Pack files into the zips that nodes unpack. Equal content gives an equal zip, written once."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from minicluster.api.arguments import is_text
from minicluster.api.errors import InvalidDAG
from minicluster.dfs import paths
from minicluster.fs import archives, filesystem, hdfs, is_url
from minicluster.fs.copying import copy_tree
from minicluster.rpc.resource_manager_pb2 import LocalResource

if TYPE_CHECKING:
    import tarfile

# File times are coarser than the clock: so soon after a change, another may leave them the same.
_TIMESTAMP_GRAIN_NS = 20_000_000
# What was packed stays for this many DAGs, so that jobs which take turns pack nothing again.
_KEPT_FOR_DAGS = 4
# In the history folder, while an application whose staging folder is a URL runs.
WORKSHOP = "bundles"


class File(NamedTuple):
    """A file, or an empty folder, in one state."""

    name: str  # In the zip.
    path: str
    size: int
    mode: int
    changed_ns: int

    @classmethod
    def at(cls, name: str, path: str) -> File:
        status = os.stat(path)
        return cls(name, path, status.st_size, status.st_mode, status.st_ctime_ns)

    @property
    def settled(self) -> bool:
        """Whether a further change would show in this state."""
        return time.time_ns() - self.changed_ns > _TIMESTAMP_GRAIN_NS


def walk(
    name: str,
    folder: str,
    wanted: Callable[[os.DirEntry[str]], bool] | None = None,
    above: tuple[int, ...] = (),
) -> Iterator[File]:
    """What is under `folder`, as if the folder were called `name`. Links are followed."""
    inode = os.stat(folder).st_ino
    if inode in above and os.path.islink(folder):
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if entry.name != "__pycache__"]
    if not entries:
        yield File.at(name, folder)
    for entry in filter(wanted, entries):
        inner = os.path.join(name, entry.name)
        if entry.is_dir():
            yield from walk(inner, entry.path, wanted, (*above, inode))
        elif entry.is_file():
            yield File.at(inner, entry.path)


class Bundles:
    """The zips in one application's staging folder."""

    def __init__(self, staging_dir: str, history_dir: str = "") -> None:
        self._history_dir = history_dir
        self._staging_dir = staging_dir
        self._written: dict[frozenset[File], tuple[str, str]] = {}
        self._dag = 1
        self._last_use: dict[str, int] = {}  # Of each zip and folder made here: a DAG's number.

    def begin(self, dag: int, oldest_unfinished: int) -> None:
        """What is packed next is for this DAG. Removes what no DAG has wanted for a while."""
        self._dag = dag
        needed_from = min(oldest_unfinished, dag - _KEPT_FOR_DAGS)
        stale = {path for path, used in self._last_use.items() if used < needed_from}
        self._written = {key: zip for key, zip in self._written.items() if zip[0] not in stale}
        for path in stale:
            del self._last_use[path]
            filesystem(path).remove(path)

    def _used(self, path: str) -> str:
        self._last_use[path] = self._dag
        return path

    def resource(self, files: Iterable[File], use: LocalResource.Use) -> LocalResource:
        key = frozenset(files)
        written = self._written.get(key)
        if written is None:
            settled = all(file.settled for file in key)
            written = self._write(key)
            if settled:
                self._written[key] = written
        return LocalResource(path=self._used(written[0]), digest=written[1], use=use)

    def _workshop(self) -> str:
        """A local folder in which to make them."""
        if not is_url(self._staging_dir):
            return self._staging_dir
        os.makedirs(folder := os.path.join(self._history_dir, WORKSHOP), exist_ok=True)
        return folder

    def _write(self, files: Iterable[File]) -> tuple[str, str]:
        import zipfile

        unfinished = os.path.join(self._workshop(), "bundle.new")
        with open(unfinished, "w+b") as output:
            with zipfile.ZipFile(output, "w") as archive:
                for name, file in sorted({file.name: file for file in files}.items()):
                    if not is_text(name):
                        raise InvalidDAG(
                            f"Cannot ship {file.path!r}: its name is not UTF-8. Rename it."
                        )
                    if stat.S_ISDIR(file.mode):
                        archive.mkdir(name, 0o755)
                        continue
                    member = zipfile.ZipInfo(name)
                    member.file_size = file.size
                    mode = 0o755 if file.mode & stat.S_IXUSR else 0o644
                    member.external_attr = (stat.S_IFREG | mode) << 16
                    with open(file.path, "rb") as source, archive.open(member, "w") as target:
                        shutil.copyfileobj(source, target)
            output.seek(0)
            digest = hashlib.file_digest(output, "sha256").hexdigest()
        path = os.path.join(self._staging_dir, f"{digest}.zip")
        if not is_url(path):
            os.replace(unfinished, path)
        elif not filesystem(path).stat(path):
            copy_tree(unfinished, path)
        return path, digest

    def fetched(self, path: str) -> str:
        """A copy of a file or folder at a URL. From hdfs:///, one is made for each state."""
        if not paths.is_url(path):  # An object's time is too coarse to tell its states apart.
            folder = os.path.join(self._workshop(), f"fetched-{os.urandom(8).hex()}")
            os.mkdir(self._used(folder))
            copy_tree(path, copy := os.path.join(folder, os.path.basename(path)))
            return copy
        dfs = hdfs.current()
        top = dfs.status(path)
        version = hashlib.sha256(repr(list(dfs.walk(top))).encode()).hexdigest()
        folder = os.path.join(self._workshop(), f"fetched-{version}")
        self._used(folder)
        if not os.path.isdir(folder):
            os.mkdir(unfinished := f"{folder}-{os.urandom(4).hex()}")
            dfs.get(path, unfinished)
            os.rename(unfinished, folder)
        return os.path.join(folder, top.name)

    def unpacked(self, archive: str) -> str:
        """A folder with the content of a zip or tar file."""
        import tarfile

        state = File.at("", archive)
        version = repr(state).encode() if state.settled else os.urandom(16)
        folder = os.path.join(self._workshop(), f"unpacked-{hashlib.sha256(version).hexdigest()}")
        if os.path.isdir(self._used(folder)):
            return folder
        # Under another name, or the next submit would take a part for the whole.
        os.mkdir(unfinished := f"{folder}.new")
        try:
            if archive.lower().endswith(".zip"):
                archives.unpack(archive, unfinished)
            else:
                with tarfile.open(archive) as tarred:
                    _extract_files(tarred, unfinished)
            os.rename(unfinished, folder)
        except Exception as error:  # Each compression has errors of its own.
            raise InvalidDAG(f"Cannot unpack the shipped archive {archive}: {error}") from None
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
        return folder


def _extract_files(archive: tarfile.TarFile, folder: str) -> None:
    """Links to files become copies, and nothing is written outside `folder`."""
    links_to_folders = {}
    for member in archive:
        path = _inside(folder, member.name)
        source = archive.extractfile(member)
        os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
        if source:
            with open(path, "wb") as target:
                shutil.copyfileobj(source, target)
            os.chmod(path, 0o644 | member.mode & 0o111)
        elif member.issym():
            there = _inside(folder, os.path.join(os.path.dirname(member.name), member.linkname))
            links_to_folders[path] = os.path.relpath(there, os.path.dirname(path))
    # Last, so that nothing is written through one.
    for path, relative in links_to_folders.items():
        os.symlink(relative, path)


def _inside(folder: str, name: str) -> str:
    path = os.path.normpath(os.path.join(folder, name))
    if os.path.commonpath([folder, path]) != folder:
        raise OSError(f"its member {name!r} lies outside it")
    return path
