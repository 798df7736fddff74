"""An edge input's news of its producers, passed from the umbilical's thread to the task's."""

from __future__ import annotations

import queue
from collections.abc import Callable

from minicluster.api.errors import AttemptCancelled
from minicluster.api.ports import SourceOutput
from minicluster.rpc.announcements import News
from minicluster.rpc.journal_pb2 import AttemptId
from minicluster.rpc.umbilical_pb2 import ReadError
from task_runtime.umbilical import Reports


class InputFeed:
    def __init__(
        self, attempt: AttemptId, input: int, reports: Reports, on_wait: Callable[[bool], None]
    ) -> None:
        self._attempt = attempt
        self._input = input
        self._reports = reports
        self._on_wait = on_wait
        self._updates: queue.SimpleQueue[News | None] = queue.SimpleQueue()

    def deliver(self, update: News) -> None:
        self._updates.put(update)

    def cancel(self) -> None:
        self._updates.put(None)

    def poll(self, timeout: float | None = None) -> News:
        updates = [self._updates.get() for _ in range(self._updates.qsize())]
        if not updates and timeout != 0:
            self._on_wait(True)
            try:
                updates.append(self._updates.get(timeout=timeout))
            except queue.Empty:
                return ()
            finally:
                self._on_wait(False)
        outputs: list[SourceOutput] = []
        for update in updates:
            if update is None:
                self.cancel()
                raise AttemptCancelled
            outputs += update
        return outputs

    def report_error(self, output: SourceOutput, message: str, *, damaged: bool) -> None:
        error = ReadError(
            id=self._attempt,
            input=self._input,
            source=output.source,
            source_attempt=output.attempt,
            damaged=damaged,
            message=message,
        )
        self._reports.add(read_errors=[error])
