"""A node, as the user of a cluster sees and mistreats it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from minicluster.launch.control import command
from minicluster.launch.state import ClusterAddress

if TYPE_CHECKING:
    from minicluster.client.resource_manager import ResourceManagerClient


class Node:
    """Each method returns once it has taken effect."""

    rack: str
    pid: int  # The node manager's. A restart changes it, and the URLs.
    services: dict[str, str]

    def __init__(self, cluster: ClusterAddress, id: str) -> None:
        self.id = id
        self._cluster = cluster

    def __repr__(self) -> str:
        return f"<Node {self.id}>"

    @property
    def shuffle_url(self) -> str:
        return self.services["shuffle"]

    def kill(self) -> None:
        """SIGKILL its node manager and containers. Its intermediate data is lost."""
        self._order("kill")
        with manager_of(self._cluster) as manager:
            while any(n.pid == self.pid and n.state == n.RUNNING for n in manager.describe().nodes):
                time.sleep(0.002)

    def pause(self) -> None:
        """SIGSTOP all its processes. If that lasts, the cluster gives the node up."""
        self._order("pause")

    def resume(self) -> None:
        """Undo `pause`. A node that was given up joins again, empty."""
        self._order("resume")
        with manager_of(self._cluster) as manager:
            manager.describe(wait_for_nodes=[self.id])

    def restart(self) -> None:
        """Kill it if it lives, and start it afresh under the same id."""
        self._order("restart")

    def learn(self, facts: Mapping[str, Any]) -> None:
        self.rack, self.pid, self.services = facts["rack"], facts["pid"], facts["services"]

    def _order(self, action: str) -> None:
        self.learn(command(self._cluster, f"{action}_node", node=self.id))


def heal(manager: ResourceManagerClient) -> list[dict[str, Any]]:
    """Returns what the supervisor knows of each node."""
    cluster = manager.address
    for dead in command(cluster, "heal"):
        Node(cluster, dead).restart()
    nodes: list[dict[str, Any]] = command(cluster, "nodes")
    manager.describe(wait_for_nodes=[node["id"] for node in nodes])
    return nodes


def manager_of(cluster: ClusterAddress) -> ResourceManagerClient:
    """gRPC is imported only now, so that it can overlap with the cluster's start."""
    from minicluster.client.resource_manager import ResourceManagerClient

    return ResourceManagerClient(cluster)
