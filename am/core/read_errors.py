"""Decide when a consumer's complaint makes the producer run again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from am.core import attempts, diagnostics
from am.core.model import Attempt
from minicluster.api.config import master
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.umbilical_pb2 import ReadError

if TYPE_CHECKING:
    from am.core.dag import DagRun

# A network that never heals must not make a task run for ever.
_MAX_FREE_RERUNS = 20


def report(run: DagRun, consumer: Attempt, error: ReadError) -> None:
    producer = _producer(run, consumer, error)
    if producer is None or producer.state != journal.SUCCEEDED:
        return
    why = (
        f"{error.message}\nThe output of {diagnostics.name_task(producer.task)} on "
        f"{producer.node} could not be read by {diagnostics.name_task(consumer.task)}."
    )
    if producer.task.index in producer.task.vertex.stranded:
        attempts.stop(run, producer, journal.KILLED, journal.NODE_FAILED, why)
    elif error.damaged:
        attempts.stop(run, producer, journal.FAILED, journal.OUTPUT_LOST, why)
    elif _is_decisive(run, producer, consumer):
        # One side of the broken link is given up, or the two could trade places for ever.
        usable = run.scheduler.nodes.usable
        loser = consumer if usable(producer.node) and not usable(consumer.node) else producer
        run.scheduler.shun(loser.node)
        reruns = sum(a.cause == journal.OUTPUT_UNREACHABLE for a in loser.task.attempts)
        state = journal.KILLED if reruns < _MAX_FREE_RERUNS else journal.FAILED
        attempts.stop(run, loser, state, journal.OUTPUT_UNREACHABLE, why)


def _producer(run: DagRun, consumer: Attempt, error: ReadError) -> Attempt | None:
    for edge in consumer.task.vertex.in_edges:
        index = error.source - edge.source_offset
        if edge.input == error.input and 0 <= index < len(edge.source.tasks):
            return edge.source.tasks[index].attempts[error.source_attempt]
    return None


def _is_decisive(run: DagRun, producer: Attempt, consumer: Attempt) -> bool:
    """Tez's rules. As there, a share that equals its limit is enough."""
    blamed_by = producer.blamed_by = producer.blamed_by or {}
    since = blamed_by.setdefault(consumer, run.out.now)
    conf = producer.task.vertex.conf
    consumers = len(consumer.task.vertex.running)
    nodes = {attempt.node for attempt in blamed_by}
    return (
        len(blamed_by) >= conf[master.MAX_OUTPUT_FAILURES]
        or len(blamed_by) / consumers >= conf[master.MAX_OUTPUT_FAILURE_FRACTION]
        or len(nodes) >= conf[master.MAX_BLAMING_HOST_FRACTION] * len(run.scheduler.nodes.running)
        or run.out.now - since >= conf[master.MAX_READ_ERROR_S]
    )
