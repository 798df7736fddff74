"""Fetch for the attempts that wait behind this one, if they read the next partitions.

A tiny partition costs a file's opening and a part of a request, whatever its size. The master
hands very short tasks to a container together, and so they can share those costs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from minicluster.api.ports import EdgeInputContext, Read
from task_runtime.fetch.publishing import Location
from task_runtime.fetch.segments import Arrival

_MOST_BYTES_PER_OUTPUT = 64 * 1024
_MOST_ARRIVALS = 32_768

# What was fetched for one attempt, by the counter that says how it came.
Share = dict[str, list[Arrival]]


def take_share(ctx: EdgeInputContext) -> Share | None:
    """What an earlier attempt fetched for this one. It may lack any source."""
    share: Share | None = ctx.handed_over.pop(__name__, None)
    return share


class Neighbours:
    def __init__(
        self, ctx: EdgeInputContext, locations: Callable[[], Iterable[Location]], room: int
    ) -> None:
        """`ctx` reads one partition. `room` is the memory for what all of them read."""
        self._first = first = ctx.reads[0].partitions.start
        self._shares: list[Share] = []
        most = 0
        for partition, queued in enumerate(ctx.queued(), first + 1):
            following = range(partition, partition + 1)
            if list(queued.reads) != [Read(read.sources, following) for read in ctx.reads]:
                break
            most = most or _most_partitions(locations(), room)
            if partition - first >= most:
                break
            self._shares.append({})
            queued.handed_over[__name__] = self._shares[-1]
        self.partitions = range(first, first + 1 + len(self._shares))

    def deal(self, arrivals: list[Arrival], counter: str) -> list[Arrival]:
        """Hand over the others' partitions, and return this attempt's own."""
        first = self._first
        own: list[Arrival] = []
        piles = [own, *(share.setdefault(counter, []) for share in self._shares)]
        for source, note, runs, content in arrivals:
            if callable(content):  # On a disk, it lasts no longer than this attempt.
                own += [(source, note, [run], content) for run in runs if run[0] == first]
                continue
            at = 0
            for run in runs:
                piles[run[0] - first].append((source, note, [run], content[at : at + run[1]]))
                at += run[1]
        return own


def _most_partitions(locations: Iterable[Location], room: int) -> int:
    """How many fit, even if each is as large as its output's largest."""
    sizes = [location.largest_bytes for location in locations]
    if not any(sizes):
        return 1
    limits = _MOST_BYTES_PER_OUTPUT // max(sizes), room // sum(sizes), _MOST_ARRIVALS // len(sizes)
    return max(1, min(limits))
