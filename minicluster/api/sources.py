"""The built-in sources, as a job names them. Their readers are in `task_runtime.formats`."""

from __future__ import annotations

import copy
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from minicluster.api.arguments import (
    PathArgument,
    SchemaArgument,
    arrow_schema,
    checked_delimiter,
    checked_flag,
    codec_name,
    path_text,
)
from minicluster.api.connectors import Source, SubmitContext
from minicluster.api.errors import InputNotFound, InvalidDAG, Refused
from minicluster.api.loading import Deferred
from minicluster.fs import filesystem
from minicluster.fs.csv_records import Dialect
from minicluster.fs.inputs import FileSplit, InputPath, list_files

_Plugins: TypeAlias = tuple[Deferred, Deferred]

_MOST_SKIPPED_LINES = 1000
_READERS = "task_runtime.formats"
_INITIALIZERS = "am.plugins.splits"
# A task unpickles only the chunks of a list that hold its items.
_LIST_CHUNKS = 256


class FileSource(Source):
    def __init__(self, path: PathArgument | Iterable[PathArgument]) -> None:
        several = isinstance(path, Iterable) and not isinstance(path, str | bytes)
        given: Any = path if several else [path]
        self.paths = [path_text(one) for one in given]
        if isinstance(path, set | frozenset):
            self.paths.sort()

    def resolve(self, ctx: SubmitContext) -> Source:
        if not self.paths:
            raise InputNotFound(f"{type(self).__name__} was given an empty list of paths.")
        try:
            paths = [InputPath.locate(path) for path in self.paths]
            # Only a check: the master lists the files when the DAG runs.
            firsts = [next(list_files([path]), None) for path in paths]
        except Refused:
            raise
        except OSError as error:
            raise Refused(f"Cannot read the input {error.filename}: {error.strerror}.") from None
        for file in filter(None, firsts):
            if not filesystem(file.path).permits(file.path, os.R_OK):
                raise Refused(f"Cannot read the input {file.path}: Permission denied.")
        resolved = copy.copy(self)
        resolved.paths = [path.path for path in paths]
        resolved.preload = (*self.preload, *{m for p in paths for m in filesystem(p.path).preload})
        sample = next((FileSplit.whole(file) for file in firsts if file), None)
        resolved.input, resolved.initializer = self._plugins(paths, sample)
        return resolved

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        """`sample` is a whole file, from which a task with no split can learn the schema."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.paths))})"


class TextSource(FileSource):
    """Lines without their ends, as `str` or as batches with the one column `line`.

    With `encoding=None` they are `bytes`, as they are in the file.
    """

    preload = (f"{_READERS}.text_source",)

    def __init__(
        self, path: PathArgument | Iterable[PathArgument], *, encoding: str | None = "utf-8"
    ) -> None:
        super().__init__(path)
        self.encoding = None if encoding is None else codec_name(encoding)

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        return (
            Deferred(f"{_READERS}.text_source:TextInput", self.encoding),
            Deferred(f"{_INITIALIZERS}:LineSplitter", paths, self.encoding or "utf-8"),
        )


class ParquetSource(FileSource):
    """Rows as dicts or batches. `columns` picks some, in that order."""

    preload = (f"{_READERS}.parquet_source",)

    def __init__(
        self, path: PathArgument | Iterable[PathArgument], columns: Sequence[str] | None = None
    ) -> None:
        super().__init__(path)
        if isinstance(columns, str):
            columns = [columns]
        self.columns = None if columns is None else list(columns)
        if not all(isinstance(name, str) for name in self.columns or ()):
            raise InvalidDAG(f"columns takes a list of names, not {columns!r}.")

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        return (
            Deferred(f"{_READERS}.parquet_source:ParquetInput", self.columns, sample),
            Deferred(f"{_INITIALIZERS}:FileSplitter", paths),
        )


class CsvSource(FileSource):
    """Rows as dicts or batches. Columns that `schema` does not name are `str`.

    With `header=False`, columns take the schema's names in order, and then f0, f1... by position.
    With no `delimiter`, it is whichever of comma, semicolon, TAB and | the header uses.
    `skip_lines` lines at the top of each file, such as a title, are left out.
    """

    preload = (f"{_READERS}.csv_source",)

    def __init__(
        self,
        path: PathArgument | Iterable[PathArgument],
        schema: SchemaArgument = None,
        header: bool = True,
        delimiter: str | None = None,
        *,
        encoding: str = "utf-8",
        skip_lines: int = 0,
    ) -> None:
        super().__init__(path)
        if type(skip_lines) is not int or not 0 <= skip_lines <= _MOST_SKIPPED_LINES:
            raise InvalidDAG(
                f"skip_lines must be a whole number from 0 to {_MOST_SKIPPED_LINES}, "
                f"not {skip_lines!r}."
            )
        self.skip_lines = skip_lines
        self.schema = arrow_schema(schema)
        self.header = checked_flag("header", header)
        self.delimiter = None if delimiter is None else checked_delimiter(delimiter)
        self.encoding = codec_name(encoding)

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        declared = self.schema.names if self.schema else ()
        dialect = self.encoding, Dialect(self.delimiter, self.header, self.skip_lines, declared)
        return (
            Deferred(f"{_READERS}.csv_source:CsvInput", *dialect, self.schema, sample),
            Deferred(f"{_INITIALIZERS}:CsvSplitter", paths, *dialect),
        )


class JsonLinesSource(FileSource):
    """One JSON object per line, as dicts or batches. `schema` fixes columns' types in batches."""

    preload = (f"{_READERS}.json_source",)

    def __init__(
        self,
        path: PathArgument | Iterable[PathArgument],
        *,
        schema: SchemaArgument = None,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__(path)
        self.schema = arrow_schema(schema)
        self.encoding = codec_name(encoding)

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        return (
            Deferred(f"{_READERS}.json_source:JsonInput", self.encoding, self.schema, sample),
            Deferred(f"{_INITIALIZERS}:LineSplitter", paths, self.encoding),
        )


class StagedChunk(NamedTuple):
    path: str
    offset: int
    size_bytes: int


class ListSplit(NamedTuple):
    """Items `start` up to `stop` of a list. They begin `skip` items into `chunks`."""

    start: int
    stop: int
    skip: int
    chunks: Sequence[bytes | StagedChunk]  # Pickled lists.

    def __str__(self) -> str:
        return f"list items {self.start} to {self.stop}"


class ListSource(Source):
    """The items themselves, divided in order among the tasks. They are copied at submit."""

    preload = (f"{_READERS}.list_source",)

    def __init__(self, items: Iterable[Any]) -> None:
        if isinstance(items, str | bytes) or not isinstance(items, Iterable):
            raise InvalidDAG(f"ListSource takes a list of items, not a {type(items).__name__}.")
        # A query's result or a worksheet may have `columns` too, but it iterates as rows.
        if isinstance(items, Mapping) or (hasattr(items, "columns") and hasattr(items, "shape")):
            raise InvalidDAG(
                f"Iterating a {type(items).__name__} gives its keys or columns, not its records. "
                "Give ListSource a list, as from .items() or .to_dict('records')."
            )
        self.items = list(items)

    def resolve(self, ctx: SubmitContext) -> Source:
        from minicluster.fs.blobs import INLINE_LIMIT_BYTES

        count = len(self.items)
        step = count // _LIST_CHUNKS + 1
        pickles = [ctx.dumps(self.items[i : i + step]) for i in range(0, count, step)]
        sizes = list(map(len, pickles))
        chunks: Sequence[bytes | StagedChunk] = pickles
        if sum(sizes) > INLINE_LIMIT_BYTES:
            path = ctx.stage(b"".join(pickles))
            offsets = itertools.accumulate(sizes, initial=0)
            chunks = [StagedChunk(path, *place) for place in zip(offsets, sizes, strict=False)]
        source = Source(
            Deferred(f"{_READERS}.list_source:ListInput"),
            Deferred(f"{_INITIALIZERS}:ListSplitter", chunks, step, count, sum(sizes)),
        )
        source.preload = self.preload
        return source

    def __repr__(self) -> str:
        return f"ListSource({len(self.items)} items)"
