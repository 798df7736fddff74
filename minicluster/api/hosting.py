"""What a node manager gives to the code it hosts: containers and auxiliary services."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from minicluster.rpc.links import NO_NETWORK, Network

if TYPE_CHECKING:
    import socket

    from minicluster.api.config import Config


@dataclass(frozen=True)
class ContainerContext:
    """The argument of a container's entry function."""

    id: str
    app_id: str
    epoch: int  # The attempt of the application's master, from 1.
    node: str
    memory_mb: int
    vcores: int
    work_dir: str  # Private, the current directory, and removed with the container.
    local_dir: str  # The application's folder on this node, removed when the application ends.
    staging_dir: str  # The application's folder that all nodes see, removed likewise.
    history_dir: str
    resource_manager: str  # host:port. Empty in local mode.
    services: Mapping[str, str]  # This node's auxiliary services: name to URL.
    app_secret: str = field(repr=False)
    payload: bytes = field(repr=False)
    name_node: str = ""  # Its URL. Empty in local mode.
    network: Network = NO_NETWORK
    ip: str = "127.0.0.1"  # Where other nodes reach this one.
    tls: str = field(default="", repr=False)  # The cluster's identity. Empty: no TLS.

    @property
    def log_dir(self) -> str:
        """Where its stdout and stderr go. Empty in local mode, where they are the client's."""
        return self.resource_manager and os.path.join(self.history_dir, "logs", self.id)


@dataclass(frozen=True)
class HostedApplication:
    local_dir: str
    secret: str = field(repr=False)


@dataclass(frozen=True)
class ServiceContext:
    """The argument of an auxiliary service."""

    node: str
    conf: Config
    listener: socket.socket  # Bound and listening, so the URL is known before the service is up.
    # The application with this id, if it has had a container on this node and has not ended.
    application: Callable[[str], HostedApplication | None]
    # Whether the link to this other node is cut, so that its connections are to be dropped.
    is_cut_off: Callable[[str], bool] = lambda node: False
    network: Network = NO_NETWORK
    block_dir: str = ""  # Outlives the node's restart, and the stop of a cluster that has a name.
    secret: str = field(default="", repr=False)  # Known to the node and to the cluster's services.
    tls: str = field(default="", repr=False)  # The identity to serve with. Empty: plain HTTP.


# Runs on the node manager's event loop until it is cancelled.
AuxiliaryService = Callable[[ServiceContext], Awaitable[None]]
