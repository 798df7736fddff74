"""The block: a list of buffers under one checksum, the same on disk and on the wire.

    seal | size, partition, records, buffer count, size check, codec | buffer lengths | buffers

Each part starts at a multiple of 8 bytes. The seal is the checksum of all that follows it, mixed
with the file's salt and the block's offset, so a sound block in the wrong place is refused too.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from xxhash import xxh3_64, xxh3_64_intdigest

SEAL = struct.Struct("<Q")
_FIELDS = struct.Struct("<QIIIHBx")
_HEADER = struct.Struct(SEAL.format + _FIELDS.format[1:])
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


Bytes = bytes | bytearray | memoryview
# Its buffers, each at an address that is a multiple of 8; its records; its partition.
Block = tuple[list[Any], int, int]
# For each partition: its number, its bytes as stored and uncompressed, and its records.
Runs = list[tuple[int, int, int, int]]


def encode(
    partition: int, buffers: Sequence[Any], records: int, codec: str | None
) -> tuple[list[Any], int, int, int]:
    """The pieces that follow the seal, the block's size, its size uncompressed, its checksum."""
    count = len(buffers)
    table, paddings, body_bytes = _frame(*map(len, buffers))
    pieces: list[Any] = [b"", table, *paddings]
    pieces[2::2] = buffers
    size = raw_size = HEADER_BYTES + 8 * count + body_bytes
    codec_id = 0
    if codec and body_bytes >= _COMPRESS_FROM_BYTES:
        packed = _codec(codec).compress(b"".join(pieces[2:]))
        padding = -len(packed) & 7
        if (saved := body_bytes - (8 + len(packed) + padding)) > 0:
            pieces[2:] = SEAL.pack(len(packed)), packed, _PADDING[padding]
            size -= saved
            codec_id = _CODECS.index(codec)
    pieces[0] = _FIELDS.pack(size, partition, records, count, size % _SIZE_CHECK_PRIME, codec_id)
    if size < JOIN_BELOW_BYTES:
        joined = b"".join(pieces)
        return [joined], size, raw_size, xxh3_64_intdigest(joined)
    checksum = xxh3_64()
    for piece in pieces:
        checksum.update(piece)
    return list(filter(len, pieces)), size, raw_size, checksum.intdigest()


@lru_cache(256)  # Tiny blocks, of which there may be millions, come in few shapes.
def _frame(*lengths: int) -> tuple[bytes, list[bytes], int]:
    """The table of lengths, a slot and the padding for each buffer, and the size of those."""
    paddings = [piece for length in lengths for piece in (b"", _PADDING[-length & 7])]
    return _lengths(len(lengths)).pack(*lengths), paddings, _padded_sum(lengths)


def size_of(header: bytes | bytearray, room: int) -> int:
    """The size of the block that starts with `header` and must end within `room` bytes."""
    if len(header) == HEADER_BYTES:
        _, size, _, _, _, check, _ = _HEADER.unpack(header)
        if HEADER_BYTES <= size <= room and size % _SIZE_CHECK_PRIME == check:
            return int(size)
    raise Damaged("a block's header is corrupt")


def verify(view: Bytes, salt: int, offset: int, runs: Runs) -> Runs:
    """Check the whole blocks in `view`, which were at `offset` in their file. Adds to `runs`."""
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
            lengths = _lengths(count).unpack_from(view, at + HEADER_BYTES)
            raw_size = HEADER_BYTES + 8 * count + _padded_sum(lengths)
        if runs and runs[-1][0] == partition:
            _, run_size, run_raw_size, run_records = runs[-1]
            runs[-1] = partition, run_size + size, run_raw_size + raw_size, run_records + records
        else:
            runs.append((partition, size, raw_size, records))
        at += size
    return runs


def decode(view: Bytes) -> Iterator[Block]:
    """The blocks of verified bytes. Their buffers are slices of `view`, unless compressed."""
    start, end = 0, len(view)
    table = _lengths(0)
    while start < end:
        _, size, partition, records, count, _, codec_id = _HEADER.unpack_from(view, start)
        if 8 * count != table.size:
            table = _lengths(count)
        lengths = table.unpack_from(view, start + HEADER_BYTES)
        body, at = view, start + HEADER_BYTES + 8 * count
        if codec_id:
            packed = view[at + 8 : at + 8 + SEAL.unpack_from(view, at)[0]]
            unpacked = _codec(_CODECS[codec_id]).decompress(packed, _padded_sum(lengths))
            body, at = memoryview(unpacked).cast("B"), 0
        buffers = []
        for length in lengths:
            buffers.append(body[at : at + length])
            at += (length + 7) & ~7
        yield buffers, records, partition
        start += size


@lru_cache(64)
def _lengths(count: int) -> struct.Struct:
    return struct.Struct(f"<{count}Q")


def _padded_sum(lengths: Sequence[int]) -> int:
    return sum((length + 7) & ~7 for length in lengths)


def _codec(name: str | None) -> Any:
    import pyarrow as pa  # Only tasks get here: the handler serves blocks as they are.

    return pa.Codec(name)
