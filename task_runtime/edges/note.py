"""What a producer tells its consumers besides its records."""

from __future__ import annotations

import pickle
import zlib
from functools import lru_cache
from typing import NamedTuple

from task_runtime.sort.sampling import Sample

_PLAIN, _COMPRESSED = b"p", b"z"
_COMPRESS_FROM_BYTES = 1024


class Note(NamedTuple):
    layout: bytes = b""  # Common to all its records; with none, that of an empty batch, if any.
    has_records: bool = False
    keys_clash: bool = False
    block_bytes: int = 0
    classes: tuple[bytes, ...] = ()  # Those that its pickles refer to.
    runs: int = 0  # Its file has the partitions once for each sorted run.
    # With several. Outputs with equal notes may be fetched as one, which would mix their order.
    producer: int | None = None
    sample: Sample = []  # noqa: RUF012

    def to_bytes(self) -> bytes:
        data = pickle.dumps(tuple(self), 5)
        if len(data) < _COMPRESS_FROM_BYTES:
            return _PLAIN + data
        return _COMPRESSED + zlib.compress(data, 1)


@lru_cache(16)
def parse_note(data: bytes) -> Note:
    if not data:
        return Note()
    return Note(*pickle.loads(zlib.decompress(data[1:]) if data[:1] == _COMPRESSED else data[1:]))
