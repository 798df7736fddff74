"""Run a processor with no master: on lists, on the caller's thread, and with nothing pickled."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from minicluster.api.config import Config, master
from minicluster.api.counters import TaskCounters
from minicluster.api.hosting import ContainerContext
from minicluster.api.ports import SinkContext, SourceContext
from minicluster.api.registry import Registry
from minicluster.rpc.umbilical_pb2 import Assignment, VertexSpec
from task_runtime.attempt import Attempt
from task_runtime.formats.collect_sink import CollectOutput
from task_runtime.formats.list_source import ListInput
from task_runtime.formats.source import SourceInput
from task_runtime.umbilical import Reports
from task_runtime.vertex_code import VertexCode

if TYPE_CHECKING:
    import pyarrow as pa


def run_alone(
    vertex: str,
    processor: Any,
    inputs: Mapping[str, Iterable[Any]],
    outputs: Iterable[str],
    conf: Config,
) -> tuple[dict[str, list[tuple[Any, Any]]], dict[str, int]]:
    """Each output's pairs, and the counters."""
    here = os.getcwd()
    container = ContainerContext(
        id="local",
        app_id="local",
        node="local",
        work_dir=here,
        local_dir=here,
        staging_dir=here,
        history_dir=here,
        resource_manager="",
        app_secret="",
        epoch=1,
        memory_mb=conf[master.TASK_MEMORY_MB],
        vcores=1,
        services={},
        payload=b"",
    )
    code = _GivenCode(VertexSpec(name=vertex, parallelism=1, conf_json=conf.to_json()))
    code.processor = processor
    reports = Reports(os.getpid())
    reports.close()  # Nobody reads them, so nothing may wait for room.
    attempt = Attempt(Assignment(), code, container, Registry(), reports)
    ctx = attempt.ctx
    counters, memory = TaskCounters(ctx.counters), container.memory_mb * 2**20
    ctx.send_event = lambda event, **receiver: None  # type: ignore[method-assign]
    for name, given in inputs.items():
        ctx.inputs[name] = _TableInput() if hasattr(given, "schema") else _ItemsInput()
        ctx.inputs[name].open(SourceContext(ctx, name, counters, memory, [given]))
    written = {name: _ListOutput() for name in outputs}
    for name, output in written.items():
        output.open(SinkContext(ctx, name, counters, memory, shared=False))
        ctx.outputs[name] = output
    try:
        attempt._process()
    finally:
        attempt._close_inputs()
    counters.add("OUTPUT_RECORDS", sum(len(output._pairs) for output in written.values()))
    return {name: output._pairs for name, output in written.items()}, ctx.counters


class _GivenCode(VertexCode):
    processor: Any

    def new_processor(self) -> Any:
        return self.processor() if isinstance(self.processor, type) else self.processor


class _ItemsInput(ListInput):
    def _read_chunks(self) -> Iterator[tuple[list[Any], int]]:
        yield list(self._ctx.splits[0]), 0


class _TableInput(SourceInput):
    def _read_batches(self) -> Iterator[pa.RecordBatch]:
        (given,) = self._ctx.splits
        yield from given.to_batches() if hasattr(given, "to_batches") else [given]

    def _empty_schema(self) -> pa.Schema:
        return self._ctx.splits[0].schema


class _ListOutput(CollectOutput):
    def _flush(self) -> None:
        """The pairs stay where they are."""
