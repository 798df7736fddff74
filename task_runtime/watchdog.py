"""Notice an attempt that makes no progress, and say where it is stuck."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from itertools import takewhile

from minicluster.api.config import master
from minicluster.api.debugging import a_thread_is_in_the_debugger, format_stack, stack_of
from minicluster.rpc.journal_pb2 import NO_PROGRESS
from task_runtime.attempt import Attempt
from task_runtime.umbilical import Reports

# Looks are counted instead of seconds, so a machine that was suspended blames nobody.
_LOOKS = 10


@contextlib.contextmanager
def watching(attempt: Attempt, interval_ms: int, reports: Reports) -> Iterator[None]:
    """Enter it on the thread that runs the attempt."""
    worker = threading.get_ident()
    ended = threading.Event()

    def watch() -> None:
        seen, still_looks = -1, 0
        while still_looks < _LOOKS:
            if ended.wait(interval_ms / 1000 / _LOOKS):
                return
            excused = attempt.waits_for_input or a_thread_is_in_the_debugger()
            moved = excused or attempt.ctx.signs_of_life != seen
            seen, still_looks = attempt.ctx.signs_of_life, 0 if moved else still_looks + 1
        reports.add(ended=[attempt.outcome.failure(_describe(worker, interval_ms), NO_PROGRESS)])

    threading.Thread(target=watch, name="minicluster-watchdog", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _describe(thread: int, interval_ms: int) -> str:
    innermost_first = reversed(stack_of(thread))
    inside = takewhile(lambda at: at[0].f_code is not Attempt._process.__code__, innermost_first)
    return (
        f"The attempt made no progress for {interval_ms} ms ({master.STUCK_INTERVAL_MS.name}). "
        "Call ctx.progress() during long work, or raise the limit. It was here:\n"
        + format_stack(list(inside)[::-1])
    )
