"""Run one processor on lists, for unit tests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from minicluster.api.counters import Counters
from minicluster.api.dag import DAG
from minicluster.api.loading import load

if TYPE_CHECKING:
    from minicluster.api.processor import ProcessorLike


class ProcessorRun(NamedTuple):
    outputs: dict[str, list[tuple[Any, Any]]]  # Pairs, as a CollectSink gives them.
    counters: Counters


def run_processor(
    processor: ProcessorLike,
    inputs: Mapping[str, Iterable[Any]],
    *,
    outputs: Iterable[str] = ("out",),
    conf: Mapping[str, Any] | None = None,
) -> ProcessorRun:
    """Call the processor on this thread, as the only task of its vertex. Its errors are raised.

    Each input is a list, iterated as given, or an Arrow table. For an ordered edge, list
    `(key, values)`.
    """
    if not isinstance(inputs, Mapping):
        raise TypeError(f'inputs maps names to lists, as in {{"in": [...]}}, not {inputs!r:.80}.')
    vertex = DAG("test").vertex("processor", processor, conf=conf)
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    run_alone = load("task_runtime.standalone:run_alone")
    written, counters = run_alone(vertex.name, processor, inputs, names, vertex.conf)
    return ProcessorRun(written, Counters(counters))
