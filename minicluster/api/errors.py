"""The errors that users see. Each message names a cause and a cure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from minicluster.client.result import Result


class MiniClusterError(Exception):
    """The base of all errors that minicluster raises."""


class Refused(MiniClusterError):
    """A request was turned down before anything ran."""


class InvalidDAG(Refused, ValueError):
    """The DAG breaks a rule, or a part of it cannot be sent to the cluster."""


class InvalidConfig(Refused, ValueError):
    """A config key is unknown, or its value is not allowed."""


class InputNotFound(Refused, FileNotFoundError):
    """A source's path matches nothing."""


class OutputExists(Refused, FileExistsError):
    """A sink's path is taken."""


class Unschedulable(Refused):
    """A container is larger than any node can offer."""


class ClusterUnreachable(MiniClusterError, ConnectionError):
    """The cluster is not running, or stopped answering."""


class DAGFailed(MiniClusterError):
    """The DAG ran and did not succeed. The text holds the task's or plugin's traceback."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.diagnostics)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        """As from a process pool's worker. Only the text travels: a result cannot."""
        return _without_result, (type(self), *self.args)


def _without_result(kind: type[DAGFailed], *arguments: object) -> DAGFailed:
    return kind.__new__(kind, *arguments)


class FatalError(Exception):
    """Raise this in a task to fail it with no retry."""


class AttemptCancelled(BaseException):
    """Unwinds a task that is no longer wanted. Not an Exception, so that user code lets it by."""
