"""The resource manager's applications and containers, and what they need of its shell."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from minicluster.rm.scheduler import Placement
from minicluster.rpc import resource_manager_pb2 as pb

# A master that is starting gets this many times as long as one that is stopped.
_PATIENCE_AT_START = 6


@dataclass(eq=False)
class Application:
    spec: pb.ApplicationSpec
    report: pb.ApplicationReport
    secret: str = field(repr=False)
    ending: pb.Finish | None = None
    failures: list[str] = field(default_factory=list)
    containers: dict[str, Container] = field(default_factory=dict)
    containers_made: int = 0  # In this epoch.
    nodes_with_files: set[str] = field(default_factory=set)
    clearing: bool = False
    headroom: pb.Headroom | None = field(default_factory=pb.Headroom)  # As its master knows it.
    unregistered_s: float = 0  # How long this epoch's master has run without registering.
    saved_as: tuple[object, ...] = ()

    @property
    def id(self) -> str:
        return self.report.id

    @property
    def is_overdue(self) -> bool:
        limit_s = _PATIENCE_AT_START * self.spec.master.silence_limit_ms / 1000
        return 0 < limit_s < self.unregistered_s


@dataclass(eq=False)
class Container:
    id: str
    app: Application
    epoch: int
    placement: Placement
    launched: bool = False


class Shell(Protocol):
    def tell_node(self, node: str, message: pb.ToNode) -> None: ...

    def tell_master(self, app: Application, message: pb.ToMaster) -> None: ...

    def dismiss_master(self, app: Application) -> None:
        """Its epoch is over: drop what it has not been told."""

    def show(self, report: pb.ApplicationReport) -> None:
        """The report may have changed."""

    def save_node(self, report: pb.NodeReport) -> None: ...

    def save_application(self, saved: pb.SavedApplication) -> None:
        """Before any message that was told since the last save goes out."""

    def conclude(self, app: Application) -> None:
        """Clear its staging folder, and show its `ending`. Nothing more is said of it."""
