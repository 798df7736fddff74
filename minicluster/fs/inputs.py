"""Which files a source's paths mean, and the byte ranges of them that tasks read."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from minicluster.api.errors import InputNotFound, InvalidDAG
from minicluster.fs import Entry, filesystem
from minicluster.fs.interface import WILDCARD
from minicluster.fs.local import leads_back

HIDDEN = ("_", ".")


class FileSplit(NamedTuple):
    """Its reader takes the records that belong to bytes `start` up to `end`."""

    path: str
    start: int
    end: int
    file_bytes: int

    @classmethod
    def whole(cls, file: Entry) -> FileSplit:
        return cls(file.path, 0, file.size_bytes, file.size_bytes)

    def __str__(self) -> str:
        return f"{self.path}, bytes {self.start} to {self.end}"


class InputPath(NamedTuple):
    """An absolute file, folder or glob."""

    path: str
    is_glob: bool = False

    @classmethod
    def locate(cls, given: str) -> InputPath:
        """A name that exists is taken as it is, even if it has `*`, `?` or `[` in it."""
        files = filesystem(given)
        path = files.absolute(given)
        if not WILDCARD.search(given) or files.stat(path):
            return cls(path)
        parent, name = os.path.split(path)
        if WILDCARD.search(parent) and files.stat(parent):
            return cls(os.path.join(glob.escape(parent), name), is_glob=True)
        return cls(files.absolute_pattern(given), is_glob=True)

    def matches(self) -> list[Entry]:
        files = filesystem(self.path)
        if self.is_glob:
            # Wildcards pass over hidden names. Those that the pattern spells out are wanted.
            wanted = _count_hidden(self.path)
            found = [e for e in files.glob(self.path) if _count_hidden(e.path) <= wanted]
        else:
            found = [entry] if (entry := files.stat(self.path)) else []
        if not found:
            problem = "matches no file" if self.is_glob else "does not exist"
            raise InputNotFound(f"The input {self.path} {problem}. Check the source's path.")
        return found


def list_files(paths: Iterable[InputPath]) -> Iterator[Entry]:
    """In the order given, then by name. One path gives a file once, however it matches it."""
    for path in paths:
        seen: set[str] = set()
        for match in path.matches():
            for file in _walk(match):
                if file.path not in seen:
                    seen.add(file.path)
                    yield file


def _walk(entry: Entry) -> Iterator[Entry]:
    if entry.kind == "file":
        yield entry
    elif entry.kind == "other":
        raise InvalidDAG(
            f"The input {entry.path} is a pipe, a device or a broken link, which tasks cannot "
            "read in ranges. Save its data in a regular file, or leave it out."
        )
    elif leads_back(entry):
        raise InvalidDAG(f"The link {entry.path} leads back to a folder that holds it. Remove it.")
    else:
        for child in filesystem(entry.path).list(entry.path):
            if not child.name.startswith(HIDDEN):
                yield from _walk(child)


def _count_hidden(path: str) -> int:
    return sum(name.startswith(HIDDEN) for name in os.path.normpath(path).split("/"))
