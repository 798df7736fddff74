"""Slow links between nodes, without root: whoever moves bytes waits as long as they would take.

A transfer queues on the sender's link, on the receiver's and, between racks, on both racks'. A
link is the time until which it is busy, in a file that all the cluster's processes map. They take
no lock, since a paused process would keep it: a rare lost update lets one slice through early.
"""

from __future__ import annotations

import functools
import mmap
import os
import time
from collections.abc import Callable
from typing import NamedTuple

from minicluster.api.config import Config, locality

_PLACES = 256  # Of nodes, and of racks.
_NODE_OUT, _NODE_IN, _RACK_OUT, _RACK_IN = range(0, 4 * _PLACES, _PLACES)
_TABLE_BYTES = 4 * _PLACES * 8
# Transfers that share a link take turns this long.
_SLICE_S = 0.01
_TICK_S = 0.05


class Network(NamedTuple):
    """Node N is in rack N modulo `racks`."""

    table_file: str = ""  # Empty where there is no cluster.
    racks: int = 1

    def rack_number(self, node: str) -> int:
        return _number(node) % self.racks

    def route(self, conf: Config, sender: str, receiver: str) -> Route | None:
        """None if it costs no time. A client outside the cluster has no node, and no limit."""
        if not (self.table_file and sender and receiver) or sender == receiver:
            return None
        latency_ms = conf[locality.NODE_LATENCY_MS]
        limits = {
            _NODE_OUT + _number(sender): conf[locality.NODE_MBIT],
            _NODE_IN + _number(receiver): conf[locality.NODE_MBIT],
        }
        if self.rack_number(sender) != self.rack_number(receiver):
            latency_ms += conf[locality.RACK_LATENCY_MS]
            limits[_RACK_OUT + self.rack_number(sender)] = conf[locality.RACK_MBIT]
            limits[_RACK_IN + self.rack_number(receiver)] = conf[locality.RACK_MBIT]
        rates = {link: mbit * 1e6 / 8 for link, mbit in limits.items() if mbit}
        return Route(self.table_file, rates, latency_ms / 1000) if rates or latency_ms else None


NO_NETWORK = Network()


class Route:
    """One request between two nodes, which is made now."""

    def __init__(self, table_file: str, bytes_per_s: dict[int, float], latency_s: float) -> None:
        self._busy_until = _table(table_file)
        self._bytes_per_s = bytes_per_s
        self._arrival = time.monotonic() + latency_s

    def carry(self, size_bytes: float, tick: Callable[[], object] = lambda: None) -> None:
        """Wait for that many more bytes to cross. `tick` is called meanwhile, and may raise."""
        # A sleep that overshoots must not cost the link that time.
        self._arrival = max(self._arrival, time.monotonic() - _SLICE_S / 10)
        self._await_arrival(tick)
        while size_bytes > 0 and self._bytes_per_s:
            part = min(size_bytes, min(self._bytes_per_s.values()) * _SLICE_S)
            size_bytes -= part
            ready = self._arrival
            for link, rate in self._bytes_per_s.items():
                self._busy_until[link] = done = max(self._busy_until[link], ready) + part / rate
                self._arrival = max(self._arrival, done)
            self._await_arrival(tick)

    def _await_arrival(self, tick: Callable[[], object]) -> None:
        while (seconds := self._arrival - time.monotonic()) > 0:
            time.sleep(min(seconds, _TICK_S))
            tick()


def _number(node: str) -> int:
    return int(node.rpartition("-")[2])


@functools.cache
def _table(path: str) -> memoryview[float]:
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if os.fstat(fd).st_size < _TABLE_BYTES:
            os.ftruncate(fd, _TABLE_BYTES)
        return memoryview(mmap.mmap(fd, _TABLE_BYTES)).cast("d")
    finally:
        os.close(fd)
