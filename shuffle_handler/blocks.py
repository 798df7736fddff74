"""The block: a list of buffers under one checksum, the same on disk and on the wire.

    seal | size, partition, records, buffer count, size check, codec | buffer lengths | buffers

Each part starts at a multiple of 8 bytes. The seal is the checksum of all that follows it, mixed
with the file's salt and the block's offset, so a sound block in the wrong place is refused too.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

SEAL = struct.Struct("<Q")
_FIELDS = "QIIIHBx"
_HEADER = struct.Struct("<Q" + _FIELDS)
HEADER_BYTES = _HEADER.size
# Below this, one joined copy costs less than hashing and writing each buffer by itself.
JOIN_BELOW_BYTES = 16 * 1024
_COMPRESS_FROM_BYTES = 512
# A block's size is believed, and allocated, before its checksum can be known.
_SIZE_CHECK_PRIME = 65521
_CODECS = (None, "lz4", "zstd", "snappy", "gzip")
_PADDING = [bytes(n) for n in range(8)]


class Damaged(Exception):
    """Stored or fetched bytes are not those that were written."""


class Block(NamedTuple):
    buffers: list[memoryview]  # Of bytes, each at an address that is a multiple of 8.
    records: int
    partition: int


def encode(
    partition: int, buffers: Sequence[Any], records: int, codec: str | None
) -> tuple[list[Any], int, int, int]:
    """The pieces that follow the seal, the block's size, its size uncompressed, its checksum."""
    lengths = []
    pieces: list[Any] = [b""]
    body_bytes = 0
    for buffer in buffers:
        length = len(buffer) if type(buffer) is bytes else memoryview(buffer).nbytes
        lengths.append(length)
        if length:
            pieces.append(buffer)
            if padding := -length & 7:
                pieces.append(_PADDING[padding])
            body_bytes += length + padding
    count = len(lengths)
    size = raw_size = HEADER_BYTES + 8 * count + body_bytes
    codec_id = 0
    if codec and body_bytes >= _COMPRESS_FROM_BYTES:
        packed = _codec(codec).compress(b"".join(pieces))
        padding = -len(packed) & 7
        if (saved := body_bytes - (8 + len(packed) + padding)) > 0:
            pieces = [b"", SEAL.pack(len(packed)), packed, _PADDING[padding]]
            size -= saved
            codec_id = _CODECS.index(codec)
    check = size % _SIZE_CHECK_PRIME
    pieces[0] = struct.pack(
        f"<{_FIELDS}{count}Q", size, partition, records, count, check, codec_id, *lengths
    )
    if size < JOIN_BELOW_BYTES:
        joined = b"".join(pieces)
        return [joined], size, raw_size, xxh3_64_intdigest(joined)
    checksum = xxh3_64()
    for piece in pieces:
        checksum.update(piece)
    return pieces, size, raw_size, checksum.intdigest()


def size_of(header: bytes | bytearray, room: int) -> int:
    """The size of the block that starts with `header` and must end within `room` bytes."""
    if len(header) == HEADER_BYTES:
        _, size, _, _, _, check, _ = _HEADER.unpack(header)
        if HEADER_BYTES <= size <= room and size % _SIZE_CHECK_PRIME == check:
            return int(size)
    raise Damaged("a block's header is corrupt")


def verify(view: memoryview, salt: int, offset: int, runs: list[list[int]]) -> None:
    """Check the whole blocks in `view`, which were at `offset` in their file.

    Tallies in `runs` [partition, bytes, bytes uncompressed, records] for each partition.
    """
    at, end = 0, len(view)
    while at < end:
        if end - at < HEADER_BYTES:
            raise Damaged(f"the block at byte {offset + at} is cut short")
        seal, size, partition, records, count, _, codec_id = _HEADER.unpack_from(view, at)
        if (
            not HEADER_BYTES <= size <= end - at
            or xxh3_64_intdigest(view[at + 8 : at + size]) ^ salt ^ (offset + at) != seal
        ):
            raise Damaged(f"the block at byte {offset + at} fails its checksum")
        raw_size = size
        if codec_id:
            lengths = struct.unpack_from(f"<{count}Q", view, at + HEADER_BYTES)
            raw_size = HEADER_BYTES + 8 * count + _padded_sum(lengths)
        if runs and runs[-1][0] == partition:
            run = runs[-1]
            run[1:] = run[1] + size, run[2] + raw_size, run[3] + records
        else:
            runs.append([partition, size, raw_size, records])
        at += size


def decode(view: memoryview, at: int = 0) -> tuple[Block, int]:
    """The verified block at `at`, and where the next starts. Copies only to decompress."""
    _, size, partition, records, count, _, codec_id = _HEADER.unpack_from(view, at)
    following = at + size
    lengths = struct.unpack_from(f"<{count}Q", view, at + HEADER_BYTES)
    at += HEADER_BYTES + 8 * count
    if codec_id:
        packed = view[at + 8 : at + 8 + SEAL.unpack_from(view, at)[0]]
        body_bytes = _padded_sum(lengths)
        view = memoryview(_codec(_CODECS[codec_id]).decompress(packed, body_bytes)).cast("B")
        at = 0
    buffers = []
    for length in lengths:
        buffers.append(view[at : at + length])
        at += (length + 7) & ~7
    return Block(buffers, records, partition), following


def _padded_sum(lengths: Sequence[int]) -> int:
    return sum((length + 7) & ~7 for length in lengths)


def _codec(name: str | None) -> Any:
    import pyarrow as pa  # Only tasks get here: the handler serves blocks as they are.

    return pa.Codec(name)
