"""An attempt that obeys the `minicluster.test.*` keys."""

from __future__ import annotations

import contextlib
import os
import random
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from minicluster.api.config import testing
from minicluster.api.ports import Input
from minicluster.rpc.journal_pb2 import AttemptEnded
from task_runtime.attempt import Attempt
from task_runtime.probe.recorder import recording

if TYPE_CHECKING:
    import pyarrow as pa

_CUTS_PER_BATCH = 15
# The beginnings of the variables that any machine has, or that the node itself sets.
_EVERYWHERE = (
    *("PATH", "HOME", "USER", "LOGNAME", "PWD", "LANG", "LC_", "TZ", "TMP", "PYTHON", "LD_"),
    *("MINICLUSTER_", "OMP_", "OPENBLAS_", "ARROW_", "JE_", "GRPC_"),
)


class ProbedAttempt(Attempt):
    def run(self) -> AttemptEnded:
        wanted = self.ctx.conf[testing.COVERAGE]
        # In local mode, the client's own measurement sees the task.
        if not (wanted and self.ctx.container.resource_manager):
            return super().run()
        from minicluster.api.measuring import Measurement

        with contextlib.closing(Measurement(wanted)):
            return super().run()

    @cached_property
    def _random(self) -> random.Random:
        """The same for each attempt of a task."""
        ctx = self.ctx
        return random.Random(f"{ctx.conf[testing.SEED]} {ctx.vertex} {ctx.task_index}")

    def _new_port(self, pickled: bytes) -> Any:
        port = super()._new_port(pickled)
        if not type(port).__module__.startswith("task_runtime.edges."):
            return port
        from task_runtime.probe.edges import varied

        return varied(port, self.ctx.conf, self._random)

    def _process(self) -> None:
        ctx = self.ctx
        if ctx.conf[testing.BARE_ENVIRONMENT] and ctx.container.resource_manager:
            for name in os.environ.keys() - self.code.spec.env.keys():
                if not name.startswith(_EVERYWHERE):
                    del os.environ[name]
        if ctx.conf[testing.SMALL_BATCHES]:
            ctx.inputs = {name: _CutInput(port, self._random) for name, port in ctx.inputs.items()}
        with recording(ctx) if ctx.conf[testing.RECORDING] else contextlib.nullcontext():
            super()._process()


class _CutInput(Input):
    def __init__(self, port: Input, chance: random.Random) -> None:
        self._port = port
        self._random = chance

    def __getattr__(self, name: str) -> Any:
        return getattr(self._port, name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._port)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for batch in self._port.batches():
            inside = range(1, batch.num_rows)
            cuts = sorted(self._random.sample(inside, min(len(inside), _CUTS_PER_BATCH)))
            for start, stop in zip([0, *cuts], [*cuts, batch.num_rows], strict=True):
                yield batch.slice(start, stop - start)

    def table(self) -> pa.Table:
        return self._port.table()

    def close(self) -> None:
        self._port.close()
