"""Hand verified blocks to their reader: partition by partition, or many small ones together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from shuffle_handler.blocks import Block, Runs, decode

_SMALL_BYTES = 4096

# Yields the blocks at an offset within what has arrived, and of a size.
Reader = Callable[[int, int], Iterator[Block]]
Content = bytes | bytearray | memoryview | Reader
# A source task, its note, and its partitions. It is no class, as there may be a million.
Arrival = tuple[int, bytes, Runs, Content]


class Segment(NamedTuple):
    """The blocks of one partition of one source task. There is at least one."""

    source: int
    partition: int
    note: bytes  # What the producer gave to `publish`.
    raw_bytes: int  # Uncompressed.
    records: int
    blocks: Callable[[], Iterator[Block]]  # May be called again, until the fetcher is closed.
    is_joined: bool = False  # If so, later partitions and sources with the same note follow in it.


class Joining(NamedTuple):
    """A joined segment ends once it has reached either."""

    raw_bytes: int
    records: int


def to_segments(arrivals: Iterable[Arrival], joining: Joining | None) -> Iterator[Segment]:
    most_bytes, most_records = joining or (0, 0)
    small_bytes = min(_SMALL_BYTES, most_bytes)
    joined: list[Arrival] = []
    joined_bytes = joined_records = 0
    for arrival in arrivals:
        _, note, runs, content = arrival
        raw_bytes = records = 0
        for _, _, run_bytes, run_records in runs:
            raw_bytes += run_bytes
            records += run_records
        is_small = raw_bytes < small_bytes and not callable(content)
        if joined and not (
            is_small
            and note == joined[0][1]
            and joined_bytes < most_bytes
            and joined_records + records <= most_records
        ):
            yield from _join(joined, joined_bytes, joined_records)
            joined = []
            joined_bytes = joined_records = 0
        if is_small:
            joined.append(arrival)
            joined_bytes += raw_bytes
            joined_records += records
        else:
            yield from _each_partition(*arrival)
    if joined:
        yield from _join(joined, joined_bytes, joined_records)


def _join(arrivals: list[Arrival], raw_bytes: int, records: int) -> Iterable[Segment]:
    if len(arrivals) == 1:
        return _each_partition(*arrivals[0])
    source, note, runs, _ = arrivals[0]
    data = b"".join([arrival[3] for arrival in arrivals])  # type: ignore[misc]
    return [Segment(source, runs[0][0], note, raw_bytes, records, partial(decode, data), True)]


def _each_partition(source: int, note: bytes, runs: Runs, content: Content) -> Iterator[Segment]:
    at = 0
    for partition, size, raw_bytes, records in runs:
        if callable(content):
            read = partial(content, at, size)
        else:
            read = partial(decode, memoryview(content)[at : at + size])
        yield Segment(source, partition, note, raw_bytes, records, read)
        at += size
