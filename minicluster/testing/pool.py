"""Clusters that tests share: one for each configuration, put back in order after each use."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from minicluster.api.errors import MiniClusterError
from minicluster.launch.cluster import MiniCluster
from minicluster.launch.control import command

if TYPE_CHECKING:
    from minicluster.rpc.resource_manager_pb2 import ApplicationReport


class _SharedCluster(MiniCluster):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.shape = repr((self._settings[:3], sorted(self._settings.conf.items())))
        self.leased = False
        self._earlier_applications: set[str] = set()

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
            if (cluster := next(free, wanted)) is wanted:
                self._clusters.append(cluster)
            cluster.leased = True
        try:
            yield cluster.start()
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
