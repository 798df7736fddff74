"""Unpack each shipped zip once per node, and give every container a copy of its own."""

from __future__ import annotations

import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path

from minicluster.fs import archives
from minicluster.launch.layout import remove_tree


class BadResource(Exception):
    """The zip cannot be unpacked."""


@dataclass
class _Entry:
    folder: Path
    unpacking: threading.Lock = field(default_factory=threading.Lock)
    size_bytes: int | None = None  # None until it is unpacked.
    users: int = 0


class Localizer:
    """Thread-safe. Its methods wait for the disk."""

    def __init__(self, cache_dir: Path, limit_bytes: int) -> None:
        self._cache_dir = cache_dir
        self._limit_bytes = limit_bytes
        self._lock = threading.Lock()
        self._entries: dict[str, _Entry] = {}  # Least recently used first.
        self._created = 0

    def copy_into(self, destination: Path, zip_path: str, digest: str) -> None:
        """A copy and not a link, since file modes would not stop a task from editing it."""
        if not digest:
            raise BadResource(f"{zip_path} came without a digest.")
        entry = self._borrow(digest)
        try:
            with entry.unpacking:
                if entry.size_bytes is None:
                    entry.size_bytes = _unpack(zip_path, entry.folder)
            _copy_tree(entry.folder, destination)
        finally:
            self._give_back(entry)

    def _borrow(self, digest: str) -> _Entry:
        with self._lock:
            if (entry := self._entries.pop(digest, None)) is None:
                self._created += 1
                entry = _Entry(self._cache_dir / str(self._created))
            self._entries[digest] = entry
            entry.users += 1
            return entry

    def _give_back(self, borrowed: _Entry) -> None:
        evicted = []
        with self._lock:
            borrowed.users -= 1
            total_bytes = sum(entry.size_bytes or 0 for entry in self._entries.values())
            # The newest stays whatever its size, since the next container will want it too.
            for digest, entry in list(self._entries.items())[:-1]:
                if not entry.users and (total_bytes > self._limit_bytes or not entry.size_bytes):
                    total_bytes -= entry.size_bytes or 0
                    evicted.append(self._entries.pop(digest))
        for entry in evicted:
            remove_tree(entry.folder)


def _copy_tree(source: Path, destination: Path) -> None:
    """Unlike shutil.copytree, it stops at the first error and raises it as it is."""
    destination.mkdir(exist_ok=True)
    for child in source.iterdir():
        (_copy_tree if child.is_dir() else shutil.copy)(child, destination / child.name)


def _unpack(zip_path: str, folder: Path) -> int:
    """Returns the disk space taken."""
    try:
        return archives.unpack(zip_path, str(folder))
    except Exception as error:  # zipfile raises half a dozen kinds.
        remove_tree(folder)
        raise BadResource(f"Cannot unpack {zip_path} into {folder}: {error}") from error
