"""The keys that are read once, and so do nothing where they are given later than that."""

from __future__ import annotations

import warnings
from typing import Literal

from minicluster.api.config import Config, Key, cluster, locality, master

Level = Literal["cluster", "client", "DAG", "vertex"]
_LEVELS = ("cluster", "client", "DAG", "vertex")

_OF_CLIENT = (
    *(master.LOCAL_MODE, master.LOCAL_WITHOUT_NETWORK, master.LOCAL_SLOTS),
    *(master.SESSION, master.SESSION_TIMEOUT_S, master.PLUGIN_TIMEOUT_S),
    *(master.MASTER_MEMORY_MB, master.MASTER_ATTEMPTS, master.MASTER_EXPIRY_MS),
    *(master.BLACKLISTING, master.MAX_NODE_FAILURES, master.CONTAINER_REUSE),
    *(master.LOCALITY_DELAY_MS, master.RACK_FALLBACK, master.NON_LOCAL_FALLBACK),
    *(master.IDLE_RELEASE_MIN_MS, master.IDLE_RELEASE_MAX_MS, master.MIN_HELD_CONTAINERS),
    *(locality.JOURNAL_DIR, cluster.STAGING_DIR, cluster.LOCAL_DIR),
)
_OF_DAG = (master.COMMIT_ON_DAG_SUCCESS, master.DAG_SCHEDULER)

# The narrowest level at which a key counts. Any other counts for a vertex.
LEVEL_OF: dict[str, Level] = {
    **{key.name: "cluster" for key in vars(cluster).values() if isinstance(key, Key)},
    **{key.name: "client" for key in _OF_CLIENT},
    **{key.name: "DAG" for key in _OF_DAG},
}


def warn_if_too_late(given: Config, level: Level, in_force: Config) -> None:
    """`in_force` is what the levels above `level` have set."""
    for name in given:
        needed = LEVEL_OF.get(name, level)
        if _LEVELS.index(needed) < _LEVELS.index(level) and given[name] != in_force[name]:
            warnings.warn(
                f"{name} has no effect in the conf of a {level}. Give it to the {needed}.",
                stacklevel=4,
            )
