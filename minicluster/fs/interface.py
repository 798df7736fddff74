"""What a file system owes. Paths are absolute, keep their scheme, and are joined with "/"."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

WILDCARD = re.compile(r"[*?[]")


class Entry(NamedTuple):
    """For a link, `kind` and `size_bytes` are those of its target."""

    path: str
    kind: Literal["file", "folder", "other"]  # Other: a pipe, a device or a broken link.
    size_bytes: int = 0
    is_link: bool = False
    modified: float = 0  # Seconds since the epoch.
    replication: int = 1

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Block(NamedTuple):
    """The hosts that hold a file's bytes from `offset` up to the next block."""

    offset: int
    hosts: tuple[str, ...]


class FileSystem(ABC):
    """Failures are raised as the matching OSError."""

    preload: tuple[str, ...] = ()  # What it imports when first used.
    # It cannot append or rename a folder. A file appears whole when closed, also on `rename`.
    is_object_store = False

    @abstractmethod
    def absolute(self, path: str) -> str:
        """`path` as the user typed it, in the form that means the same in every process."""

    @abstractmethod
    def absolute_pattern(self, pattern: str) -> str:
        """The same for a glob. What it adds is escaped."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None:
        """None if there is nothing at `path`."""

    @abstractmethod
    def list(self, folder: str) -> Sequence[Entry]:
        """In name order."""

    @abstractmethod
    def glob(self, pattern: str) -> Sequence[Entry]:
        """In path order. `**` matches any depth."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """For reading. `seek` and `read` fetch only that range."""

    @abstractmethod
    def create(self, path: str) -> BinaryIO:
        """For writing, in a folder that exists."""

    @abstractmethod
    def make_folder(self, path: str, *, parents: bool = False) -> None:
        """Does nothing if it exists."""

    @abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Atomic. A file may replace a file, but a folder never replaces one that has content."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """A file, or a folder with its content, if it is there. Links are not followed."""

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()

    def write(self, path: str, data: bytes) -> None:
        with self.create(path) as file:
            file.write(data)

    def append(self, path: str, data: bytes) -> None:
        """Other nodes can read it on return."""
        raise NotImplementedError

    def permits(self, path: str, mode: int) -> bool:
        """`mode` is as for `os.access`. True if only trying would tell."""
        return True

    def blocks(self, path: str) -> Sequence[Block]:
        """Empty if the file is equally near to every node."""
        return ()

    def uncache(self, path: str, start: int) -> None:  # noqa: B027
        """A hint: from `start` on, this file need not stay in memory. It may wait for a disk."""

    def note_scratch(self, scratch: str, destination: str) -> None:  # noqa: B027
        """For a file system that stops with the cluster, and so must later tidy up by itself."""

    def open_arrow(self, path: str) -> pa.NativeFile:
        import pyarrow as pa

        return pa.PythonFile(self.open(path), "r")

    def create_arrow(self, path: str) -> pa.NativeFile:
        import pyarrow as pa

        return pa.PythonFile(self.create(path), "w")
