"""Disks and links as queues: each serves bytes at its rate, in the order they were asked for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

# Holds input, runs no task, and is limited by its link alone.
FILE_SERVER = "file-server"


class Speeds(NamedTuple):
    """In bytes per second."""

    disk: float
    link: float
    rack_link: float
    latency_s: float


class _Pipe:
    __slots__ = ("busy_until", "rate")

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.busy_until = 0.0


class Hardware:
    def __init__(self, racks: Mapping[str, str], speeds: Speeds) -> None:
        self.racks = {**racks, FILE_SERVER: FILE_SERVER}
        self.network_bytes = 0.0
        self.cross_rack_bytes = 0.0
        self._latency_s = speeds.latency_s
        self._disk = {node: _Pipe(speeds.disk) for node in racks}
        self._disk[FILE_SERVER] = _Pipe(float("inf"))
        self._out, self._in = ({node: _Pipe(speeds.link) for node in self.racks} for _ in range(2))
        self._rack_out, self._rack_in = (
            {rack: _Pipe(speeds.rack_link) for rack in self.racks.values()} for _ in range(2)
        )

    def read(self, now: float, holder: str, reader: str, size_bytes: float) -> float:
        """When the last byte arrives: the most delayed of the disk and links on the way decides."""
        pipes = [self._disk[holder]]
        if holder != reader:
            self.network_bytes += size_bytes
            pipes += self._out[holder], self._in[reader]
            if self.racks[holder] != self.racks[reader]:
                self.cross_rack_bytes += size_bytes
                pipes += self._rack_out[self.racks[holder]], self._rack_in[self.racks[reader]]
        done = now
        for pipe in pipes:
            pipe.busy_until = until = max(pipe.busy_until, now) + size_bytes / pipe.rate
            if until > done:
                done = until
        return done + (self._latency_s if holder != reader else 0)
