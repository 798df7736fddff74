"""All that the core shares with the world: the time it is told, and what it wants done."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Hashable
from typing import Any

from am.core.commands import Command
from minicluster.rpc.journal_pb2 import Record


class Outbox:
    def __init__(self, now: float) -> None:
        self.now = now
        self.records: list[Record] = []
        self.commands: list[Command] = []
        self._timers: dict[Hashable, tuple[float, Callable[[], None]]] = {}
        # One entry per key, never later than its timer: postponing costs no entry.
        self._wakeups: list[tuple[float, int, Hashable]] = []
        self._earliest: dict[Hashable, float] = {}
        self._order = itertools.count()

    def log(self, dag: int, **event: Any) -> None:
        self.records.append(Record(time=self.now, dag=dag, **event))

    def after(self, seconds: float, key: Hashable, action: Callable[[], None]) -> None:
        """Run `action` later, in place of whatever `key` stood for."""
        self._timers[key] = self.now + seconds, action
        self._wake_at(self.now + seconds, key)

    def cancel(self, key: Hashable) -> None:
        self._timers.pop(key, None)

    @property
    def next_wakeup(self) -> float | None:
        return self._wakeups[0][0] if self._wakeups else None

    def fire_timers(self) -> None:
        while self._wakeups and self._wakeups[0][0] <= self.now:
            woken, _, key = heapq.heappop(self._wakeups)
            if self._earliest.get(key) == woken:
                del self._earliest[key]
            if key in self._timers:
                due, action = self._timers[key]
                if due > self.now:
                    self._wake_at(due, key)
                else:
                    del self._timers[key]
                    action()

    def _wake_at(self, due: float, key: Hashable) -> None:
        if due < self._earliest.get(key, float("inf")):
            self._earliest[key] = due
            heapq.heappush(self._wakeups, (due, next(self._order), key))
