"""Tell consumers which producer outputs exist, and take outputs back.

An attempt gets what exists when it starts, and each turn's news from then on.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator

from am.core.commands import Command, SendInputs
from am.core.model import Attempt, Edge, Task
from minicluster.rpc.journal_pb2 import RUNNING, SUCCEEDED, OutputReport
from minicluster.rpc.umbilical_pb2 import InputUpdate


def _encode(attempt: Attempt, payload: bytes = b"", *, retracted: bool = False) -> bytes:
    """Serialised messages concatenate, so an output is encoded once for all its consumers."""
    update = InputUpdate()
    update.outputs.add(
        source=attempt.task.index,
        attempt=attempt.number,
        node=attempt.node,
        payload=payload,
        retracted=retracted,
    )
    return update.SerializeToString()


def announce(edge: Edge, attempt: Attempt, report: OutputReport) -> bool:
    """Publish an output. True if it differs from an earlier one of the same task."""
    source = attempt.task.index
    edge.outputs[source] = encoded = _encode(attempt, report.payload)
    edge.snapshot = None
    edge.news.append((source, encoded))
    earlier, edge.digests[source] = edge.digests[source], report.digest
    return bool(earlier) and earlier != report.digest


def add_to_totals(edge: Edge, source: int, report: OutputReport) -> None:
    totals = edge.totals
    totals.completed.add(source)
    totals.reports += report.HasField("size_bytes")
    totals.output_bytes += report.size_bytes
    totals.output_records += report.records
    destination = edge.destination
    still_useful = not destination.configured or destination.released < len(destination.tasks)
    if still_useful and len(report.partition_bytes) == totals.partitions:
        sizes = report.partition_bytes[:]
        sums = totals.partition_bytes
        totals.partition_bytes = list(map(operator.add, sums, sizes)) if sums else list(sizes)


def retract(edge: Edge, attempt: Attempt) -> None:
    edge.outputs[attempt.task.index] = b""
    edge.snapshot = None
    edge.news.append((attempt.task.index, _encode(attempt, retracted=True)))


def stale_readers(edge: Edge, producer: Task) -> list[Attempt]:
    """The attempts that may have read the output which `producer` last took back."""
    return [
        attempt
        for task in edge.destination.tasks
        if edge.reads(task.index, producer.index)
        for attempt in task.attempts
        if attempt.state in (RUNNING, SUCCEEDED) and attempt.started_step < producer.retracted_step
    ]


def existing_outputs(attempt: Attempt) -> Iterator[Command]:
    assert attempt.container
    for edge in attempt.task.vertex.in_edges:
        # Two reads may name the same sources, for different partitions.
        told = 0
        for first, end, _, _ in sorted(edge.routes[attempt.task.index]):
            if outputs := _outputs_between(edge, max(first, told), end):
                yield SendInputs(attempt.container, attempt, edge, outputs)
            told = max(told, end)


def _outputs_between(edge: Edge, first: int, end: int) -> list[bytes]:
    """Consumers that start together and read every source share one copy."""
    if end - first < len(edge.outputs):
        return edge.outputs[first:end]
    edge.snapshot = edge.snapshot or edge.outputs[:]
    return edge.snapshot


def take_news(edge: Edge) -> Iterator[Command]:
    news, edge.news = edge.news, []
    everything = [encoded for _, encoded in news]
    for attempt in edge.destination.running:
        task, outputs = attempt.task.index, everything
        route = edge.routes[task]
        if not route or route[0][1] - route[0][0] < len(edge.outputs):
            outputs = [encoded for source, encoded in news if edge.reads(task, source)]
        if outputs and attempt.container:
            yield SendInputs(attempt.container, attempt, edge, outputs)
