"""What the core asks of the shell. The shell journals the turn's records first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from am.core.dag import DagRun
    from am.core.model import Attempt, Container, Edge, Sink, Vertex
    from minicluster.rpc.sizes import Size


class AskContainer(NamedTuple):
    ask: int
    priority: int
    size: Size
    preferred: Sequence[str] = ()
    avoided: Sequence[str] = ()


class CancelAsk(NamedTuple):
    ask: int


class LaunchContainer(NamedTuple):
    container: Container
    vertex: Vertex | None  # None to prewarm.


class ReleaseContainer(NamedTuple):
    container: str


class RunAttempt(NamedTuple):
    container: Container
    attempt: Attempt


class SendInputs(NamedTuple):
    container: Container
    attempt: Attempt
    edge: Edge
    outputs: Sequence[bytes]


class SendEvent(NamedTuple):
    container: Container
    attempt: Attempt
    payload: bytes


class ReclaimAttempts(NamedTuple):
    container: Container


class PlanDag(NamedTuple):
    """Load the DAG's plugins and start them."""

    run: DagRun


class CommitSink(NamedTuple):
    sink: Sink


class AbortSinks(NamedTuple):
    """Abort every sink of the running DAG that has not committed."""


class ForgetDag(NamedTuple):
    run: DagRun


Command = (
    AskContainer
    | CancelAsk
    | LaunchContainer
    | ReleaseContainer
    | RunAttempt
    | SendInputs
    | SendEvent
    | ReclaimAttempts
    | PlanDag
    | CommitSink
    | AbortSinks
    | ForgetDag
)
