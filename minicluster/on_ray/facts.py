"""What the client and the actors tell each other about nodes."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from minicluster.api.hosting import ContainerContext


class NodeFacts(NamedTuple):
    id: str
    ip: str
    rack: str
    memory_mb: int
    vcores: int
    folder: str  # Its scratch folder. A new node actor has a new one.
    history: str  # The client's history folder if the node sees that, else one in `folder`.
    shuffle_url: str

    def hosting(self, application: ContainerContext, container: str) -> ContainerContext:
        """The context of one of the application's containers on this node."""
        local_dir = os.path.join(self.folder, application.app_id)
        return dataclasses.replace(
            application,
            id=container,
            node=self.id,
            ip=self.ip,
            work_dir=os.path.join(local_dir, container, "work"),
            local_dir=local_dir,
            history_dir=os.path.join(self.history, application.app_id),
            services={"shuffle": self.shuffle_url},
        )


class NodeTable(NamedTuple):
    version: int  # Calls to an actor may overtake each other.
    running: Mapping[str, NodeFacts]
    unusable: frozenset[str]  # Alive for Ray, but lost or refused.


def node_selector(nodes: Collection[str], *, inside: bool) -> dict[str, str]:
    """Ray's label selector for these nodes, or for all others."""
    operator = "in" if inside else "!in"
    return {"ray.io/node-id": f"{operator}({','.join(sorted(nodes))})"} if nodes else {}
