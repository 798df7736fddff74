"""What becomes of each fetched output: it is verified, kept and counted, or reported."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from minicluster.api.config import shuffle
from minicluster.api.errors import MiniClusterError
from minicluster.api.ports import EdgeInputContext, SourceOutput
from shuffle_handler import lookup, protocol
from shuffle_handler.blocks import Damaged, verify
from shuffle_handler.protocol import FAILED, Found
from task_runtime.fetch.connection import Exchange
from task_runtime.fetch.neighbours import Neighbours
from task_runtime.fetch.publishing import Location
from task_runtime.fetch.segments import Arrival
from task_runtime.fetch.store import Origin, Store
from task_runtime.fetch.wants import Want, Wants

_TO_MEMORY, _TO_DISK = "SHUFFLE_BYTES_TO_MEM", "SHUFFLE_BYTES_TO_DISK"
_DIRECT = "SHUFFLE_BYTES_DISK_DIRECT"

Offer = tuple[SourceOutput, Location]


class FetchFailed(MiniClusterError):
    """An output could not be read, and was not replaced in time."""


class Batch(NamedTuple):
    """Outputs on one node that are asked for together."""

    want: Want
    offers: list[Offer]


class Intake:
    """With `copies`, what comes from another node is also left in `folder` for later tasks."""

    def __init__(
        self, ctx: EdgeInputContext, wants: Wants, store: Store, folder: str, *, copies: bool
    ) -> None:
        self._ctx = ctx
        self._wants = wants
        self._store = store
        self._folder = folder
        self._copies = copies
        self._tally: defaultdict[str, int] = defaultdict(int)
        self.neighbours: Neighbours | None = None

    def count(self) -> None:
        """Add to the task's counters, which is worth doing only once for each round."""
        if tally := self._tally:
            tally["SHUFFLE_BYTES"] = tally[_TO_MEMORY] + tally[_TO_DISK] + tally[_DIRECT]
        while tally:
            self._ctx.counters.add(*tally.popitem())

    def skip(self, want: Want, sources: list[int]) -> None:
        """These have no blocks for it."""
        want.unmet.difference_update(sources)
        self._tally["NUM_SKIPPED_INPUTS"] += len(sources) * len(want.partitions)

    def without_copies(self, want: Want, offers: list[Offer]) -> list[Offer]:
        """Takes those of which this node has a copy, and returns the rest."""
        if not self._copies:
            return offers
        return [offer for offer in offers if not self._read_copy(want, *offer, _DIRECT)]

    def accept_local(self, batch: Batch, found: Iterable[Found]) -> None:
        self._accept(batch, found, _DIRECT, self._take_file)

    def accept_reply(self, batch: Batch, exchange: Exchange) -> None:
        try:
            found = exchange.receive(self._store.reserve)
            self._accept(batch, found, _TO_MEMORY, partial(self._take_stream, exchange))
        finally:
            self._tally["SHUFFLE_BYTES_HTTP"] += exchange.block_bytes

    def _accept(
        self,
        batch: Batch,
        found: Iterable[Found],
        counter: str,
        take_unread: Callable[[Want, SourceOutput, Location, Origin], None],
    ) -> None:
        """Keep what is sound. `counter` is for what comes with its bytes."""
        want, may_copy = batch.want, self._copies and counter != _DIRECT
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
            self.meet(want, held, counter)

    def _take_file(self, want: Want, output: SourceOutput, where: Location, origin: Origin) -> None:
        path = f"{self._folder}/{where.id}{protocol.DATA}"
        try:
            taken = self._store.take_file(origin, path, partial(self._damaged_while_read, output))
        except OSError as error:
            raise Damaged(lookup.damage(error)) from None
        self.meet(want, [(output.source, where.note, *taken)], _DIRECT)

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
            self.meet(want, [(output.source, where.note, *taken)], _TO_DISK)

    def _is_copied(self, want: Want, output: SourceOutput) -> bool:
        # After a failure the copy is suspect too, and doing without it is always right.
        return self._copies and not want.failures(output)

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
        self.meet(want, [(output.source, where.note, *taken)], counter)
        return True

    def meet(self, want: Want, arrivals: list[Arrival], counter: str) -> None:
        want.unmet.difference_update([arrival[0] for arrival in arrivals])
        expected = len(want.partitions) * len(arrivals)
        if self.neighbours is not None:
            arrivals = self.neighbours.deal(arrivals, counter)
        want.arrived |= {arrival[0]: arrival for arrival in arrivals if arrival[2]}
        runs = [run for arrival in arrivals for run in arrival[2]]
        if skipped := expected - len(runs):
            self._tally["NUM_SKIPPED_INPUTS"] += skipped
        if runs:
            _, sizes, raw_sizes, _ = zip(*runs, strict=True)
            self._tally["NUM_SHUFFLED_INPUTS"] += len(runs)
            self._tally["SHUFFLE_BYTES_DECOMPRESSED"] += sum(raw_sizes)
            self._tally[counter] += sum(sizes)

    def fail_all(self, batch: Batch, error: Exception) -> None:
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
        if (failures := want.failures(output)) >= self._ctx.task.conf[shuffle.ABORT_LIMIT]:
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
