"""The consumer's side: get an edge input's blocks as their producers finish.

It all happens on the reader's thread. A failed fetch is reported and tried again, until it works
or the master retracts that output and announces another.
"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

from minicluster.api.config import shuffle
from minicluster.api.ports import EdgeInputContext, Read
from shuffle_handler import files, lookup, protocol
from shuffle_handler.index import IndexCache, KeyRange
from task_runtime.fetch.connection import UNREACHABLE, Exchange
from task_runtime.fetch.intake import Batch, Intake, Offer
from task_runtime.fetch.neighbours import Neighbours, take_share
from task_runtime.fetch.publishing import Location
from task_runtime.fetch.segments import Arrival, Joining, Segment, to_segments
from task_runtime.fetch.store import Store, WriteFailed
from task_runtime.fetch.wants import Want, Wants

_KEEP_ALIVE_SECONDS = 0.5


class _Retracted(Exception):
    """The output being waited for is gone."""


class Fetcher:
    """`shared` is for an input that every task reads whole: it is copied once to each node.

    Such an input cannot be read by `keys`.
    """

    def __init__(
        self, ctx: EdgeInputContext, *, shared: bool = False, memory_bytes: int | None = None
    ) -> None:
        self._ctx = ctx
        self._task = task = ctx.task
        self._keys: KeyRange | None = None
        self._wants = Wants()
        self._budget = budget = ctx.memory_bytes if memory_bytes is None else memory_bytes
        self._store = Store(task, budget)
        self._folder = protocol.dag_folder(task.container.local_dir, task.dag)
        copies = shared and ctx.partitions == 1 and task.parallelism > 1
        self._intake = Intake(ctx, self._wants, self._store, self._folder, copies=copies)
        self._indexes = task.registry.get_or_create(
            (__name__, "indexes"),
            lambda: IndexCache(task.conf[shuffle.INDEX_CACHE_MB] << 20),
            "dag",
        )
        # A container's next consumer is often told the same payloads.
        sources = sum(len(read.sources) for read in ctx.reads)
        self._location: Callable[[bytes], Location] = task.registry.get_or_create(
            (__name__, ctx.name), lambda: lru_cache(2 * sources)(Location.from_payload)
        )

    def notes(self) -> dict[int, bytes]:
        """Each source task's note, once all have finished. Nothing is fetched.

        That of a lost output will do: if its replacement differs, this attempt is run again.
        """
        outputs, retracted, notes = self._wants.outputs, self._wants.retracted, {}
        for source in sorted({source for read in self._ctx.reads for source in read.sources}):
            while not (output := outputs.get(source) or retracted.get(source)):
                self._listen(_KEEP_ALIVE_SECONDS)
            notes[source] = self._location(output.payload).note
        return notes

    def segments(
        self,
        reads: Sequence[Read] | None = None,
        keys: KeyRange | None = None,
        joining: Joining | None = None,
    ) -> Iterator[Segment]:
        """In order of source, then partition, each as soon as it and those before it are here.

        `reads` replaces those that the master routed here. With `keys`, only the blocks whose
        fences allow such keys are fetched. With `joining`, small neighbours come as one.
        """
        reads = self._ctx.reads if reads is None else reads
        if keys is not None and any(len(read.partitions) > 1 for read in reads):
            raise ValueError("A key range can select from one partition only.")
        self._keys, self._intake.neighbours = keys, None
        return to_segments(self._arrivals(reads), joining)

    def close(self) -> None:
        self._store.close()

    def _arrivals(self, reads: Sequence[Read]) -> Iterator[Arrival]:
        order = self._wants.begin(reads)
        if reads is self._ctx.reads and self._keys is None and (only := self._wants.single()):
            self._join_neighbours(only)
        for source, want in order:
            while source in want.unmet:
                self._advance()
            if source in want.arrived:
                yield want.arrived.pop(source)

    def _join_neighbours(self, want: Want) -> None:
        if (share := take_share(self._ctx)) is not None:
            for counter, arrivals in share.items():
                self._intake.meet(want, arrivals, counter)
            self._intake.count()
            return
        neighbours = Neighbours(self._ctx, self._locations, self._budget)
        if neighbours.partitions != want.partitions:
            self._intake.neighbours, want.asked = neighbours, neighbours.partitions

    def _locations(self) -> Iterable[Location]:
        self._listen(0)
        return [self._location(output.payload) for output in self._wants.outputs.values()]

    def _listen(self, seconds: float) -> None:
        self._task.keep_alive()
        self._wants.hear(self._ctx.feed.poll(seconds))

    def _advance(self) -> None:
        self._listen(max(0, min(self._wants.next_due() - time.monotonic(), _KEEP_ALIVE_SECONDS)))
        try:
            self._fetch(*self._due())
        except WriteFailed as error:
            raise error.__cause__ or error from None
        finally:
            self._intake.count()

    def _due(self) -> tuple[list[Batch], list[Batch]]:
        """What to try now: all on this node, and a request's worth for each other node."""
        conf, container = self._task.conf, self._task.container
        has_service = protocol.SERVICE in container.services
        own_node = container.node if conf[shuffle.LOCAL_FETCH] else None
        local, remote = [], []
        for want, outputs in self._wants.due(time.monotonic()):
            wanted = ((1 << len(want.asked)) - 1) << want.asked.start
            empty = []
            by_url: defaultdict[str, list[Offer]] = defaultdict(list)
            for output in outputs:
                location = self._location(output.payload)
                if location.empty & wanted == wanted:
                    empty.append(output.source)
                else:
                    by_url[location.url].append((output, location))
            if empty:
                self._intake.skip(want, empty)
            for offers in by_url.values():
                if not has_service or offers[0][0].node == own_node:
                    local.append(Batch(want, offers))
                elif offers := self._intake.without_copies(want, offers):
                    remote.append(Batch(want, offers[: conf[shuffle.OUTPUTS_PER_REQUEST]]))
        return local, remote[: conf[shuffle.PARALLEL_COPIES]]

    def _fetch(self, local: list[Batch], remote: list[Batch]) -> None:
        """Other nodes prepare their replies while this one's files are read."""
        with contextlib.ExitStack() as stack:
            sent = []
            for batch in remote:
                output, location = batch.offers[0]
                tick = partial(self._stop_if_retracted, batch)
                request = self._request(batch)
                exchange = Exchange(self._task, output.node, location.url, request, tick)
                stack.callback(exchange.close)
                try:
                    exchange.send()
                    sent.append((exchange, batch))
                except UNREACHABLE as error:
                    self._intake.fail_all(batch, error)
            for batch in local:
                request, holds = self._request(batch), self._store.reserve_for_local
                found = lookup.find(self._indexes, self._folder, request, files.read_exactly, holds)
                self._intake.accept_local(batch, found)
            for exchange, batch in sent:
                try:
                    self._intake.accept_reply(batch, exchange)
                except _Retracted:
                    continue
                except UNREACHABLE as error:
                    self._intake.fail_all(batch, error)

    def _request(self, batch: Batch) -> protocol.Request:
        ids = [location.id for _, location in batch.offers]
        return protocol.Request(ids, batch.want.asked, self._keys)

    def _stop_if_retracted(self, batch: Batch) -> None:
        self._listen(0)
        unmet, is_current = batch.want.unmet, self._wants.is_current
        if any(output.source in unmet and not is_current(output) for output, _ in batch.offers):
            raise _Retracted
