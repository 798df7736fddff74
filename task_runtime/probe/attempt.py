"""An attempt that obeys the `minicluster.test.*` keys."""

from __future__ import annotations

import contextlib
import copy
import os
import pickle
import random
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minicluster.api.config import testing
from minicluster.api.ports import Input
from minicluster.api.recording import NOTES, Opened, Placed, recording_path
from minicluster.rpc.journal_pb2 import AttemptEnded
from task_runtime.attempt import Attempt
from task_runtime.probe.files import FileWatch
from task_runtime.probe.machine import disguise
from task_runtime.probe.recorder import recording

if TYPE_CHECKING:
    import pyarrow as pa

_CUTS_PER_BATCH = 15

_kept_processors: dict[tuple[str, str], Any] = {}


class ProbedAttempt(Attempt):
    def run(self) -> AttemptEnded:
        ctx = self.ctx
        self._opened: set[Opened] = set()
        self._ports: list[Any] = []
        with contextlib.ExitStack() as stack:
            if self._has_own_process:
                disguise(ctx.conf, ctx.node, self.code.spec.env)
                if wanted := ctx.conf[testing.COVERAGE]:
                    from minicluster.api.measuring import Measurement

                    stack.callback(Measurement(wanted).close)
            ended = super().run()
        if self._recording:
            self._save_notes()
        return ended

    @property
    def _has_own_process(self) -> bool:
        """In local mode it is the client's, which is left alone, and measures its own coverage."""
        return bool(self.ctx.container.resource_manager)

    @cached_property
    def _random(self) -> random.Random:
        """The same for each attempt of a task."""
        ctx = self.ctx
        return random.Random(f"{ctx.conf[testing.SEED]} {ctx.vertex} {ctx.task_index}")

    @cached_property
    def _recording(self) -> str:
        ctx, folder = self.ctx, self.ctx.conf[testing.RECORDING]
        place = ctx.vertex_index, ctx.task_index, ctx.attempt, ctx.container.id
        return folder and recording_path(folder, *place)

    def _new_port(self, pickled: bytes) -> Any:
        port = super()._new_port(pickled)
        if type(port).__module__.startswith("task_runtime.edges."):
            from task_runtime.probe.edges import varied

            self._ports.append(port := varied(port, self.ctx.conf, self._random))
        return port

    @cached_property
    def _watch(self) -> FileWatch | None:
        is_wanted = self._recording and self._has_own_process
        return FileWatch.of_container(self.ctx.work_dir) if is_wanted else None

    def _new_processor(self) -> Any:
        processor = self._load_processor()
        if self._watch:
            self._watch.follow_arrow()
        return processor

    def _load_processor(self) -> Any:
        """Kept code is loaded once, as a module that is imported by name would be."""
        if not (name := self.ctx.conf[testing.KEPT_CODE]):
            return super()._new_processor()
        if (key := (name, self.ctx.vertex)) not in _kept_processors:
            _kept_processors[key] = pickle.loads(self.code._pickled_processor)
        if isinstance(kept := _kept_processors[key], type):
            return kept()
        try:
            return copy.deepcopy(kept) if hasattr(kept, "run") else kept
        except TypeError:  # It holds what only cloudpickle can copy, such as a module.
            return super()._new_processor()

    def _process(self) -> None:
        ctx = self.ctx
        if ctx.conf[testing.SMALL_BATCHES]:
            ctx.inputs = {name: _CutInput(port, self._random) for name, port in ctx.inputs.items()}
        with contextlib.ExitStack() as stack:
            if self._recording:
                stack.enter_context(recording(ctx, self._recording))
            if self._watch:
                stack.enter_context(self._watch.noting_in(self._opened))
            super()._process()

    def _save_notes(self) -> None:
        """Last of all, since outputs call their partitioners as they close."""
        notes: list[Opened | Placed] = list(self._opened)
        while self._ports:
            notes += getattr(self._ports.pop(), "placements", list)()
        part = Path(f"{self._recording}{NOTES}.part")
        with contextlib.suppress(FileNotFoundError):  # The run is over, and its folder gone.
            part.write_bytes(pickle.dumps(notes))
            os.rename(part, self._recording + NOTES)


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
