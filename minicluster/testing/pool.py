"""Clusters that tests share: one for each configuration, put back in order after each use."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from minicluster.api.errors import MiniClusterError
from minicluster.launch.cluster import MiniCluster
from minicluster.launch.control import command

if TYPE_CHECKING:
    from minicluster.rpc.resource_manager_pb2 import ApplicationReport

_MOST_IDLE = 6
# They change from test to test, and are nothing that a task should read.
_PASSING_VARIABLES = ("PYTEST_", "COV_CORE_", "MINICLUSTER_")


class _SharedCluster(MiniCluster):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.shape = repr((self._settings[:3], sorted(self._settings.conf.items())))
        self.leased = False
        self._earlier_applications: set[str] = set()
        self._variables: dict[str, str] = {}

    def start_in_this_environment(self) -> Self:
        """Tasks inherit the variables that it was started with, which may be an earlier test's."""
        if self._variables != _variables():
            self.stop()
        self.start()
        self._variables = _variables()
        return self

    def new_applications(self) -> list[ApplicationReport]:
        return [a for a in self._manager.applications() if a.id not in self._earlier_applications]

    def reset(self) -> None:
        """One that cannot be made like new is stopped, to be started again on its next use."""
        try:
            # First, since a master on a paused node would not hear its client close.
            self.heal()
            while self._clients:
                self._clients.pop().close()
            self._end_applications()
            # Asking would start the name node.
            if "dfs" in command(self.address, "processes")["services"]:
                for entry in (dfs := self.dfs).ls("/"):
                    dfs.rm(entry.path, recursive=True)
            if len(self.nodes) == self._settings.nodes:
                return
        except (MiniClusterError, OSError):
            self._clients.clear()
        self.stop()

    def _end_applications(self) -> None:
        from minicluster.rpc.resource_manager_pb2 import ApplicationReport

        for application in self.new_applications():
            self._earlier_applications.add(application.id)
            if application.state in (ApplicationReport.ACCEPTED, ApplicationReport.RUNNING):
                self._manager.kill(application.id)


def _variables() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(_PASSING_VARIABLES)}


class ClusterPool:
    """The `mini_clusters` fixture. Closing it stops all its clusters."""

    def __init__(self) -> None:
        self._clusters: list[_SharedCluster] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.ExitStack() as stack:
            for cluster in self._clusters:
                stack.callback(cluster.stop)

    @contextlib.contextmanager
    def lease(self, **options: Any) -> Iterator[MiniCluster]:
        """A running cluster with MiniCluster's `options`, which nobody else has meanwhile.

        Afterwards it is healed, and its clients, applications and files are gone.
        """
        wanted = _SharedCluster(**options)
        with self._lock:
            free = (c for c in self._clusters if c.shape == wanted.shape and not c.leased)
            cluster = next(free, wanted)
            cluster.leased = True
            # The one that has waited longest comes first.
            self._clusters = [*(c for c in self._clusters if c is not cluster), cluster]
            for unused in [c for c in self._clusters if not c.leased][:-_MOST_IDLE]:
                self._clusters.remove(unused)
                unused.stop()
        try:
            yield cluster.start_in_this_environment()
        finally:
            cluster.reset()
            cluster.leased = False

    def leased_applications(self) -> list[ApplicationReport]:
        """Those that were submitted under the current leases."""
        applications = []
        for cluster in self._clusters:
            with contextlib.suppress(MiniClusterError):
                applications += cluster.new_applications() if cluster.leased else []
        return applications
