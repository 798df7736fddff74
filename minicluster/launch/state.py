"""What clients read from the state directory: running clusters and kept applications.

Cheap to import: nothing here needs gRPC or a running cluster.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.launch import history
from minicluster.launch.history import ApplicationRecord
from minicluster.launch.layout import Run, StateDir, home

__all__ = [
    "ApplicationRecord",
    "ClusterAddress",
    "application_at",
    "find_application",
    "find_cluster",
    "home",
    "kept_applications",
    "running_clusters",
]


@dataclass(frozen=True)
class ClusterAddress:
    name: str  # Empty for a MiniCluster.
    pid: int  # The supervisor's.
    resource_manager: str  # host:port
    token: str = field(repr=False)
    control: str = ""  # host:port of the supervisor.
    services: dict[str, str] = field(default_factory=dict, compare=False)  # Name to URL.
    conf: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    tls: str = field(default="", repr=False)  # Its identity. Empty: no TLS.

    @property
    def web_url(self) -> str:
        return self.services["web"]

    @property
    def webhdfs_url(self) -> str:
        return self.services["dfs"]


def read_address(run: Run) -> ClusterAddress | None:
    """None unless the cluster has come up and is still alive."""
    try:
        return (
            ClusterAddress(**json.loads(run.address_file.read_text())) if run.is_alive() else None
        )
    except FileNotFoundError:
        return None


def running_clusters() -> list[ClusterAddress]:
    """Those that have a name, oldest first."""
    addresses = map(read_address, StateDir().all_runs())
    return [address for address in addresses if address and address.name]


def find_cluster(name: str = "default") -> ClusterAddress:
    """Raises ClusterUnreachable if no cluster of this name is running."""
    running = {address.name: address for address in running_clusters()}
    if name in running:
        return running[name]
    option = "" if name == "default" else f" --name {name}"
    others = f" Running: {', '.join(running)}." if running else ""
    raise ClusterUnreachable(
        f"No cluster named {name!r} is running in {home()}. "
        f"Start one with `minicluster start{option}`.{others}"
    )


def kept_applications(state: StateDir | None = None) -> list[ApplicationRecord]:
    """The applications of all clusters, running or stopped, oldest first."""
    records = map(application_at, history.history_dirs(state or StateDir()))
    return [record for record in records if record]


def find_application(app_id: str, state: StateDir | None = None) -> ApplicationRecord:
    """Raises Refused if none with this id is kept."""
    state = state or StateDir()
    if history.APPLICATION_ID.fullmatch(app_id) and (
        record := application_at(state.history / app_id)
    ):
        return record
    raise Refused(
        f"No application {app_id!r} is kept in {state.history}. "
        "`minicluster apps --all` lists them."
    )


def application_at(history_dir: Path) -> ApplicationRecord | None:
    """None if the folder has no record, as in local mode."""
    record, state = history.read_record(history_dir), StateDir(history_dir.parent.parent)
    if record and not record.finished_at and not history.run_of(state, record.id).is_alive():
        return replace(record, state="KILLED", diagnostics=history.CLUSTER_STOPPED)
    return record
