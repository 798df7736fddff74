"""A cluster that belongs to the program that starts it."""

from __future__ import annotations

import contextlib
import importlib
import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from minicluster.api.errors import ClusterUnreachable
from minicluster.fs import hdfs
from minicluster.launch.control import command
from minicluster.launch.node import Node, heal, manager_of
from minicluster.launch.settings import Settings
from minicluster.launch.starter import StartedCluster
from minicluster.launch.state import ClusterAddress

if TYPE_CHECKING:
    from pathlib import Path

    from minicluster.client.client import Client
    from minicluster.client.resource_manager import ResourceManagerClient
    from minicluster.dfs.client import Dfs


class MiniCluster:
    """A resource manager and `nodes` node managers, each a process. Sizes are per node.

    Use it in a `with`, or call `start` and `stop`. However this process ends, the cluster ends
    with it, and only logs and history remain.
    """

    def __init__(
        self,
        nodes: int = 3,
        racks: int = 1,
        vcores: int | None = None,
        memory_mb: int | None = None,
        conf: Mapping[str, Any] | None = None,
    ) -> None:
        self._settings = Settings.check(None, nodes, racks, vcores, memory_mb, conf)
        self._started: StartedCluster | None = None
        self._nodes: dict[str, Node] = {}
        # Weakly, since a long test run makes many. One with an application is held by its thread.
        self._clients: weakref.WeakSet[Client] = weakref.WeakSet()

    def start(self) -> Self:
        """Returns when every node is schedulable. Does nothing if the cluster is running."""
        if self._started is None:
            self._started = StartedCluster(self._settings, detach=False, meanwhile=_import_client)
        return self

    def stop(self) -> None:
        """Close the clients, then end every process and remove all scratch data."""
        try:
            with contextlib.ExitStack() as stack:
                if self._started:
                    stack.callback(self._started.stop)
                if manager := vars(self).pop("_manager", None):
                    stack.callback(manager.close)
                while self._clients:
                    stack.callback(self._clients.pop().close)
        finally:
            self._started = None
            self._nodes = {}

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def client(self, conf: Mapping[str, Any] | None = None) -> Client:
        """A new client, which is closed with the cluster if not before."""
        address = self.address
        from minicluster.client.client import Client

        client = Client.at(address, conf)
        self._clients.add(client)
        return client

    @property
    def address(self) -> ClusterAddress:
        return self._running().address

    @property
    def token(self) -> str:
        return self.address.token

    @property
    def web_url(self) -> str:
        return self.address.web_url

    @property
    def webhdfs_url(self) -> str:
        """Scheme, host and port, as WebHDFS clients take it. They need the token too."""
        return self.address.webhdfs_url

    @property
    def dfs(self) -> Dfs:
        """Its file system, which `hdfs:///` means in the jobs that it runs."""
        return hdfs.of_cluster(self.address)

    @property
    def hadoop_home(self) -> Path:
        """A folder to use as HADOOP_HOME, whose `bin/hadoop` works on this cluster."""
        from minicluster.hadoop.home import home_of_running

        return home_of_running(self.address)

    @property
    def nodes(self) -> list[Node]:
        """All of them, the dead too."""
        return [self._node(facts) for facts in command(self.address, "nodes")]

    def add_node(self) -> Node:
        """Returns when it is schedulable."""
        return self._node(command(self.address, "add_node"))

    def heal(self) -> None:
        """Undo every fault: resume and restart nodes, mend links and empty disks."""
        for facts in heal(self._manager):
            self._node(facts)

    @cached_property
    def _manager(self) -> ResourceManagerClient:
        return manager_of(self.address)

    def _node(self, facts: Mapping[str, Any]) -> Node:
        node = self._nodes.setdefault(facts["id"], Node(self.address, facts["id"]))
        node.learn(facts)
        return node

    def _running(self) -> StartedCluster:
        if self._started is None:
            raise ClusterUnreachable(
                "This MiniCluster is not running. Use it in a `with`, or call start() first."
            )
        return self._started


def _import_client() -> None:
    """Pay for the client's imports while the cluster's own processes pay for theirs."""
    importlib.import_module("minicluster.client.client")
    importlib.import_module("minicluster.client.cluster_backend")
