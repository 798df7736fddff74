"""The producer's side: make files of blocks, and offer one as the attempt's output."""

from __future__ import annotations

import itertools
import os
import shutil
import struct
from dataclasses import dataclass

from xxhash import xxh3_128_digest

from minicluster.api.config import shuffle
from minicluster.api.ports import EdgeOutputContext, OutputReport, TaskInfo
from shuffle_handler import files, protocol
from shuffle_handler.files import BlockFile, BlockWriter

# Salt, two sizes; lengths of the id, the URL and the bitmap. The note takes the rest.
_PAYLOAD = struct.Struct("<QQQHHI")
_file_numbers = itertools.count()


@dataclass(slots=True)
class Location:
    """An output's payload, which the master passes from the producer to its consumers."""

    note: bytes
    size_bytes: int = 0
    largest_bytes: int = 0  # Of its partitions, uncompressed.
    salt: int = 0
    id: str = ""
    url: str = ""
    empty: int = -1  # Bit p is set if partition p has no blocks, or does not exist.

    def to_payload(self) -> bytes:
        name, url = self.id.encode(), self.url.encode()
        bitmap = self.empty.to_bytes(self.empty.bit_length() // 8 + 1, signed=True)
        lengths = len(name), len(url), len(bitmap)
        header = _PAYLOAD.pack(self.salt, self.size_bytes, self.largest_bytes, *lengths)
        return b"".join([header, name, url, bitmap, self.note])

    @classmethod
    def from_payload(cls, payload: bytes) -> Location:
        if not payload:
            return cls(b"")
        salt, size, largest, id_bytes, url_bytes, bitmap_bytes = _PAYLOAD.unpack_from(payload)
        url_at = _PAYLOAD.size + id_bytes
        bitmap_at = url_at + url_bytes
        note_at = bitmap_at + bitmap_bytes
        name, url = payload[_PAYLOAD.size : url_at].decode(), payload[url_at:bitmap_at].decode()
        empty = int.from_bytes(payload[bitmap_at:note_at], signed=True)
        return cls(payload[note_at:], size, largest, salt, name, url, empty)


class _CacheShare:
    """What a container's outputs may still take of the page cache.

    Past about a tenth of its memory the kernel writes pages out anyway. If they then leave the
    cache, the next writes reuse them, and the rest of the machine keeps what it had cached.
    """

    def __init__(self) -> None:
        self._room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 20

    def take(self, size: int) -> bool:
        self._room -= size
        return self._room >= 0


def new_writer(task: TaskInfo, partitions: int, *, spill: bool = False) -> BlockWriter:
    """A file in the container's folder. Unless it is a `spill`, it is for `publish`."""
    codec = task.conf[shuffle.CODEC] if task.conf[shuffle.COMPRESS] else None
    path = f"{task.container.work_dir}/.blocks-{next(_file_numbers)}"
    if spill or not task.conf[shuffle.MANAGE_CACHE]:
        return BlockWriter(path, partitions, codec)
    share = task.registry.get_or_create((__name__, "cache"), _CacheShare, "dag")
    return BlockWriter(path, partitions, codec, share.take)


def publish(ctx: EdgeOutputContext, file: BlockFile | None, note: bytes = b"") -> OutputReport:
    """Move `file` to where consumers can fetch it. Each of them also gets `note`."""
    if file is None or not file.size_bytes:
        payload = Location(note).to_payload() if note else b""
        return OutputReport(payload, digest=xxh3_128_digest(note))
    task, container = ctx.task, ctx.task.container
    name = protocol.output_id(
        container.epoch, task.vertex_index, ctx.edge, task.task_index, task.attempt
    )
    _move_into(protocol.dag_folder(container.local_dir, task.dag), name, file)
    sizes = file.partition_bytes
    empty = ~int("".join(["1" if size else "0" for size in reversed(sizes)]), 2)
    url = container.services.get(protocol.SERVICE, "")
    location = Location(note, file.size_bytes, max(sizes), file.index.salt, name, url, empty)
    raw_bytes = sum(sizes)
    ctx.counters.add("OUTPUT_BYTES_WITH_OVERHEAD", raw_bytes)
    ctx.counters.add("OUTPUT_BYTES_PHYSICAL", file.size_bytes)
    digest = xxh3_128_digest(file.digest + note)
    return OutputReport(location.to_payload(), raw_bytes, sizes, digest, file.records)


def _move_into(folder: str, name: str, file: BlockFile) -> None:
    try:
        make_folder(folder)
        shutil.move(file.path, f"{folder}/{name}{protocol.DATA}")
        index = file.index.to_bytes()
        fd = files.create(f"{folder}/{name}{protocol.INDEX}")
        try:
            files.write_all(fd, [index], len(index))
        finally:
            os.close(fd)
    except OSError as error:
        raise files.cannot_write(folder, error) from None


def make_folder(folder: str) -> None:
    """Never its parents: those of an application that has ended must stay removed."""
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        return
