"""The faults that strike inside an attempt. The master says which are armed."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path

from minicluster.api.errors import AttemptCancelled, MiniClusterError
from minicluster.rpc.journal_pb2 import AttemptId, FaultInjected
from minicluster.rpc.umbilical_pb2 import ArmedFault
from shuffle_handler import protocol
from shuffle_handler.index import Index
from task_runtime.context import TaskContext
from task_runtime.umbilical import Reports

_LOOK_INTERVAL_S = 0.05
# A slow attempt can still fail, and only one that does not fail has an output to damage.
_ORDER = ["SlowAttempt", "FailAttempt", "KillContainer", "LoseOutput", "CorruptOutput"]


class InjectedFailure(MiniClusterError):
    """What FailAttempt raises."""


class Sabotage:
    def __init__(
        self, armed: Sequence[ArmedFault], ctx: TaskContext, id: AttemptId, reports: Reports
    ) -> None:
        self._armed = sorted(armed, key=lambda each: _ORDER.index(each.fault.kind))
        self._ctx = ctx
        self._id = id
        self._reports = reports

    def strike(self, *, at_end: bool) -> None:
        """At the end, all outputs are closed, and the master has not heard of it."""
        for armed in [each for each in self._armed if each.fault.at_end == at_end]:
            match armed.fault.kind:
                case "SlowAttempt":
                    self._report(armed)
                    self._idle(armed.fault.seconds)
                case "FailAttempt":
                    self._report(armed)
                    raise InjectedFailure(f"The fault {armed.fault.description} was injected.")
                case "KillContainer":
                    self._report(armed)
                    self._idle(float("inf"))  # The master journals it, then has us killed.
                case kind if files := self._output_files():
                    for file in files:
                        (_lose if kind == "LoseOutput" else _corrupt)(file)
                    self._report(armed)
                    return

    def _report(self, armed: ArmedFault) -> None:
        injected = FaultInjected(
            fault=armed.index,
            description=armed.fault.description,
            nodes=[self._ctx.node],
            pid=os.getpid(),
            id=self._id,
        )
        self._reports.add(faults=[injected])

    def _idle(self, seconds: float) -> None:
        """Shows no sign of life, like a task that hangs."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if self._ctx.cancelled:
                raise AttemptCancelled
            time.sleep(min(left, _LOOK_INTERVAL_S))

    def _output_files(self) -> list[Path]:
        container, id = self._ctx.container, self._id
        folder = Path(protocol.dag_folder(container.local_dir, self._ctx.dag))
        names = (
            protocol.output_id(container.epoch, id.vertex, edge, id.task, id.number)
            for edge in self._ctx.out_edges
        )
        return [file for name in names if (file := folder / f"{name}{protocol.DATA}").exists()]


def _lose(data: Path) -> None:
    data.unlink()
    data.with_suffix(protocol.INDEX).unlink()


def _corrupt(data: Path) -> None:
    offsets = Index.from_bytes(data.with_suffix(protocol.INDEX).read_bytes()).offsets
    with data.open("r+b", buffering=0) as file:
        for start, end in itertools.pairwise(offsets):
            if start < end:
                (byte,) = os.pread(file.fileno(), 1, end - 1)
                os.pwrite(file.fileno(), bytes([byte ^ 0xFF]), end - 1)
