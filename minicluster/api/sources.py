"""The built-in sources, as a job names them. Their readers are in `task_runtime.formats`."""

from __future__ import annotations

import codecs
import copy
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from minicluster.api.connectors import Source, SubmitContext
from minicluster.api.errors import InputNotFound, InvalidDAG, Refused
from minicluster.api.loading import Deferred
from minicluster.fs import filesystem
from minicluster.fs.inputs import FileSplit, InputPath, list_files

if TYPE_CHECKING:
    import pyarrow as pa

PathArgument: TypeAlias = "str | os.PathLike[str]"
SchemaArgument: TypeAlias = "pa.Schema | Mapping[str, Any] | None"
_Plugins: TypeAlias = tuple[Deferred, Deferred]

_READERS = "task_runtime.formats"
_INITIALIZERS = "am.plugins.splits"
# A task unpickles only the chunks of a list that hold its items.
_LIST_CHUNKS = 256


def path_text(path: PathArgument) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InvalidDAG(f"{path!r} is not a path. Give a str or a pathlib.Path.")
    return os.fspath(path)


def arrow_schema(schema: SchemaArgument) -> pa.Schema | None:
    """Takes an Arrow schema, or names mapped to Arrow types, type names or Python types."""
    if schema is None:
        return None
    import datetime

    import pyarrow as pa

    names: dict[type, str] = {int: "int64", float: "double", str: "string", bool: "bool"}
    names |= {bytes: "binary", datetime.date: "date32", datetime.datetime: "timestamp[us]"}
    try:
        if isinstance(schema, Mapping):
            return pa.schema([(name, names.get(kind, kind)) for name, kind in schema.items()])
        return pa.schema(schema)
    except (TypeError, ValueError) as error:
        raise InvalidDAG(
            f"{schema!r} is not a schema ({error}). Give a pyarrow schema, or a dict such as "
            "{'id': 'int64', 'name': str}."
        ) from None


def checked_flag(name: str, value: bool) -> bool:
    if not isinstance(value, bool):
        raise InvalidDAG(f"{name} must be True or False, not {value!r}.")
    return value


def checked_delimiter(delimiter: str) -> str:
    is_one_byte = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
    if not is_one_byte or delimiter in '"\r\n\0':
        raise InvalidDAG(
            f"delimiter must be one ASCII character, such as ';' or '\\t', not {delimiter!r}."
        )
    return delimiter


def _codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise InvalidDAG(
            f"{encoding!r} is not a text encoding. Use a name such as 'cp1252' or 'utf-16'."
        ) from None
    # A BOM is dropped in any case.
    return codecs.lookup(encoding).name.removesuffix("-sig")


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
        self.encoding = None if encoding is None else _codec_name(encoding)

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

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        return (
            Deferred(f"{_READERS}.parquet_source:ParquetInput", self.columns, sample),
            Deferred(f"{_INITIALIZERS}:FileSplitter", paths),
        )


class CsvSource(FileSource):
    """Rows as dicts or batches. Columns that `schema` does not name are `str`.

    With `header=False`, columns take the schema's names in order, and then f0, f1... by position.
    With no `delimiter`, it is whichever of comma, semicolon, TAB and | the header uses.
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
    ) -> None:
        super().__init__(path)
        self.schema = arrow_schema(schema)
        self.header = checked_flag("header", header)
        self.delimiter = None if delimiter is None else checked_delimiter(delimiter)
        self.encoding = _codec_name(encoding)

    def _plugins(self, paths: list[InputPath], sample: FileSplit | None) -> _Plugins:
        dialect = self.encoding, self.delimiter, self.header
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
        self.encoding = _codec_name(encoding)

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
