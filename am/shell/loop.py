"""The master's event loop in real time: one thread, fed by all the others."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from am.shell.blocking import wait_unless_blocked

if TYPE_CHECKING:
    from am.shell.master import Master

T = TypeVar("T")


class ThreadLoop:
    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[tuple[Callable[..., None], tuple[Any, ...]]]
        self._inbox = queue.SimpleQueue()
        self._epoch_offset = time.time() - time.monotonic()

    def now(self) -> float:
        """Reads like the wall clock, but never jumps."""
        return time.monotonic() + self._epoch_offset

    def post(self, action: Callable[..., None], *arguments: Any) -> None:
        self._inbox.put((action, arguments))

    def run_aside(
        self,
        work: Callable[[], T],
        done: Callable[[T], None],
        failed: Callable[[BaseException], None],
    ) -> None:
        def run() -> None:
            try:
                self.post(done, work())
            except BaseException as error:
                self.post(failed, error)

        threading.Thread(target=run, name="minicluster-plugin", daemon=True).start()

    def run(self, master: Master) -> None:
        """Returns when the master has finished, or a plugin has blocked it for good."""
        finished: Future[None] = Future()

        def take_turns() -> None:
            try:
                self._take_turns(master)
                finished.set_result(None)
            except BaseException as error:
                finished.set_exception(error)

        thread = threading.Thread(target=take_turns, name="minicluster-turns", daemon=True)
        thread.start()
        if why := wait_unless_blocked(thread, master.application.conf):
            master.give_up(why)
            master.session.end_stream()
        else:
            finished.result()

    def _take_turns(self, master: Master) -> None:
        master.turn(self.now(), [])
        while master.outcome is None:
            wakeup = master.next_wakeup
            timeout = None if wakeup is None else max(0, wakeup - self.now())
            actions = []
            with contextlib.suppress(queue.Empty):
                actions.append(self._inbox.get(timeout=timeout))
            actions += [self._inbox.get() for _ in range(self._inbox.qsize())]
            master.turn(self.now(), actions)
