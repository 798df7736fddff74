"""Note which files outside its container the job's code opens, and at which line."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import os
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from minicluster.api.loading import SIBLING_PACKAGES
from minicluster.api.ports import Input
from minicluster.api.recording import Opened, Use

_MOST_FILES = 1000
_LIBRARIES = (sys.prefix + os.sep + "lib", os.path.dirname(os.__file__), "<frozen")
_OURS = ("minicluster", *SIBLING_PACKAGES)
_READERS_OF_CODE = ("importlib", "linecache", "coverage")
# These open files in C++, where no audit hook sees it: each with its use, and its path's position.
_ARROW_FUNCTIONS: list[tuple[str, str, Use, int]] = [
    ("pyarrow.parquet", "read_table", "reads", 0),
    ("pyarrow.parquet", "write_table", "writes", 1),
    ("pyarrow.csv", "read_csv", "reads", 0),
    ("pyarrow.csv", "write_csv", "writes", 1),
    ("pyarrow.json", "read_json", "reads", 0),
    ("pyarrow.feather", "read_table", "reads", 0),
    ("pyarrow.feather", "write_feather", "writes", 1),
]


class FileWatch:
    """An audit hook stays for good, so a process has one: see `of_container`."""

    def __init__(self, work_dir: str) -> None:
        self._work_dir = work_dir
        self._opened: set[Opened] | None = None
        self._first_path: list[str] = []
        self._unfollowed = list(_ARROW_FUNCTIONS)
        sys.addaudithook(self._audit)

    @staticmethod
    @functools.cache
    def of_container(work_dir: str) -> FileWatch:
        return FileWatch(work_dir)

    @contextlib.contextmanager
    def noting_in(self, opened: set[Opened]) -> Iterator[None]:
        self._opened, self._first_path = opened, list(sys.path)
        try:
            yield
        finally:
            self._opened = None

    def follow_arrow(self) -> None:
        """Those of its modules that have been imported by now."""
        for entry in [entry for entry in self._unfollowed if entry[0] in sys.modules]:
            self._unfollowed.remove(entry)
            self._follow(sys.modules[entry[0]], *entry[1:])

    def _follow(self, module: ModuleType, name: str, use: Use, position: int) -> None:
        real = getattr(module, name)

        @functools.wraps(real)
        def noted(*arguments: Any, **options: Any) -> Any:
            if len(arguments) > position and isinstance(arguments[position], str | os.PathLike):
                self._note(arguments[position], use)
            return real(*arguments, **options)

        setattr(module, name, noted)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], _use(arguments[2]))
        elif event in ("os.mkdir", "os.remove", "sqlite3.connect"):
            self._note(arguments[0], "writes")
        elif event == "os.rename":
            self._note(arguments[0], "writes")
            self._note(arguments[1], "replaces")
        elif event == "exec" and self._is_import_by_added_path(arguments[0]):
            self._note(arguments[0].co_filename, "imports")

    def _note(self, file: Any, use: Use) -> None:
        opened = self._opened
        if opened is None or len(opened) >= _MOST_FILES or isinstance(file, int):
            return
        path = os.fsdecode(file)
        is_outside = os.path.isabs(path) and not path.startswith(self._work_dir)
        if is_outside and (caller := _line_of_the_job(use)):
            opened.add(Opened(path, use, *caller))

    def _is_import_by_added_path(self, code: object) -> bool:
        """Of a module that only a folder which the task has put on sys.path provides."""
        if self._opened is None or not isinstance(code, CodeType):
            return False
        for folder in {*map(str, sys.path)} - {*self._first_path}:
            inside = code.co_filename.removeprefix(os.path.join(folder, ""))
            if inside != code.co_filename:
                name = inside.partition(os.sep)[0].removesuffix(".py")
                return not importlib.machinery.PathFinder.find_spec(name, self._first_path)
        return False


def is_the_jobs(frame: FrameType) -> bool:
    return _package(frame) not in _OURS and not frame.f_code.co_filename.startswith(_LIBRARIES)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _use(flags: int) -> Use:
    if flags & os.O_APPEND:
        return "appends to"
    return "writes" if flags & (os.O_WRONLY | os.O_RDWR) else "reads"


def _line_of_the_job(use: Use) -> tuple[str, int] | None:
    """None if the file is opened by the runtime, as code, or as a source's data."""
    others = _OURS if use == "imports" else _OURS + _READERS_OF_CODE
    found = None
    for frame, line in traceback.walk_stack(sys._getframe(3)):
        if isinstance(frame.f_locals.get("self"), Input):
            return None
        if not found and _package(frame) in others:
            return None
        if not found and is_the_jobs(frame):
            found = frame.f_code.co_filename, line
    return found
