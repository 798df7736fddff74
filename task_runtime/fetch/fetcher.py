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
from typing import NamedTuple

from minicluster.api.config import shuffle
from minicluster.api.errors import MiniClusterError
from minicluster.api.ports import EdgeInputContext, Read, SourceOutput
from shuffle_handler import files, lookup, protocol
from shuffle_handler.blocks import Damaged, verify
from shuffle_handler.index import IndexCache, KeyRange
from shuffle_handler.protocol import FAILED, Found
from task_runtime.fetch.connection import UNREACHABLE, Exchange
from task_runtime.fetch.neighbours import Neighbours, take_share
from task_runtime.fetch.publishing import Location
from task_runtime.fetch.segments import Arrival, Joining, Segment, to_segments
from task_runtime.fetch.store import Origin, Store, WriteFailed
from task_runtime.fetch.wants import Want, Wants

_KEEP_ALIVE_SECONDS = 0.5
_TO_MEMORY, _TO_DISK = "SHUFFLE_BYTES_TO_MEM", "SHUFFLE_BYTES_TO_DISK"
_DIRECT = "SHUFFLE_BYTES_DISK_DIRECT"

_Offer = tuple[SourceOutput, Location]


class FetchFailed(MiniClusterError):
    """An output could not be read, and was not replaced in time."""


class _Retracted(Exception):
    """The output being waited for is gone."""


class _Batch(NamedTuple):
    """Outputs on one node that are asked for together."""

    want: Want
    offers: list[_Offer]


