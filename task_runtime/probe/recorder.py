"""Record what a processor writes."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from minicluster.api.ports import Output
from minicluster.api.recording import PAIR, Written, freeze
from task_runtime.context import TaskContext

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 4096


@contextlib.contextmanager
def recording(ctx: TaskContext, path: str) -> Iterator[None]:
    with open(f"{path}.part", "wb") as file:
        save = functools.partial(pickle.dump, file=file)
        outputs = {name: _RecordedOutput(name, port, save) for name, port in ctx.outputs.items()}
        ctx.outputs = dict(outputs)
        yield
        for output in outputs.values():
            output._save_rows()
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


class DiscardingOutput(Output):
    """Stands in for the output of a sink that `verify` cannot send elsewhere."""

    def _discard(self, *arguments: Any, **options: Any) -> None:
        pass

    write = write_row = write_batch = _discard

    def __getattr__(self, name: str) -> Any:
        return self._discard
