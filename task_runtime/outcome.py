"""Put how an attempt ended into the record that the master journals and the user reads."""

from __future__ import annotations

import contextlib
import errno
import resource
import sys
from bisect import bisect_left
from collections.abc import Sequence

from minicluster.api.config import master
from minicluster.api.counters import fits
from minicluster.api.errors import FatalError
from minicluster.api.ports import OutputReport
from minicluster.api.tracebacks import explain
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.umbilical_pb2 import Assignment
from task_runtime.context import TaskContext

MAX_REPORT_BYTES = 16 * 2**20
_MIB = 2**20
_BUCKETS = [mib * _MIB for mib in (0, 1, 10, 100, 1000)]
_BUCKET_LIMITS = [bucket - _MIB for bucket in _BUCKETS[1:]]


class Outcome:
    def __init__(self, assignment: Assignment, ctx: TaskContext) -> None:
        self._assignment = assignment
        self._ctx = ctx
        self._success = journal.AttemptEnded(id=assignment.id, state=journal.SUCCEEDED)

    def add_output(self, report: OutputReport | None) -> None:
        if report is None:
            self._success.outputs.add()
            return
        sizes = report.partition_bytes
        self._success.outputs.add(
            payload=report.payload,
            size_bytes=report.size_bytes,
            partition_bytes=sizes and round_sizes(sizes, self._ctx.conf[master.PARTITION_STATS]),
            digest=report.digest,
            records=report.records,
        )

    def success(self) -> journal.AttemptEnded:
        """Raises FatalError if it cannot be told to the master."""
        ended, counters = self._success, self._ctx.counters
        try:
            ended.counters.update(counters)
        except ValueError:
            if beyond := [key for key, value in counters.items() if not fits(value)]:
                raise FatalError(
                    f"Counter {beyond[0]!r} does not fit in 64 bits. Count in a larger unit."
                ) from None
            raise
        if ended.ByteSize() > MAX_REPORT_BYTES:
            raise FatalError(
                f"The outputs' reports take {ended.ByteSize():,} bytes, and the limit is "
                f"{MAX_REPORT_BYTES:,}. Write bulk data to a file, and report its path."
            )
        return ended

    def raised(
        self, error: BaseException, cause: journal.Cause | None = None
    ) -> journal.AttemptEnded:
        why = explain(error)
        if isinstance(error, OSError) and _is_for_lack_of_room(error):
            cause = journal.NODE_DISK_ERROR
            folder = self._ctx.container.local_dir
            why += f"\nNo space left: a disk is full. {self._ctx.node} keeps its data in {folder}."
        ended = self.failure(why, cause or journal.APPLICATION_ERROR)
        ended.fatal = isinstance(error, FatalError)
        return ended

    def failure(self, why: str, cause: journal.Cause) -> journal.AttemptEnded:
        lines = [why]
        if splits := ", ".join(s.description for s in self._assignment.splits if s.description):
            lines.append(f"Input split: {splits}")
        if log_dir := self._ctx.container.log_dir:
            lines.append(f"Logs: {log_dir}")
            with contextlib.suppress(OSError):
                print(why, file=sys.stderr)
        counters = {k: n for k, n in self._ctx.counters.copy().items() if fits(n)}
        return journal.AttemptEnded(
            id=self._assignment.id,
            state=journal.FAILED,
            cause=cause,
            diagnostics="\n".join(lines),
            counters=counters,
        )


def round_sizes(sizes: Sequence[int], precision: str) -> Sequence[int]:
    """As Tez does: up to whole MiB, then down to 0, 1, 10, 100 or 1,000 of them."""
    if precision != "memory_optimized":
        return sizes if precision == "precise" else ()
    buckets = {size: _BUCKETS[bisect_left(_BUCKET_LIMITS, size)] for size in set(sizes)}
    return list(map(buckets.__getitem__, sizes))


def _is_for_lack_of_room(error: OSError) -> bool:
    if error.errno == errno.EFBIG:  # How FillDisk has the kernel refuse writes.
        return resource.getrlimit(resource.RLIMIT_FSIZE)[0] == 0
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
