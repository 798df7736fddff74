"""The states of attempts, tasks, vertices and DAGs, and the events that move them.

Every pair of state and event is decided here: it is a move, late news to ignore, or impossible.
What follows from a move is the job of `attempts` and `dag`.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import Protocol

from minicluster.rpc.journal_pb2 import (
    COMMITTING,
    FAILED,
    INITIALIZING,
    KILLED,
    NEW,
    RUNNING,
    SCHEDULED,
    START_WAIT,
    SUCCEEDED,
    TERMINATING,
    State,
)


class Event(StrEnum):
    RELEASE = auto()
    START = auto()
    RETURN = auto()
    SUCCEED = auto()
    FAIL = auto()
    KILL = auto()
    REOPEN = auto()
    COMMIT = auto()
    TERMINATE = auto()


class Stateful(Protocol):
    state: State


class Table:
    def __init__(
        self,
        moves: dict[tuple[State, Event], State],
        late: Iterable[tuple[Iterable[State], Iterable[Event]]],
    ) -> None:
        self.moves = moves
        self.late = {(s, e) for states, events in late for s in states for e in events}

    def advance(self, subject: Stateful, event: Event) -> bool:
        """Move `subject` on. False if the event came too late to matter."""
        pair = subject.state, event
        target = self.moves.get(pair)
        if target is not None:
            subject.state = target
        elif pair not in self.late:
            raise AssertionError(f"{subject} cannot {event} while {State.Name(subject.state)}.")
        return target is not None


ATTEMPT = Table(
    {
        (START_WAIT, Event.START): RUNNING,
        (START_WAIT, Event.FAIL): FAILED,  # Its container did not launch.
        (START_WAIT, Event.KILL): KILLED,
        (RUNNING, Event.RETURN): START_WAIT,
        (RUNNING, Event.SUCCEED): SUCCEEDED,
        (RUNNING, Event.FAIL): FAILED,
        (RUNNING, Event.KILL): KILLED,
        # Success is taken back when the output is damaged, or lost with its node.
        (SUCCEEDED, Event.FAIL): FAILED,
        (SUCCEEDED, Event.KILL): KILLED,
    },
    # A report crossed our decision, or a replayed record repeats what the replay derived.
    late=[((FAILED, KILLED), (Event.RETURN, Event.SUCCEED, Event.FAIL, Event.KILL))],
)

TASK = Table(
    {
        (NEW, Event.RELEASE): SCHEDULED,
        (NEW, Event.KILL): KILLED,
        (SCHEDULED, Event.START): RUNNING,
        (SCHEDULED, Event.FAIL): FAILED,
        (SCHEDULED, Event.KILL): KILLED,
        (RUNNING, Event.START): RUNNING,
        (RUNNING, Event.SUCCEED): SUCCEEDED,
        (RUNNING, Event.FAIL): FAILED,
        (RUNNING, Event.KILL): KILLED,
        (SUCCEEDED, Event.REOPEN): SCHEDULED,
    },
    late=[
        ((SCHEDULED, RUNNING, SUCCEEDED, FAILED, KILLED), (Event.RELEASE,)),
        ((SUCCEEDED, FAILED), (Event.KILL,)),
    ],
)

VERTEX = Table(
    {
        (INITIALIZING, Event.START): RUNNING,
        (INITIALIZING, Event.FAIL): FAILED,
        (INITIALIZING, Event.KILL): KILLED,
        (RUNNING, Event.SUCCEED): SUCCEEDED,
        (RUNNING, Event.FAIL): FAILED,
        (RUNNING, Event.KILL): KILLED,
        (SUCCEEDED, Event.REOPEN): RUNNING,
        (SUCCEEDED, Event.FAIL): FAILED,  # Its committer or manager raised.
    },
    late=[((RUNNING,), (Event.REOPEN,)), ((SUCCEEDED, FAILED), (Event.KILL,))],
)

DAG = Table(
    {
        (NEW, Event.START): RUNNING,
        (NEW, Event.TERMINATE): TERMINATING,
        (RUNNING, Event.COMMIT): COMMITTING,
        (RUNNING, Event.TERMINATE): TERMINATING,
        (COMMITTING, Event.SUCCEED): SUCCEEDED,
        (COMMITTING, Event.TERMINATE): TERMINATING,
        (TERMINATING, Event.FAIL): FAILED,
        (TERMINATING, Event.KILL): KILLED,
    },
    late=[((TERMINATING, SUCCEEDED, FAILED, KILLED), (Event.TERMINATE,))],
)
