"""What a client needs from wherever its masters run. Choosing a backend chooses the mode."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from minicluster.api.config import Config
    from minicluster.api.dag import DAG
    from minicluster.rpc.resource_manager_pb2 import Resources
    from minicluster.rpc.session_pb2 import FromClient, ToClient


class Link(Protocol):
    """A duplex to one epoch of a master."""

    def send(self, message: FromClient) -> None:
        """Never blocks or raises. On a broken link the message is lost."""

    def __iter__(self) -> Iterator[ToClient]:
        """Ends, without raising, when the link does."""

    def close(self) -> None: ...


class Ending(NamedTuple):
    state: str  # SUCCEEDED, FAILED or KILLED.
    diagnostics: str


class Application(Protocol):
    """A master, and those that succeed it."""

    id: str
    staging_dir: str
    history_dir: str

    def next_link(self, on_waiting: Callable[[str], None]) -> Link | Ending:
        """Wait for a master to talk to, or for the end. Raises ClusterUnreachable."""

    def kill(self) -> None:
        """Returns once it has ended. Raises ClusterUnreachable."""

    def forget(self) -> None:
        """Stop following it: `next_link` raises from now on."""


class Backend(Protocol):
    conf: Config  # What the client's own settings are laid over.

    def warn_about(self, dag: DAG, conf: Config) -> None:
        """Warn of settings that this mode cannot honour, and refuse paths that it cannot reach."""

    def check_room(self, what: str, task: Resources, conf: Config) -> None:
        """Raises Unschedulable if a task of this size could never run."""

    def start(self, name: str, conf: Config, task: Resources | None) -> Application:
        """Does not wait for the master. `task` is its largest task, if that is known yet."""

    def close(self) -> None: ...
