"""Free the containers of consumers that would wait for ever on a producer with no room."""

from __future__ import annotations

from typing import TYPE_CHECKING

from am.core import attempts
from am.core.queues import Backlog
from minicluster.rpc import journal_pb2 as journal

if TYPE_CHECKING:
    from am.core.dag import DagRun


def make_room(run: DagRun, backlog: Backlog) -> None:
    """Kill consumers, newest first, for the first of the waiting vertices that has any."""
    upstream = 0
    for vertex in run.busy:
        upstream |= vertex.ancestors
    for queue in backlog.eligible(run.order.admitted & upstream):
        avoided = next(iter(queue.attempts)).avoided
        victims = [
            attempt
            for vertex in run.busy
            if vertex.ancestors >> queue.vertex.bit & 1
            for attempt in vertex.running
            if attempt.node not in avoided
        ]
        victims.sort(key=lambda attempt: attempt.started_step, reverse=True)
        why = f"Its container was needed for vertex {queue.vertex.name!r}."
        for victim in victims[: min(len(queue.attempts), queue.vertex.room)]:
            attempts.stop(run, victim, journal.KILLED, journal.INTERNAL_PREEMPTION, why)
        if victims:
            return
