"""The journal on disk: a header, then serialised records, each after its length and CRC.

Each epoch of a master writes its own file, which begins with the valid records of the one before.
So the highest epoch tells the whole story, and a superseded master appends where nobody reads.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from minicluster.api.errors import MiniClusterError

FORMAT_VERSION = 1
_MAGIC = b"minicluster journal\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sI")
_FRAME = struct.Struct("<II")
# Not 0, or a tail of zeros would read as valid empty records.
_CRC_SEED = 0x6D636A6C
_PREFIX = "journal-"


class UnreadableJournal(MiniClusterError):
    """The file is no journal, or has a format that this version does not know."""


class Journal(NamedTuple):
    records: list[bytes]
    epoch: int  # 0 if no master has written anything.
    torn_bytes: int  # What follows the last valid record.


def file_name(epoch: int) -> str:
    return f"{_PREFIX}{epoch}"


def read_journal(history_dir: str) -> Journal:
    """The valid records of the highest epoch. It may be read while a master writes."""
    return JournalReader(history_dir).read()


class JournalReader:
    """Follows a journal as it grows."""

    def __init__(self, history_dir: str) -> None:
        self._folder = Path(history_dir)
        self._epoch = self._offset = 0

    def size_bytes(self) -> int:
        """Of the file that was read last, as it is now."""
        path = self._folder / file_name(self._epoch)
        return path.stat().st_size if path.exists() else 0

    def read(self, limit_bytes: int = -1) -> Journal:
        """The records that are new since the last call; after a change of epoch, all of them."""
        names = (path.name.removeprefix(_PREFIX) for path in self._folder.glob(f"{_PREFIX}*"))
        epoch = max((int(name) for name in names if name.isdecimal()), default=0)
        if epoch != self._epoch:
            self._epoch, self._offset = epoch, 0
        if not epoch:
            return Journal([], 0, 0)
        path = self._folder / file_name(epoch)
        with path.open("rb") as file:
            file.seek(self._offset)
            data = file.read(limit_bytes)
        offset = 0
        if not self._offset:
            if len(data) < _HEADER.size:
                return Journal([], epoch, len(data))
            _check_header(path, data)
            offset = _HEADER.size
        records = []
        while (start := offset + _FRAME.size) <= len(data):
            length, crc = _FRAME.unpack_from(data, offset)
            record = data[start : start + length]
            if len(record) < length or zlib.crc32(record, _CRC_SEED) != crc:
                break
            records.append(record)
            offset = start + length
        self._offset += offset
        return Journal(records, epoch, len(data) - offset)


def _check_header(path: Path, data: bytes) -> None:
    magic, version = _HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise UnreadableJournal(f"{path} is not a minicluster journal.")
    if version != FORMAT_VERSION:
        raise UnreadableJournal(
            f"{path} has journal format {version}, and this minicluster reads format "
            f"{FORMAT_VERSION}. Open it with the version that wrote it."
        )


def _framed(records: Iterable[bytes]) -> bytes:
    return b"".join([_FRAME.pack(len(r), zlib.crc32(r, _CRC_SEED)) + r for r in records])


class JournalWriter:
    """One epoch's file. What was appended survives the process, but not the machine."""

    def __init__(self, history_dir: str, epoch: int) -> None:
        self.inherited = read_journal(history_dir).records
        self.path = os.path.join(history_dir, file_name(epoch))
        unfinished = f"{self.path}.new"
        self._fd = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            self._write(_HEADER.pack(_MAGIC, FORMAT_VERSION) + _framed(self.inherited))
            os.rename(unfinished, self.path)
        except OSError:
            os.close(self._fd)
            raise

    def append(self, records: list[bytes]) -> None:
        self._write(_framed(records))

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self._fd, data) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, self.path) from None

    def close(self) -> None:
        os.close(self._fd)
