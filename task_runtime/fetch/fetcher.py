"""The consumer's side: get an edge input's blocks as their producers finish.

It all happens on the reader's thread. A failed fetch is reported and tried again, until it works
or the master retracts that output and announces another.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from minicluster.api.config import shuffle
from minicluster.api.errors import MiniClusterError
from minicluster.api.ports import EdgeInputContext, Read
from shuffle_handler import files, lookup, protocol
from shuffle_handler.blocks import Damaged
from shuffle_handler.index import IndexCache, KeyRange
from task_runtime.fetch.connection import UNREACHABLE, Exchange
from task_runtime.fetch.publishing import make_folder
from task_runtime.fetch.store import Origin, Segment, Store, WriteFailed, copying
from task_runtime.fetch.wants import Try, Wants

_KEEP_ALIVE_SECONDS = 0.5
_WRONG_INDEX = "its index belongs to another output"
_TO_MEMORY, _TO_DISK = "SHUFFLE_BYTES_TO_MEM", "SHUFFLE_BYTES_TO_DISK"
_DIRECT = "SHUFFLE_BYTES_DISK_DIRECT"
_Tally = defaultdict[str, int]  # Counters, added to the task's once for each round.


class FetchFailed(MiniClusterError):
    """An output could not be read, and was not replaced in time."""


class _Retracted(Exception):
    """The output being waited for is gone."""


class Fetcher:
    """`shared` is for an input that every task reads whole: it is copied once to each node."""

    def __init__(
        self, ctx: EdgeInputContext, *, shared: bool = False, memory_bytes: int | None = None
    ) -> None:
        self._ctx = ctx
        self._task = task = ctx.task
        self._shared = shared and ctx.partitions == 1
        self._keys: KeyRange | None = None
        self._wants = Wants()
        budget = ctx.memory_bytes if memory_bytes is None else memory_bytes
        self._store = Store(budget, task.container.work_dir, task.keep_alive)
        self._folder = protocol.dag_folder(task.container.local_dir, task.dag)
        self._indexes = task.registry.get_or_create(
            (__name__, "indexes"),
            lambda: IndexCache(task.conf[shuffle.INDEX_CACHE_MB] << 20),
            "dag",
        )

    def notes(self) -> dict[int, bytes]:
        """Each source task's note, once all have finished. Nothing is fetched."""
        sources = sorted({source for read in self._ctx.reads for source in read.sources})
        notes = {}
        for source in sources:
            while source not in self._wants.outputs:
                self._listen(_KEEP_ALIVE_SECONDS)
            notes[source] = self._wants.outputs[source][1].note
        return notes

    def segments(
        self, partitions: range | None = None, keys: KeyRange | None = None
    ) -> Iterator[Segment]:
        """In order of source, then partition, each as soon as it and those before it are here.

        `partitions` replaces those that the master routed here. With `keys`, only the blocks
        whose fences allow such keys are fetched.
        """
        reads = self._ctx.reads
        if partitions is not None:
            sources = {source for read in reads for source in read.sources}
            reads = [Read(range(source, source + 1), partitions) for source in sources]
        if keys is not None and any(len(read.partitions) > 1 for read in reads):
            raise ValueError("A key range can select from one partition only.")
        self._keys = keys
        for want in self._wants.begin(reads):
            while want.segments is None:
                self._advance()
            segments, want.segments = want.segments, ()
            yield from segments

    def close(self) -> None:
        self._store.close()

    def _listen(self, seconds: float) -> None:
        self._task.keep_alive()
        self._wants.hear(self._ctx.feed.poll(seconds))

    def _advance(self) -> None:
        now = time.monotonic()
        soonest = min((t.not_before for t in self._wants.tries.values()), default=float("inf"))
        self._listen(max(0, min(soonest - now, _KEEP_ALIVE_SECONDS)))
        if not self._wants.tries:
            return
        tally: _Tally = defaultdict(int)
        try:
            self._fetch(*self._due(tally), tally)
        except WriteFailed as error:
            raise error.__cause__ or error from None
        finally:
            tally["SHUFFLE_BYTES"] = tally[_TO_MEMORY] + tally[_TO_DISK] + tally[_DIRECT]
            for name, count in tally.items():
                self._ctx.counters.add(name, count)

    def _due(self, tally: _Tally) -> tuple[list[Try], list[list[Try]]]:
        """The tries to make now: those on this node, and a request's worth for each other node."""
        conf, container = self._task.conf, self._task.container
        has_service = protocol.SERVICE in container.services
        own_node = container.node if conf[shuffle.LOCAL_FETCH] else None
        limit = conf[shuffle.OUTPUTS_PER_REQUEST]
        now = time.monotonic()
        local = []
        remote: dict[tuple[str, range], list[Try]] = {}
        for due in [t for t in self._wants.tries.values() if t.not_before <= now]:
            if not due.location.has_blocks(due.want.partitions):
                self._meet(due, (), tally, _DIRECT)
            elif not has_service or due.output.node == own_node:
                local.append(due)
            elif not (self._is_copied(due) and self._read_copy(due, tally)):
                remote.setdefault((due.location.url, due.want.partitions), []).append(due)
        batches = [batch[:limit] for batch in remote.values()]
        return local, batches[: conf[shuffle.PARALLEL_COPIES]]

    def _fetch(self, local: list[Try], batches: list[list[Try]], tally: _Tally) -> None:
        """Other nodes prepare their replies while this one's files are read."""
        with contextlib.ExitStack() as stack:
            sent = []
            for batch in batches:
                first = batch[0]
                ids = [due.location.id for due in batch]
                request = protocol.Request(ids, first.want.partitions, self._keys)
                tick = partial(self._stop_if_retracted, batch)
                exchange = Exchange(
                    self._task, first.output.node, first.location.url, request, tick
                )
                stack.callback(exchange.close)
                try:
                    exchange.send()
                    sent.append((exchange, batch))
                except UNREACHABLE as error:
                    self._fail_all(batch, error, tally)
            for due in local:
                self._read_local(due, tally)
            for exchange, batch in sent:
                try:
                    self._receive(exchange, batch, tally)
                except _Retracted:
                    continue
                except UNREACHABLE as error:
                    self._fail_all(batch, error, tally)

    def _stop_if_retracted(self, batch: list[Try]) -> None:
        self._listen(0)
        if any(due.want.segments is None and not self._wants.is_current(due) for due in batch):
            raise _Retracted

    def _read_local(self, due: Try, tally: _Tally) -> None:
        location = due.location
        stem = f"{self._folder}/{location.id}"
        try:
            index = lookup.load_index(self._indexes, stem, files.read_exactly)
            if index.salt != location.salt:
                raise Damaged(_WRONG_INDEX)
            offset, length = index.locate(due.want.partitions, self._keys)
            origin = Origin(due.want.source, location.note, location.salt, offset)
            on_damage = partial(self._damaged_while_read, due)
            segments = self._store.take_file(origin, stem + protocol.DATA, length, on_damage)
        except (Damaged, OSError) as error:
            self._fail(due, lookup.damage(error), tally, damaged=True)
        else:
            self._meet(due, segments, tally, _DIRECT)

    def _receive(self, exchange: Exchange, batch: list[Try], tally: _Tally) -> None:
        for due, (salt, offset, length) in zip(batch, exchange.receive(), strict=True):
            end = exchange.remaining - length
            origin = Origin(due.want.source, due.location.note, salt, offset)
            try:
                if offset == protocol.FAILED:
                    raise Damaged(str(exchange.take(length), errors="replace"))
                if salt != due.location.salt:
                    raise Damaged(_WRONG_INDEX)
                tally["SHUFFLE_BYTES_HTTP"] += length
                if self._is_copied(due):
                    self._write_copy(due, origin, exchange.frames(length))
                    if not self._read_copy(due, tally, _TO_DISK):
                        due.back_off(time.monotonic())
                elif length <= self._store.room:
                    segments = self._store.hold(origin, exchange.take(length))
                    self._meet(due, segments, tally, _TO_MEMORY)
                else:
                    segments = self._store.spool(origin, exchange.frames(length))
                    self._meet(due, segments, tally, _TO_DISK)
            except Damaged as error:
                self._fail(due, str(error), tally, damaged=True)
                exchange.skip_until(end)

    def _is_copied(self, due: Try) -> bool:
        # After a failure the copy is suspect too, and doing without it is always right.
        return self._shared and self._keys is None and not due.failures

    def _copy_path(self, due: Try) -> str:
        return f"{self._folder}/{due.location.id}.copy"

    def _write_copy(self, due: Try, origin: Origin, frames: Iterator[memoryview]) -> None:
        unfinished = f"{self._copy_path(due)}-{os.urandom(8).hex()}"
        try:
            make_folder(self._folder)
            fd = files.create(unfinished)
        except OSError as error:
            raise WriteFailed from files.cannot_write(self._folder, error)
        try:
            self._store.verify(origin, copying(frames, fd, self._folder))
            os.replace(unfinished, self._copy_path(due))
        except BaseException:
            os.unlink(unfinished)
            raise
        finally:
            os.close(fd)

    def _read_copy(self, due: Try, tally: _Tally, counter: str = _DIRECT) -> bool:
        location, path = due.location, self._copy_path(due)
        origin = Origin(due.want.source, location.note, location.salt, 0)
        try:
            segments = self._store.take_file(
                origin, path, location.size_bytes, lambda error: FetchFailed(f"{path}: {error}.")
            )
        except (Damaged, FileNotFoundError):
            return False
        self._meet(due, segments, tally, counter)
        return True

    def _meet(self, due: Try, segments: Sequence[Segment], tally: _Tally, counter: str) -> None:
        self._wants.meet(due, segments)
        if skipped := len(due.want.partitions) - len(segments):
            tally["NUM_SKIPPED_INPUTS"] += skipped
        for segment in segments:
            tally["NUM_SHUFFLED_INPUTS"] += 1
            tally["SHUFFLE_BYTES_DECOMPRESSED"] += segment.raw_bytes
            tally[counter] += segment.size_bytes

    def _fail_all(self, batch: list[Try], error: Exception, tally: _Tally) -> None:
        cause = f"its shuffle handler at {batch[0].location.url} failed to answer: {error}"
        now = time.monotonic()
        for due in batch:
            if due.not_before <= now:  # Else the reply had already told of its damage.
                self._fail(due, cause, tally, damaged=False)

    def _fail(self, due: Try, cause: str, tally: _Tally, *, damaged: bool) -> None:
        if not self._wants.is_current(due):
            return
        tally["NUM_FAILED_SHUFFLE_INPUTS"] += 1
        message = self._report(due, cause, damaged=damaged)
        due.back_off(time.monotonic())
        if due.failures >= self._task.conf[shuffle.ABORT_LIMIT]:
            raise FetchFailed(
                f"{message} It was not replaced after {due.failures} tries: see that node's log, "
                f"or raise {shuffle.ABORT_LIMIT.name}."
            )

    def _damaged_while_read(self, due: Try, error: Damaged) -> FetchFailed:
        """Part of it has been delivered, so this attempt cannot go on with another version."""
        return FetchFailed(self._report(due, str(error), damaged=True))

    def _report(self, due: Try, cause: str, *, damaged: bool) -> str:
        output = due.output
        message = (
            f"Input {self._ctx.name!r} cannot read the output of source task {output.source}, "
            f"attempt {output.attempt}, on {output.node}: {cause.rstrip('.')}."
        )
        self._ctx.feed.report_error(output, message, damaged=damaged)
        return message
