"""Virtual time. Nothing here waits: the clock jumps to whatever is due next."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from typing import Any


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._due: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = itertools.count()

    def at(self, time: float, action: Callable[..., None], *arguments: Any) -> None:
        heapq.heappush(self._due, (max(time, self.now), next(self._order), action, arguments))

    def after(self, seconds: float, action: Callable[..., None], *arguments: Any) -> None:
        self.at(self.now + seconds, action, *arguments)

    def step(self) -> bool:
        """Do the next thing. False if there is none."""
        if not self._due:
            return False
        self.now, _, action, arguments = heapq.heappop(self._due)
        action(*arguments)
        return True


class Stream:
    """Like one direction of a gRPC stream, it keeps its own order, but not that of others."""

    def __init__(self, clock: Clock, latency: Callable[[], float]) -> None:
        self._clock = clock
        self._latency = latency
        self._last_arrival = 0.0

    def send(self, receive: Callable[..., None], *arguments: Any) -> None:
        self._last_arrival = max(self._last_arrival, self._clock.now + self._latency())
        self._clock.at(self._last_arrival, receive, *arguments)
