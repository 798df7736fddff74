"""Find a range of partitions, or of keys, in a data file.

    magic, checksum | salt, partition count, fence count | partition offsets
    | fenced blocks' offsets | fence lengths | fences

An index never changes once published, so it can be cached by its path.
"""

from __future__ import annotations

import struct
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from shuffle_handler.blocks import Damaged

_MAGIC = b"MCSHIX01"  # The last two bytes are the version of both files' format.
_HEADER = struct.Struct("<8sQ")
_COUNTS = struct.Struct("<QQQ")
_OBJECT_BYTES = 64  # Roughly what Python adds to each thing that it keeps.


class KeyRange(NamedTuple):
    """Fence keys, both ends included. None is no bound."""

    low: bytes | None
    high: bytes | None


class Index(NamedTuple):
    salt: int  # Random. It ties together a data file, its index and the output's payload.
    offsets: Sequence[int]  # Where each partition starts, and then the file's size.
    fence_offsets: Sequence[int]
    fences: Sequence[bytes]

    def locate(self, partitions: range, keys: KeyRange | None = None) -> tuple[int, int]:
        """The offset and length of these partitions, or of one's blocks that may hold `keys`."""
        if partitions.stop >= len(self.offsets):
            count = len(self.offsets) - 1
            raise Damaged(f"it has {count} partitions, and no number {partitions.stop - 1}")
        start, end = self.offsets[partitions.start], self.offsets[partitions.stop]
        if keys is not None:
            first = bisect_left(self.fence_offsets, start)
            last = bisect_left(self.fence_offsets, end)
            if keys.high is not None:
                beyond = bisect_right(self.fences, keys.high, first, last)
                end = self.fence_offsets[beyond] if beyond < last else end
            if keys.low is not None:
                # The block before the first fence that reaches `low` may end with such keys.
                reaching = bisect_left(self.fences, keys.low, first, last)
                start = self.fence_offsets[reaching - 1] if reaching > first else start
        return start, max(0, end - start)

    def to_bytes(self) -> bytes:
        numbers = [*self.offsets, *self.fence_offsets, *map(len, self.fences)]
        counts = _COUNTS.pack(self.salt, len(self.offsets) - 1, len(self.fences))
        body = b"".join([counts, array("Q", numbers), *self.fences])
        return _HEADER.pack(_MAGIC, xxh3_64_intdigest(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes | bytearray) -> Index:
        body = memoryview(data)[_HEADER.size :]
        if len(body) < _COUNTS.size or _HEADER.unpack_from(data) != (
            _MAGIC,
            xxh3_64_intdigest(body),
        ):
            raise Damaged("its index fails its checksum")
        salt, partitions, fenced = _COUNTS.unpack_from(body)
        fences_at = _COUNTS.size + 8 * (partitions + 1 + 2 * fenced)
        if fences_at > len(body):
            raise Damaged("its index is cut short")
        numbers = array("Q", bytes(body[_COUNTS.size : fences_at]))
        lengths_at = partitions + 1 + fenced
        ends = pairwise(accumulate(numbers[lengths_at:], initial=fences_at))
        fences = [bytes(body[start:end]) for start, end in ends]
        return cls(salt, numbers[: partitions + 1], numbers[partitions + 1 : lengths_at], fences)

    @property
    def memory_bytes(self) -> int:
        fences = sum(map(len, self.fences)) + _OBJECT_BYTES * len(self.fences)
        return 8 * _OBJECT_BYTES + 8 * len(self.offsets) + fences


class IndexCache(dict[str, Index]):
    """Indexes by path. The oldest go first, since old outputs have been read."""

    def __init__(self, limit_bytes: int) -> None:
        self._room = limit_bytes
        self._lock = threading.Lock()

    def keep(self, path: str, index: Index) -> Index:
        with self._lock:
            if path not in self:
                self[path] = index
                self._room -= index.memory_bytes
            while self._room < 0:
                self._room += self.pop(next(iter(self))).memory_bytes
        return index
