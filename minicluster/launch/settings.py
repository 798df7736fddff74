"""The shape of a cluster, checked before anything starts."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from minicluster.api.config import Config, cluster
from minicluster.api.errors import InvalidConfig

MAX_NODES = 256
HEARTBEATS_PER_EXPIRY = 4
TICKS_PER_EXPIRY = 10  # Of those who watch for silence.
# What every node manager hosts, and what nearly every container needs imported.
AUXILIARY_SERVICES = {
    "shuffle": "shuffle_handler.service:serve",
    "data": "minicluster.dfs.data_node:serve",
}
COMMON_MODULES = (
    "am.main",
    "am.plugins.commit",
    "am.plugins.input_ready",
    "am.plugins.shuffle",
    "am.plugins.splits",
    "task_runtime.container",
    "task_runtime.formats.collect_sink",
    "task_runtime.formats.list_source",
    # gRPC and sockets import these on first use, which would be in every container.
    "encodings.idna",
    "grpc._channel",
    "grpc._server",
)
# What the supervisor offers once for the whole cluster. See `services`.
CLUSTER_SERVICES = {"dfs": "minicluster.dfs.name_node:serve", "web": "minicluster.web.server:serve"}

_NAME = re.compile(r"\w[\w.-]{0,63}")


class Settings(NamedTuple):
    name: str  # Empty if only its owner can find the cluster.
    nodes: int
    racks: int
    conf: Config  # Holds the size of a node.

    @classmethod
    def check(
        cls,
        name: str | None,
        nodes: int,
        racks: int,
        vcores: int | None,
        memory_mb: int | None,
        conf: Mapping[str, Any] | None,
    ) -> Settings:
        """Raises InvalidConfig. A size given as an argument overrides its config key."""
        if name is not None and not _NAME.fullmatch(name):
            raise InvalidConfig(
                f"A cluster's name is up to 64 letters, digits, '_', '.' and '-', not {name!r}."
            )
        _check_count("nodes", nodes, MAX_NODES)
        _check_count("racks", racks, nodes)
        checked = Config.check(conf)
        if vcores is None:
            vcores = checked[cluster.NODE_VCORES]
            if vcores == -1:
                vcores = -(-usable_cpus() // nodes)
        if memory_mb is None:
            memory_mb = checked[cluster.NODE_MEMORY_MB]
        _check_count("vcores", vcores, cluster.NODE_VCORES.maximum)
        _check_count("memory_mb", memory_mb, cluster.NODE_MEMORY_MB.maximum)
        sizes = {cluster.NODE_VCORES.name: vcores, cluster.NODE_MEMORY_MB.name: memory_mb}
        return cls(name or "", nodes, racks, checked | Config(sizes))


def _check_count(what: str, value: object, maximum: float | None) -> None:
    if type(value) is not int or not 1 <= value <= (maximum or value):
        raise InvalidConfig(f"{what} must be a whole number from 1 to {maximum}, not {value!r}.")


def usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
