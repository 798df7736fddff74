"""Which attempt printed which part of a container's stdout and stderr.

    logs/<container>/{stdout,stderr}   all that the container and its child processes printed
    log-marks/<container>              where in those two each attempt's output begins

The first mark is that of the latest attempt. It is written before the attempt begins, so it is
there even if the attempt never ends. The marks of earlier attempts that printed follow it.
An attempt's output reaches to the next mark's offset, or to the end of the file.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from minicluster.journal.history import Attempt

STREAMS = ("stdout", "stderr")
_HEADER = b"minicluster log marks, format 1\n"
_MARK = struct.Struct("<4i2q")
_CHUNK_BYTES = 2**20

# DAG, vertex, task, number.
AttemptKey = tuple[int, int, int, int]


def _log_path(history_dir: str, container: str, stream: str) -> Path:
    return Path(history_dir, "logs", container, stream)


def _marks_path(history_dir: str, container: str) -> Path:
    return Path(history_dir, "log-marks", container)


class LogMarker:
    """A container's side. A full disk costs marks, never an attempt."""

    def __init__(self, history_dir: str, container: str) -> None:
        import ctypes

        # os.lseek lets go of the GIL, and the thread switches slow tiny tasks by a quarter.
        self._lseek = ctypes.PyDLL(None).lseek
        self._lseek.restype = ctypes.c_long
        self._zero = ctypes.c_long(0)
        self._sizes = 0, 0
        self._current: mmap.mmap | None = None
        with contextlib.suppress(OSError):
            path = _marks_path(history_dir, container)
            path.parent.mkdir(0o700, exist_ok=True)
            # Not 1 and 2, which a task may redirect.
            self._stdout, self._stderr = (
                os.open(_log_path(history_dir, container, name), os.O_RDONLY) for name in STREAMS
            )
            self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            os.write(self._file, _HEADER + bytes(_MARK.size))
            self._current = mmap.mmap(self._file, 0)

    def begin(self, attempt: AttemptKey) -> None:
        if self._current is None:
            return
        lseek, zero = self._lseek, self._zero
        sizes = lseek(self._stdout, zero, os.SEEK_END), lseek(self._stderr, zero, os.SEEK_END)
        if sizes != self._sizes:
            self._sizes = sizes
            with contextlib.suppress(OSError):
                os.write(self._file, self._current[len(_HEADER) :])
        _MARK.pack_into(self._current, len(_HEADER), *attempt, *sizes)


class Span(NamedTuple):
    """Bytes [start, end) of one log file."""

    container: str
    stream: str
    attempt: AttemptKey | None  # None before a container's first attempt, and for a master.
    path: Path
    start: int
    end: int

    def chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            for offset in range(self.start, self.end, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, self.end - offset))

    def text(self, limit_bytes: int | None = None) -> str:
        """With a limit, the end of it, after a line that says how much is left out."""
        skipped = 0 if limit_bytes is None else max(0, self.end - self.start - limit_bytes)
        data = b"".join(self._replace(start=self.start + skipped).chunks())
        note = f"[{skipped:,} earlier bytes are in {self.path}]\n" if skipped else ""
        return note + data.decode(errors="replace")


def all_spans(history_dir: str) -> list[Span]:
    containers = sorted(path.name for path in Path(history_dir).glob("logs/*"))
    return [span for container in containers for span in container_spans(history_dir, container)]


def container_spans(history_dir: str, container: str) -> list[Span]:
    """All that it has printed so far, attempt by attempt. No span is empty."""
    paths = [_log_path(history_dir, container, stream) for stream in STREAMS]
    # Sizes before marks: output that comes in between is left for the next reading.
    sizes = [path.stat().st_size if path.exists() else 0 for path in paths]
    if not any(sizes):
        return []
    marks: list[tuple[AttemptKey | None, list[int]]] = [(None, [0, 0])]
    marks += _read_marks(_marks_path(history_dir, container))
    ends = [starts for _, starts in marks[1:]] + [sizes]
    return [
        Span(container, stream, attempt, path, start, min(end, size))
        for (attempt, starts), next_starts in zip(marks, ends, strict=True)
        for stream, path, start, end, size in zip(
            STREAMS, paths, starts, next_starts, sizes, strict=True
        )
        if start < min(end, size)
    ]


def _read_marks(path: Path) -> list[tuple[AttemptKey | None, list[int]]]:
    data = path.read_bytes() if path.exists() else b""
    body = data[len(_HEADER) :] if data.startswith(_HEADER) else b""
    marks = _MARK.iter_unpack(body[: len(body) - len(body) % _MARK.size])
    return [
        ((dag, vertex, task, number) if dag else None, starts)
        for dag, vertex, task, number, *starts in sorted(marks, key=lambda mark: mark[4:])
    ]


def attempt_output(
    history_dir: str, attempt: Attempt, limit_bytes: int | None = None
) -> dict[str, str]:
    """Its "stdout" and "stderr" so far. Both are empty in local mode, which keeps no logs."""
    spans = container_spans(history_dir, attempt.container) if attempt.container else ()
    return joined((span for span in spans if span.attempt == attempt.key), limit_bytes)


def joined(spans: Iterable[Span], limit_bytes: int | None = None) -> dict[str, str]:
    output = dict.fromkeys(STREAMS, "")
    for span in spans:
        output[span.stream] += span.text(limit_bytes)
    return output
