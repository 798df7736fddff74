"""The built-in sinks, as a job names them. Their writers are in `task_runtime.formats`."""

from __future__ import annotations

import io
import pickle
from collections.abc import Collection
from typing import Any

from minicluster.api.connectors import Sink, SubmitContext
from minicluster.api.errors import InvalidDAG, Refused
from minicluster.api.loading import Deferred
from minicluster.api.sources import PathArgument, SchemaArgument, arrow_schema, path_text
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


class _FolderSink(Sink):
    _writer: str  # "module:class", which takes the destination and `options`.

    def __init__(self, path: PathArgument, overwrite: bool, *options: Any) -> None:
        if not isinstance(overwrite, bool):
            raise InvalidDAG(f"overwrite must be True or False, not {overwrite!r}.")
        self.path = path_text(path)
        self.overwrite = overwrite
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
        writer = Deferred(self._writer, destination, *self._options)
        # Pickled, so that the master loads the writer only if parts need rewriting.
        committer = Deferred(f"{_COMMITTERS}:FolderCommitter", destination, pickle.dumps(writer))
        sink = Sink(writer, committer)
        sink.preload = self.preload
        return sink

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"


class TextSink(_FolderSink):
    """A line of UTF-8 per record: its columns joined with TAB, leaving out any that is None."""

    _writer = f"{_WRITERS}.text_sink:TextOutput"

    def __init__(
        self, path: PathArgument, overwrite: bool = False, *, compression: str | None = None
    ) -> None:
        super().__init__(path, overwrite, _compression_name(compression, EXTENSIONS))


class ParquetSink(_FolderSink):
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


class CollectSink(Sink):
    """Pairs for the client, which reads them with `result.collected(name)`."""

    preload = (f"{_WRITERS}.collect_sink",)

    def __init__(self) -> None:
        super().__init__(
            Deferred(f"{_WRITERS}.collect_sink:CollectOutput"),
            Deferred(f"{_COMMITTERS}:CollectCommitter"),
        )

    @staticmethod
    def decode(result: bytes) -> list[tuple[Any, Any]]:
        """The pairs in the committer's result. Call it before the DAG's staged files are removed.

        The result is a run of pickles: each a list of pairs, or the path of a file of such lists.
        """
        pairs: list[tuple[Any, Any]] = []

        def read(stream: io.BufferedReader) -> None:
            while stream.peek(1):
                piece = pickle.load(stream)
                if isinstance(piece, str):
                    with io.BufferedReader(filesystem(piece).open(piece)) as file:  # type: ignore[type-var]
                        read(file)
                else:
                    pairs.extend(piece)

        read(io.BufferedReader(io.BytesIO(result)))
        return pairs

    def __repr__(self) -> str:
        return "CollectSink()"
