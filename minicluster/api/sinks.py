"""The built-in sinks, as a job names them. Their writers are in `task_runtime.formats`."""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Collection, Iterator
from typing import Any

from minicluster.api.arguments import (
    PathArgument,
    SchemaArgument,
    arrow_schema,
    checked_delimiter,
    checked_flag,
    path_text,
)
from minicluster.api.connectors import Sink, SubmitContext
from minicluster.api.errors import InvalidDAG, Refused
from minicluster.api.loading import Deferred
from minicluster.fs import filesystem
from minicluster.fs.outputs import Destination
from minicluster.fs.text import EXTENSIONS

_WRITERS = "task_runtime.formats"
_COMMITTERS = "am.plugins.commit"
_PARQUET_COMPRESSIONS = ("snappy", "zstd", "gzip", "lz4", "brotli")


def _compression_name(given: str | None, choices: Collection[str]) -> str | None:
    name = str(given).lower()
    if name in ("none", "uncompressed"):
        return None
    if name not in choices:
        raise InvalidDAG(f"compression must be None or one of {', '.join(choices)}, not {given!r}.")
    return name


class FolderSink(Sink):
    folder: str  # Absolute, once resolved.
    _writer: str  # "module:class", which takes the destination and `options`.

    def __init__(self, path: PathArgument, overwrite: bool, *options: Any) -> None:
        self.path = path_text(path)
        self.overwrite = checked_flag("overwrite", overwrite)
        self.preload = (self._writer.partition(":")[0],)
        self._options = options

    def resolve(self, ctx: SubmitContext) -> Sink:
        try:
            destination = Destination.locate(self.path, self.overwrite)
            destination.check()
        except Refused:
            raise
        except OSError as error:
            raise Refused(f"Cannot write the output {self.path}: {error.strerror}.") from None
        resolved = copy.copy(self)
        resolved.folder = destination.path
        files = filesystem(destination.path)
        resolved.preload = (*self.preload, *files.preload)
        resolved.output = Deferred(self._writer, destination, *self._options)
        # Pickled, so that the master loads the writer only if parts need rewriting.
        writer = pickle.dumps(resolved.output)
        committer = "ObjectCommitter" if files.is_object_store else "FolderCommitter"
        resolved.committer = Deferred(f"{_COMMITTERS}:{committer}", destination, writer)
        return resolved

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"


class TextSink(FolderSink):
    """A line of UTF-8 per record: its columns joined with TAB, leaving out any that is None.

    A task with no records writes an empty part, unless `empty_parts` is false.
    """

    _writer = f"{_WRITERS}.text_sink:TextOutput"

    def __init__(
        self,
        path: PathArgument,
        overwrite: bool = False,
        *,
        compression: str | None = None,
        empty_parts: bool = True,
    ) -> None:
        codec = _compression_name(compression, EXTENSIONS)
        super().__init__(path, overwrite, codec, checked_flag("empty_parts", empty_parts))


class ParquetSink(FolderSink):
    """Parquet parts with one schema: `schema`, or else the narrowest that holds every record."""

    _writer = f"{_WRITERS}.parquet_sink:ParquetOutput"

    def __init__(
        self,
        path: PathArgument,
        overwrite: bool = False,
        *,
        compression: str | None = "snappy",
        schema: SchemaArgument = None,
    ) -> None:
        codec = _compression_name(compression, _PARQUET_COMPRESSIONS)
        super().__init__(path, overwrite, arrow_schema(schema), codec)


class CsvSink(FolderSink):
    """UTF-8 CSV parts with the same columns: those of `schema`, or else all that were written."""

    _writer = f"{_WRITERS}.csv_sink:CsvOutput"

    def __init__(
        self,
        path: PathArgument,
        overwrite: bool = False,
        *,
        schema: SchemaArgument = None,
        header: bool = True,
        delimiter: str = ",",
        compression: str | None = None,
    ) -> None:
        dialect = checked_delimiter(delimiter), checked_flag("header", header)
        codec = _compression_name(compression, EXTENSIONS)
        super().__init__(path, overwrite, arrow_schema(schema), *dialect, codec)


class JsonLinesSink(FolderSink):
    """One JSON object per record. A pair has the members `key` and `value`."""

    _writer = f"{_WRITERS}.json_sink:JsonOutput"

    def __init__(
        self, path: PathArgument, overwrite: bool = False, *, compression: str | None = None
    ) -> None:
        super().__init__(path, overwrite, _compression_name(compression, EXTENSIONS))


class CollectSink(Sink):
    """Pairs for the client, which reads them with `result.collected(name)`."""

    preload = (f"{_WRITERS}.collect_sink",)

    def __init__(self) -> None:
        super().__init__(
            Deferred(f"{_WRITERS}.collect_sink:CollectOutput"),
            Deferred(f"{_COMMITTERS}:CollectCommitter"),
        )

    @staticmethod
    def gather(result: bytes) -> bytes:
        """The committer's result, made to outlast the DAG's staged files."""
        return pickle.dumps(list(_collected_pickles(result)))

    @staticmethod
    def decode(result: bytes) -> list[tuple[Any, Any]]:
        """The pairs in the committer's result, or in what `gather` made of it."""
        pairs: list[tuple[Any, Any]] = []
        for pickles in _collected_pickles(result):
            stream = io.BufferedReader(io.BytesIO(pickles))
            while stream.peek(1):
                pairs += pickle.load(stream)
        return pairs

    def __repr__(self) -> str:
        return "CollectSink()"


def _collected_pickles(result: bytes) -> Iterator[bytes]:
    """The result is a list of pieces: pickled lists of pairs end to end, or a file of those."""
    for piece in pickle.loads(result):
        if isinstance(piece, str):
            yield filesystem(piece).read(piece)
        else:
            yield piece
