"""Keep a script's stdin full from a thread, so that it works while its task sorts or merges."""

from __future__ import annotations

import contextlib
import fcntl
import os
import queue
import selectors
import threading
import time
from collections.abc import Iterable

Block = bytes | memoryview

PIPE_BYTES = 2**20
# Scripts read and write a few KiB at a time. Waking for each would cost more than their work.
SMALL_BYTES = 2**15
PAUSE_S = 0.001
_AHEAD_BYTES = 16 * 2**20
_STOP_CHECK_S = 0.02


def widen(pipe: int) -> None:
    # Only Linux can, and only up to a quota.
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


class Feeder:
    """It keeps the reading end open too: the pipe never breaks, and shows what was left unread."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.stdin, self._pipe = os.pipe()
        self.exhausted = False
        self.offered_bytes = 0
        self.written_bytes = 0
        self._blocks = iter(blocks)
        self._queue: queue.SimpleQueue[Block | None] = queue.SimpleQueue()
        self._stopped = False
        widen(self._pipe)
        os.set_blocking(self._pipe, False)
        self._thread = threading.Thread(target=self._write, name="minicluster-feeder", daemon=True)
        self._thread.start()

    def top_up(self) -> bool:
        """Take a block if there is room. Only the task's own thread reads its input."""
        if self.exhausted or self.offered_bytes - self.written_bytes > _AHEAD_BYTES:
            return False
        block = next(self._blocks, None)
        self.exhausted = block is None
        self.offered_bytes += len(block or b"")
        self._queue.put(block)
        return True

    def abandoned_over(self, limit_bytes: int) -> bool:
        """Once the script has ended: whether it left unread any of an input over this size."""
        self._stop()
        while self.offered_bytes <= max(limit_bytes, self.written_bytes) and self.top_up():
            pass
        unread = self.offered_bytes > self.written_bytes or bool(os.read(self.stdin, 1))
        return unread and self.offered_bytes > limit_bytes

    def close(self) -> None:
        self._stop()
        os.close(self.stdin)

    def _stop(self) -> None:
        self._stopped = True
        self._queue.put(None)
        self._thread.join()

    def _write(self) -> None:
        with open(self._pipe, "wb", buffering=0) as pipe, selectors.DefaultSelector() as room:
            room.register(pipe, selectors.EVENT_WRITE)
            while (block := self._queue.get()) is not None:
                rest = memoryview(block)
                while rest and not self._stopped:
                    count = pipe.write(rest) or 0
                    self.written_bytes += count
                    if (rest := rest[count:]) and room.select(_STOP_CHECK_S):
                        time.sleep(PAUSE_S)
