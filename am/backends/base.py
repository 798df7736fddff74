"""What a backend owes the master.

It speaks the resource manager's language in both directions, whatever stands behind it. It posts
its news to `Application.on_resources`, and each container's to `Application.on_container`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Protocol

from minicluster.api.config import Config
from minicluster.api.hosting import ContainerContext
from minicluster.rpc.resource_manager_pb2 import FromMaster
from minicluster.rpc.session_pb2 import MasterSpec


def session_conf(host: ContainerContext) -> Config:
    return Config.from_json(MasterSpec.FromString(host.payload).conf_json)


class Backend(Protocol):
    address: str  # Where containers find the master.

    def request(self, message: FromMaster) -> None:
        """Allocate, launch and stop containers. Must not block."""

    def install_code(self, archives: Sequence[str]) -> None:
        """Let the master import this job's modules, and no longer those of the last job."""

    def discard_dag(self, dag: int, nodes: Collection[str]) -> None:
        """Free the shuffle files of a finished DAG. Must not block."""
