"""Record what a processor writes, and which files outside its container it opens."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from minicluster.api.config import testing
from minicluster.api.ports import Input, Output
from minicluster.api.recording import PAIR, Opened, Written, freeze, recording_path
from task_runtime.context import TaskContext

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 4096
_MOST_FILES = 1000
_FILE_EVENTS = frozenset({"open", "os.mkdir", "os.remove", "os.rename", "sqlite3.connect"})
_LIBRARIES = (sys.prefix + os.sep + "lib", os.path.dirname(os.__file__), "<frozen")
_NOT_THE_JOB = ("task_runtime.", "importlib.", "linecache", "coverage.")

_opened: set[Opened] = set()


@contextlib.contextmanager
def recording(ctx: TaskContext) -> Iterator[None]:
    place = ctx.vertex_index, ctx.task_index, ctx.attempt, ctx.container.id
    path = recording_path(ctx.conf[testing.RECORDING], *place)
    # An audit hook stays for good, so local mode leaves none in the client.
    if ctx.container.resource_manager:
        _watch_files(ctx.work_dir)
    with open(f"{path}.part", "wb") as file:
        save = functools.partial(pickle.dump, file=file)
        outputs = {name: _RecordedOutput(name, port, save) for name, port in ctx.outputs.items()}
        ctx.outputs = dict(outputs)
        _opened.clear()
        yield
        for output in outputs.values():
            output._save_rows()
        for opened in list(_opened):
            save(opened)
    os.rename(f"{path}.part", path)


class _RecordedOutput(Output):
    def __init__(self, name: str, port: Output, save: Callable[[Written], None]) -> None:
        self._name = name
        self._port = port
        self._save = save
        self._columns: tuple[str, ...] = PAIR
        self._rows: list[tuple[Any, ...]] = []

    def __getattr__(self, name: str) -> Any:
        """A job's own Output may have other ways to write."""
        member = getattr(self._port, name)
        if not callable(member):
            return member

        def recorded(*arguments: Any, **options: Any) -> Any:
            self._add(("call", "arguments"), (name, (*arguments, *options.items())))
            return member(*arguments, **options)

        return recorded

    def write(self, key: Any, value: Any = None) -> None:
        self._port.write(key, value)
        self._add(PAIR, (key, value))

    def write_all(self, pairs: Iterable[tuple[Any, Any]] | Mapping[Any, Any]) -> None:
        if isinstance(pairs, Mapping):
            self._port.write_all(pairs)
            for pair in pairs.items():
                self._add(PAIR, pair)
        else:
            super().write_all(pairs)

    def write_row(self, row: Mapping[str, Any]) -> None:
        self._port.write_row(row)
        self._add(tuple(row), row.values())

    def write_batch(self, batch: pa.RecordBatch | pa.Table) -> None:
        from task_runtime.records.columns import to_values

        self._port.write_batch(batch)
        columns = tuple(batch.schema.names)
        for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
            piece = batch.slice(start, _ROWS_AT_ONCE)
            for part in piece.to_batches() if hasattr(piece, "to_batches") else [piece]:
                for row in zip(*map(to_values, part.columns), strict=True):
                    self._add(columns, row)

    def _add(self, columns: tuple[str, ...], values: Iterable[Any]) -> None:
        if columns != self._columns or len(self._rows) >= _ROWS_AT_ONCE:
            self._save_rows()
            self._columns = columns
        self._rows.append(tuple(map(freeze, values)))

    def _save_rows(self) -> None:
        if self._rows:
            self._save(Written(self._name, self._columns, self._rows))
            self._rows = []


@functools.cache
def _watch_files(work_dir: str) -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _FILE_EVENTS or isinstance(arguments[0], int):
            return
        path = os.fsdecode(arguments[0])
        if os.path.isabs(path) and not path.startswith(work_dir) and len(_opened) < _MOST_FILES:
            flags = arguments[2] if event == "open" else os.O_RDWR
            if caller := _line_of_the_job():
                _opened.add(Opened(path, _use(flags), *caller))

    sys.addaudithook(audit)


def _use(flags: int) -> Literal["reads", "writes", "appends to"]:
    if flags & os.O_APPEND:
        return "appends to"
    return "writes" if flags & (os.O_WRONLY | os.O_RDWR) else "reads"


def _line_of_the_job() -> tuple[str, int] | None:
    """None if the file is opened by the runtime, by an import, or as a source's data."""
    found = None
    for frame, line in traceback.walk_stack(sys._getframe(2)):
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        if isinstance(frame.f_locals.get("self"), Input):
            return None
        if not found and module.startswith((*_NOT_THE_JOB, "minicluster.", "shuffle_handler.")):
            return None
        if not found and not file.startswith(_LIBRARIES):
            found = file, line
    return found


class DiscardingOutput(Output):
    """Stands in for the output of a sink that `verify` cannot send elsewhere."""

    def _discard(self, *arguments: Any, **options: Any) -> None:
        pass

    write = write_row = write_batch = _discard

    def __getattr__(self, name: str) -> Any:
        return self._discard
