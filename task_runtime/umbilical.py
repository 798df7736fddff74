"""What a container has to tell its master, gathered while the last message is on its way."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

from minicluster.rpc.umbilical_pb2 import FromContainer

# A sender waits at this size, so that no message nears the limit at which gRPC ends the stream.
_FULL_BYTES = 8 * 2**20


class Reports:
    def __init__(self, pid: int) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._pending: FromContainer | None = FromContainer(pid=pid)
        self._pending_bytes = 0
        self._closed = False

    def add(self, **fields: Any) -> None:
        """The fields of a FromContainer. They reach the master together."""
        report = FromContainer(**fields)
        with self._changed:
            while self._pending_bytes > _FULL_BYTES and not self._closed:
                self._changed.wait()
            self._pending_bytes += report.ByteSize()
            if self._pending is None:
                self._pending = report
                self._changed.notify_all()
            else:
                self._pending.MergeFrom(report)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[FromContainer]:
        while True:
            with self._changed:
                while self._pending is None and not self._closed:
                    self._changed.wait()
                message, self._pending, self._pending_bytes = self._pending, None, 0
                self._changed.notify_all()
            if message is None:
                return
            yield message