class Fetcher:
    """`shared` is for an input that every task reads whole: it is copied once to each node."""

    def __init__(
        self, ctx: EdgeInputContext, *, shared: bool = False, memory_bytes: int | None = None
    ) -> None:
        self._ctx = ctx
        self._task = task = ctx.task
        self._shared = shared and ctx.partitions == 1 and task.parallelism > 1
        self._keys: KeyRange | None = None
        self._wants = Wants()
        self._tally: defaultdict[str, int] = defaultdict(int)  # Counted once for each round.
        self._neighbours: Neighbours | None = None
        self._budget = budget = ctx.memory_bytes if memory_bytes is None else memory_bytes
        self._store = Store(task, budget)
        self._folder = protocol.dag_folder(task.container.local_dir, task.dag)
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
        """Each source task's note, once all have finished. Nothing is fetched."""
        outputs, notes = self._wants.outputs, {}
        for source in sorted({source for read in self._ctx.reads for source in read.sources}):
            while source not in outputs:
                self._listen(_KEEP_ALIVE_SECONDS)
            notes[source] = self._location(outputs[source].payload).note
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
        self._keys, self._neighbours = keys, None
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
                self._meet(want, arrivals, counter)
            self._count()
            return
        neighbours = Neighbours(self._ctx, self._locations, self._budget)
        if neighbours.partitions != want.partitions:
            self._neighbours, want.asked = neighbours, neighbours.partitions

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
            self._count()

    def _count(self) -> None:
        if tally := self._tally:
            tally["SHUFFLE_BYTES"] = tally[_TO_MEMORY] + tally[_TO_DISK] + tally[_DIRECT]
        while tally:
            self._ctx.counters.add(*tally.popitem())

    def _due(self) -> tuple[list[_Batch], list[_Batch]]:
        """What to try now: all on this node, and a request's worth for each other node."""
        conf, container = self._task.conf, self._task.container
        has_service = protocol.SERVICE in container.services
        own_node = container.node if conf[shuffle.LOCAL_FETCH] else None
        local, remote = [], []
        for want, outputs in self._wants.due(time.monotonic()):
            wanted = ((1 << len(want.asked)) - 1) << want.asked.start
            empty = []
            by_url: defaultdict[str, list[_Offer]] = defaultdict(list)
            for output in outputs:
                location = self._location(output.payload)
                if location.empty & wanted == wanted:
                    empty.append(output.source)
                else:
                    by_url[location.url].append((output, location))
            if empty:
                want.unmet.difference_update(empty)
                self._tally["NUM_SKIPPED_INPUTS"] += len(empty) * len(want.partitions)
            for offers in by_url.values():
                if not has_service or offers[0][0].node == own_node:
                    local.append(_Batch(want, offers))
                    continue
                if self._shared:
                    offers = [o for o in offers if not self._read_copy(want, *o, _DIRECT)]
                if offers:
                    remote.append(_Batch(want, offers[: conf[shuffle.OUTPUTS_PER_REQUEST]]))
        return local, remote[: conf[shuffle.PARALLEL_COPIES]]

    def _fetch(self, local: list[_Batch], remote: list[_Batch]) -> None:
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
                    self._fail_all(batch, error)
            for batch in local:
                request, holds = self._request(batch), self._store.reserve_for_local
                found = lookup.find(self._indexes, self._folder, request, files.read_exactly, holds)
                self._accept(batch, found, _DIRECT, self._take_file)
            for exchange, batch in sent:
                try:
                    found = exchange.receive(self._store.reserve)
                    self._accept(batch, found, _TO_MEMORY, partial(self._take_stream, exchange))
                except _Retracted:
                    continue
                except UNREACHABLE as error:
                    self._fail_all(batch, error)
                finally:
                    self._tally["SHUFFLE_BYTES_HTTP"] += exchange.block_bytes

    def _request(self, batch: _Batch) -> protocol.Request:
        ids = [location.id for _, location in batch.offers]
        return protocol.Request(ids, batch.want.asked, self._keys)

    def _stop_if_retracted(self, batch: _Batch) -> None:
        self._listen(0)
        unmet, is_current = batch.want.unmet, self._wants.is_current
        if any(output.source in unmet and not is_current(output) for output, _ in batch.offers):
            raise _Retracted

    def _accept(
        self,
        batch: _Batch,
        found: Iterable[Found],
        counter: str,
        take_unread: Callable[[Want, SourceOutput, Location, Origin], None],
    ) -> None:
        """Keep what is sound. `counter` is for what comes with its bytes."""
        want, may_copy = batch.want, self._shared and counter != _DIRECT
        held: list[Arrival] = []
        try:
            for (output, location), (salt, offset, length, content) in zip(
                batch.offers, found, strict=True
            ):
                try:
                    if offset == FAILED:
                        raise Damaged(str(content or b"", errors="replace"))
                    if salt != location.salt:
                        raise Damaged("its index belongs to another output")
                    if content is None:
                        take_unread(want, output, location, Origin(salt, offset, length))
                    else:
                        runs = verify(content, salt, offset, [])
                        held.append((output.source, location.note, runs, content))
                        if may_copy and self._is_copied(want, output):
                            self._store.write_copy([content], self._copy_path(location))
                except Damaged as error:
                    self._fail(want, output, str(error), damaged=True)
        finally:
            self._meet(want, held, counter)

    def _take_file(self, want: Want, output: SourceOutput, where: Location, origin: Origin) -> None:
        path = f"{self._folder}/{where.id}{protocol.DATA}"
        try:
            taken = self._store.take_file(origin, path, partial(self._damaged_while_read, output))
        except OSError as error:
            raise Damaged(lookup.damage(error)) from None
        self._meet(want, [(output.source, where.note, *taken)], _DIRECT)

    def _take_stream(
        self, exchange: Exchange, want: Want, output: SourceOutput, where: Location, origin: Origin
    ) -> None:
        frames = exchange.frames(origin.length)
        if self._is_copied(want, output):
            self._store.write_copy(frames, self._copy_path(where))
            if not self._read_copy(want, output, where, _TO_DISK):
                want.back_off(output, time.monotonic())
        else:
            taken = self._store.spool(origin, frames)
            self._meet(want, [(output.source, where.note, *taken)], _TO_DISK)

    def _is_copied(self, want: Want, output: SourceOutput) -> bool:
        # After a failure the copy is suspect too, and doing without it is always right.
        return self._shared and self._keys is None and not want.failures(output)

    def _copy_path(self, location: Location) -> str:
        return f"{self._folder}/{location.id}.copy"

    def _read_copy(self, want: Want, output: SourceOutput, where: Location, counter: str) -> bool:
        if not self._is_copied(want, output):
            return False
        path, origin = self._copy_path(where), Origin(where.salt, 0, where.size_bytes)
        try:
            taken = self._store.take_file(origin, path, lambda why: FetchFailed(f"{path}: {why}."))
        except (Damaged, FileNotFoundError):
            return False
        self._meet(want, [(output.source, where.note, *taken)], counter)
        return True

    def _meet(self, want: Want, arrivals: list[Arrival], counter: str) -> None:
        want.unmet.difference_update([arrival[0] for arrival in arrivals])
        expected = len(want.partitions) * len(arrivals)
        if self._neighbours is not None:
            arrivals = self._neighbours.deal(arrivals, counter)
        want.arrived |= {arrival[0]: arrival for arrival in arrivals if arrival[2]}
        runs = [run for arrival in arrivals for run in arrival[2]]
        if skipped := expected - len(runs):
            self._tally["NUM_SKIPPED_INPUTS"] += skipped
        if runs:
            _, sizes, raw_sizes, _ = zip(*runs, strict=True)
            self._tally["NUM_SHUFFLED_INPUTS"] += len(runs)
            self._tally["SHUFFLE_BYTES_DECOMPRESSED"] += sum(raw_sizes)
            self._tally[counter] += sum(sizes)

    def _fail_all(self, batch: _Batch, error: Exception) -> None:
        now = time.monotonic()
        for output, location in batch.offers:
            # Else it has arrived, or the reply had already told of its damage.
            if output.source in batch.want.unmet and batch.want.not_before(output) <= now:
                cause = f"its shuffle handler at {location.url} failed to answer: {error}"
                self._fail(batch.want, output, cause, damaged=False)

    def _fail(self, want: Want, output: SourceOutput, cause: str, *, damaged: bool) -> None:
        if not self._wants.is_current(output):
            return
        self._tally["NUM_FAILED_SHUFFLE_INPUTS"] += 1
        message = self._report(output, cause, damaged=damaged)
        want.back_off(output, time.monotonic())
        if (failures := want.failures(output)) >= self._task.conf[shuffle.ABORT_LIMIT]:
            raise FetchFailed(
                f"{message} It was not replaced after {failures} tries: see that node's log, "
                f"or raise {shuffle.ABORT_LIMIT.name}."
            )

    def _damaged_while_read(self, output: SourceOutput, error: Damaged) -> FetchFailed:
        """Part of it has been delivered, so this attempt cannot go on with another version."""
        return FetchFailed(self._report(output, str(error), damaged=True))

    def _report(self, output: SourceOutput, cause: str, *, damaged: bool) -> str:
        message = (
            f"Input {self._ctx.name!r} cannot read the output of source task {output.source}, "
            f"attempt {output.attempt}, on {output.node}: {cause.rstrip('.')}."
        )
        self._ctx.feed.report_error(output, message, damaged=damaged)
        return message
