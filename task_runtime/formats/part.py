"""An attempt's private file in a sink's scratch folder, and what all file sinks share."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
from collections.abc import Iterator
from typing import Any

from minicluster.api.config.formats import CACHED_BYTES
from minicluster.api.errors import FatalError
from minicluster.api.ports import Output, OutputReport, SinkContext
from minicluster.fs import filesystem
from minicluster.fs.outputs import Destination, WrittenPart, part_name
from minicluster.fs.text import EXTENSIONS

_UNCACHE_EVERY_BYTES = 8 << 20
_WAITING_CHARACTERS = 32 * 1024


@contextlib.contextmanager
def naming_full_disk(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # Every node writes to this same folder, so another attempt would fare no better.
        raise FatalError(
            f"The disk that holds {folder} is full. Free some space, or write somewhere else."
        ) from None


def create_stream(path: str, compression: str | None) -> Any:
    """A binary file to write. Arrow is imported only to compress."""
    if compression is None:
        return filesystem(path).create(path)
    import pyarrow as pa

    return pa.CompressedOutputStream(filesystem(path).create_arrow(path), compression)


class PartOutput(Output):
    """A format writes to `_path` inside `with self._writing()`, and finishes with `_report`."""

    def __init__(self, destination: Destination, extension: str) -> None:
        super().__init__()
        self._destination = destination
        self._extension = extension
        self._files = filesystem(destination.path)
        self._records = 0
        self._uncaching: threading.Thread | None = None

    def open(self, ctx: SinkContext) -> None:
        self._ctx = ctx
        self._path = self._new_path()
        self._bytes_until_uncaching = ctx.task.conf[CACHED_BYTES]

    def abort(self) -> None:
        self._files.remove(self._path)

    def _new_path(self) -> str:
        # Random, since a recovered master may number an attempt like one that still runs.
        return f"{self._destination.attempts}/{os.urandom(8).hex()}"

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        return naming_full_disk(self._destination.path)

    def _count(self, records: int, size_bytes: int) -> None:
        self._records += records
        self._ctx.counters.add("OUTPUT_RECORDS", records)
        self._ctx.counters.add("OUTPUT_BYTES", size_bytes)
        self._ctx.task.keep_alive()
        self._bytes_until_uncaching -= size_bytes
        if self._bytes_until_uncaching < 0 and not (self._uncaching and self._uncaching.is_alive()):
            self._uncache()

    def _uncache(self) -> None:
        """A large part then reuses a few pages, and pushes no input or shuffle file out of memory.

        It is done on a thread, so that a slow disk does not hold up the task.
        """
        self._bytes_until_uncaching = _UNCACHE_EVERY_BYTES
        arguments = self._path, self._ctx.task.conf[CACHED_BYTES]
        self._uncaching = threading.Thread(target=self._files.uncache, args=arguments, daemon=True)
        self._uncaching.start()

    def _report(self, schema: str = "") -> OutputReport:
        task = self._ctx.task
        name = part_name(
            task.task_index, task.vertex if self._ctx.shared else None, self._extension
        )
        part = WrittenPart(os.path.basename(self._path), name, schema)
        entry = self._files.stat(self._path)
        return OutputReport(part.encode(), entry.size_bytes if entry else 0, records=self._records)


class LineOutput(PartOutput):
    """A part of lines. A format appends to `_lines`, and calls `_flush` once `_room` is used."""

    _surrogates = "surrogateescape"

    def __init__(self, destination: Destination, extension: str, compression: str | None) -> None:
        super().__init__(destination, extension + EXTENSIONS.get(compression or "", ""))
        self._compression = compression
        self._lines: list[str] = []
        self._room = _WAITING_CHARACTERS

    def open(self, ctx: SinkContext) -> None:
        super().open(ctx)
        with self._writing():
            self._stream = create_stream(self._path, self._compression)

    def close(self) -> OutputReport:
        self._flush()
        with self._writing():
            self._stream.close()
        return self._report()

    def abort(self) -> None:
        with contextlib.suppress(OSError, AttributeError):
            self._stream.close()
        super().abort()

    def _flush(self) -> None:
        if count := len(self._lines):
            self._lines.append("")
            data = "\n".join(self._lines).encode(errors=self._surrogates)
            self._lines.clear()
            self._room = _WAITING_CHARACTERS
            self._write_bytes(data, count)

    def _write_bytes(self, data: Any, records: int) -> None:
        with self._writing():
            self._stream.write(data)
        self._count(records, len(data))
