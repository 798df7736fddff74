"""Free the containers of consumers that would wait for ever on a producer with no room."""

from __future__ import annotations

from typing import TYPE_CHECKING

from am.core import attempts
from am.core.queues import Queue
from minicluster.rpc import journal_pb2 as journal

if TYPE_CHECKING:
    from am.core.dag import DagRun


def make_room(run: DagRun, waiting: list[Queue]) -> None:
    """Kill consumers, newest first, for the first of the queues that has any."""
    busy = [vertex for vertex in run.vertices if vertex.running]
    for queue in waiting:
        avoided = next(iter(queue.attempts)).avoided
        victims = [
            attempt
            for vertex in busy
            if vertex.ancestors >> queue.vertex.index & 1
            for attempt in vertex.running
            if attempt.node not in avoided
        ]
        victims.sort(key=lambda attempt: attempt.started_step, reverse=True)
        why = f"Its container was needed for vertex {queue.vertex.name!r}."
        for victim in victims[: min(len(queue.attempts), queue.vertex.room)]:
            attempts.stop(run, victim, journal.KILLED, journal.INTERNAL_PREEMPTION, why)
        if victims:
            return
