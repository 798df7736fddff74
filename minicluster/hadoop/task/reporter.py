"""A script's stderr: counters and status are taken out of it, and the rest goes to the log."""

from __future__ import annotations

import re
import sys
from collections import Counter

from minicluster.api.processor import Context

_TAIL_BYTES = 4096
_LONGEST_LINE_BYTES = 2**16
_LOG_BYTES = 16 * 2**20
_COUNTER = re.compile(rb"counter:\s*([^,]*),([^,]*),([-+]?\d{1,19}),*\s*")


class Reporter:
    def __init__(self, ctx: Context, prefix: bytes) -> None:
        self.status = ""
        self._ctx = ctx
        self._prefix = prefix
        self._reports = re.compile(b"^" + re.escape(prefix) + b"(.*)\n", re.MULTILINE)
        self._unfinished = b""
        self._tail = b""
        self._logged_bytes = 0

    @property
    def tail(self) -> str:
        """The end of what was logged."""
        cut = "[...]" if self._logged_bytes > _TAIL_BYTES else ""
        return cut + _decode(self._tail).rstrip()

    def take(self, chunk: bytes) -> None:
        data = self._unfinished + chunk
        cut = data.rfind(b"\n") + 1
        if len(data) - cut > _LONGEST_LINE_BYTES:
            cut = len(data)
        data, self._unfinished = data[:cut], data[cut:]
        if self._prefix not in data:
            self._log(data)
            return
        pieces = self._reports.split(data)
        self._log(b"".join(pieces[::2]))
        # A script that counts each record repeats a few lines. The last status is to come last.
        for report, times in reversed(Counter(pieces[-2::-2]).items()):
            self._apply(report, times)

    def finish(self) -> None:
        if self._unfinished:
            self.take(b"\n")
        if self._logged_bytes > _LOG_BYTES:
            print(f"\n[Over {_LOG_BYTES >> 20} MiB of stderr. Its end:]", file=sys.stderr)
            print(self.tail, file=sys.stderr)

    def _apply(self, report: bytes, times: int) -> None:
        if match := _COUNTER.fullmatch(report):
            group = _decode(match[1]).replace("\t", " ")
            self._ctx.counter(group, _decode(match[2])).increment(int(match[3]) * times)
        elif report.startswith(b"status:"):
            self.status = _decode(report.removeprefix(b"status:")).strip()
            self._log(b"Status: %b\n" % self.status.encode())
        else:
            self._log(b"Cannot parse reporter line: %b%b\n" % (self._prefix, report))

    def _log(self, data: bytes) -> None:
        sys.stderr.write(_decode(data[: max(0, _LOG_BYTES - self._logged_bytes)]))
        self._logged_bytes += len(data)
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]


def _decode(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
