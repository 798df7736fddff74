"""A container's work: run assigned attempts one at a time, however the messages arrive."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress

from minicluster.api.config import master
from minicluster.api.hosting import ContainerContext
from minicluster.api.loading import load
from minicluster.api.registry import Registry
from minicluster.fs.code import JobCode
from minicluster.journal.logs import LogMarker
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.announcements import Announcements
from minicluster.rpc.umbilical_pb2 import ToContainer
from task_runtime.attempt import Attempt
from task_runtime.umbilical import Reports
from task_runtime.vertex_code import VertexCode
from task_runtime.watchdog import watching


class Worker:
    def __init__(self, container: ContainerContext) -> None:
        self.reports = Reports(os.getpid())
        self._container = container
        self._registry = Registry()
        self._announcements = Announcements()
        self._vertices: dict[int, VertexCode] = {}
        self._event_receivers: frozenset[str] = frozenset()
        self._assigned: dict[tuple[int, int, int], Attempt] = {}
        self._changed = threading.Condition(threading.Lock())
        self._waiting: deque[Attempt] = deque()
        self._stopped = False

    def deliver(self, message: ToContainer) -> None:
        """From the thread that listens to the master."""
        if message.finished_dag:
            # The master sends this only to a container that has no attempt.
            self._vertices.clear()
            self._registry.clear("vertex", "dag")
        if message.code_archives and self._container.resource_manager:
            JobCode(self._container.work_dir).install(message.code_archives)
        if message.event_receivers:
            self._event_receivers = frozenset(message.event_receivers)
        for spec in message.vertices:
            self._vertices[spec.vertex] = VertexCode(spec, self._event_receivers)
        new = []
        for assignment in message.assignments:
            code = self._vertices[assignment.id.vertex]
            kind = load("task_runtime.probe.attempt:ProbedAttempt") if code.is_probed else Attempt
            attempt = kind(assignment, code, self._container, self._registry, self.reports)
            attempt.successors = self._waiting.copy
            self._assigned[_key(attempt.id)] = attempt
            new.append(attempt)
        for update, news in self._announcements.read(message):
            if reader := self._assigned.get(_key(update.id)):
                reader.feeds[update.input].deliver(news)
        for event in message.events:
            if receiver := self._assigned.get(_key(event.id)):
                self._deliver_event(receiver, event.payload)
        if new:
            with self._changed:
                self._waiting += new
                self._changed.notify()
        if message.reclaim and (returned := self._give_back()):
            self.reports.add(returned=returned)

    def _deliver_event(self, attempt: Attempt, payload: bytes) -> None:
        try:
            attempt.deliver_event(payload)
        except Exception as error:
            # Its `run` may be waiting for this very event, and would never return.
            self.reports.add(ended=[attempt.outcome.raised(error)])

    def _give_back(self) -> list[journal.AttemptId]:
        with self._changed:
            returned = [self._assigned.pop(_key(attempt.id)).id for attempt in self._waiting]
            self._waiting.clear()
        return returned

    def stop(self) -> None:
        """Unwind the running attempt at its next call into the runtime, and run no other."""
        with self._changed:
            self._stopped = True
            self._changed.notify()
        for attempt in list(self._assigned.values()):
            attempt.cancel()
        self.reports.close()

    def run(self, around: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        last_code = None
        container = self._container
        marker = LogMarker(container.history_dir, container.id) if container.log_dir else None
        while attempt := self._next_attempt():
            if marker:
                marker.begin((attempt.code.spec.dag, *_key(attempt.id)))
            if attempt.code is not last_code:
                self._registry.clear("vertex")
                last_code = attempt.code
            with around(), self._watched(attempt):
                ended = attempt.run()
            del self._assigned[_key(attempt.id)], attempt
            # The master may have this container killed as soon as it hears.
            with suppress(OSError, ValueError):
                sys.stdout.flush()
                sys.stderr.flush()
            returned = self._give_back() if ended.state != journal.SUCCEEDED else ()
            self.reports.add(ended=[ended], returned=returned)

    def _watched(self, attempt: Attempt) -> AbstractContextManager[None]:
        interval_ms = attempt.code.conf[master.STUCK_INTERVAL_MS]
        return watching(attempt, interval_ms, self.reports) if interval_ms > 0 else nullcontext()

    def _next_attempt(self) -> Attempt | None:
        with self._changed:
            while not (self._waiting or self._stopped):
                self._changed.wait()
            return None if self._stopped else self._waiting.popleft()


def _key(id: journal.AttemptId) -> tuple[int, int, int]:
    return id.vertex, id.task, id.number
