"""Replace a folder of an object store, which has no rename, so that it can be redone or undone.

_SUCCESS goes first and comes back last, so a reader that asks for it never starts on a mixture.
In the scratch folder:

    replaced/    a copy of the old output
    changes      the old and the new names; while it exists, the output may be half way

A lock beside the output names the scratch folder of the one job that may change it.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import cast

from minicluster.api.errors import OutputExists
from minicluster.fs import filesystem
from minicluster.fs.outputs import SUCCESS, Destination
from minicluster.fs.urls import UrlFileSystem, for_each


class Publication:
    def __init__(self, scratch: str, path: str) -> None:
        self._files = cast("UrlFileSystem", filesystem(path))
        self._scratch = scratch
        self._path = path
        self._replaced = f"{scratch}/replaced"
        self._changes = f"{scratch}/changes"
        self._lock = f"{os.path.dirname(path)}/.{os.path.basename(path)}.minicluster-lock"

    def publish(self, new: Mapping[str, str], overwrite: bool, fence: Callable[[], None]) -> None:
        """`new` maps names to the files to copy. `fence` raises if the caller is superseded."""
        files = self._files
        fence()
        if not files.stat(self._changes):
            self._take_lock()
            has_old = Destination(self._path, overwrite, self._scratch).check()
            old = [entry.name for entry in files.list(self._path)] if has_old else []
            files.make_folder(self._replaced)
            for_each(lambda n: files.copy(f"{self._path}/{n}", f"{self._replaced}/{n}"), old)
            fence()
            files.write(self._changes, json.dumps([old, list(new)]).encode())
        old, _ = json.loads(files.read(self._changes))
        self._replace(old, new, fence)

    def keep(self) -> None:
        """From now on, `undo` leaves the new output."""
        self._files.remove(self._changes)

    def undo(self) -> None:
        if self._files.stat(self._changes):
            old, new = json.loads(self._files.read(self._changes))
            self._replace(new, {name: f"{self._replaced}/{name}" for name in old}, lambda: None)
            self.keep()
        if self._holder() == self._scratch:
            self._files.remove(self._lock)

    def _replace(
        self, old: Collection[str], new: Mapping[str, str], fence: Callable[[], None]
    ) -> None:
        def remove(name: str) -> None:
            fence()
            self._files.remove(f"{self._path}/{name}")

        def put(name: str) -> None:
            self._files.copy(new[name], f"{self._path}/{name}")

        remove(SUCCESS)
        for_each(remove, set(old) - new.keys())
        if new:
            self._files.make_folder(self._path, parents=True)
        for_each(put, new.keys() - {SUCCESS})
        if SUCCESS in new:
            fence()
            put(SUCCESS)

    def _take_lock(self) -> None:
        self._files.make_folder(os.path.dirname(self._lock), parents=True)
        with contextlib.suppress(FileExistsError):
            self._files.create_new(self._lock, self._scratch.encode())
        if self._holder() != self._scratch:
            raise OutputExists(
                f"Another job is committing to {self._path}. If none is running, one was cut "
                f"short: remove {self._lock}, and the scratch folder that it names."
            )

    def _holder(self) -> str:
        try:
            return self._files.read(self._lock).decode()
        except FileNotFoundError:
            return ""
