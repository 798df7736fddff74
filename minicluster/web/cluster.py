"""A running cluster as plain data: its resource manager's reports, with what the journals add."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from typing import NamedTuple

from minicluster.api.errors import Refused
from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.journal.file import UnreadableJournal
from minicluster.launch.state import ClusterAddress
from minicluster.rpc.resource_manager_pb2 import ApplicationReport, NodeReport
from minicluster.web.applications import Application, Applications
from minicluster.web.views import View


class Snapshot(NamedTuple):
    nodes: list[NodeReport]
    reports: list[ApplicationReport]
    live: dict[str, Application]  # Those that have not ended, by id.


class Cluster:
    def __init__(self, address: ClusterAddress, stamp: str, applications: Applications) -> None:
        self.address = address
        self.started_at_ms = int(stamp)
        self.applications = applications
        self.manager = ResourceManagerClient(address)

    async def snapshot(self) -> Snapshot:
        described, reports = await asyncio.to_thread(
            lambda: (self.manager.describe(), self.manager.applications())
        )
        live = {}
        for report in reports:
            if not report.finished_at:
                # One application's damaged files must not hide the others.
                with contextlib.suppress(Refused, UnreadableJournal):
                    live[report.id] = self.applications.get(report.id)
        return Snapshot(list(described.nodes), reports, live)


def nodes_view(snapshot: Snapshot) -> list[View]:
    containers = defaultdict(list)
    for application in snapshot.live.values():
        for container in _containers(application):
            containers[container["node"]].append(container)
    return [
        {
            "id": node.id,
            "rack": node.rack,
            "state": NodeReport.State.Name(node.state),
            "pid": node.pid,
            "memory_mb": (node.used.memory_mb, node.capacity.memory_mb),
            "vcores": (node.used.vcores, node.capacity.vcores),
            "containers": containers[node.id] if node.state == NodeReport.RUNNING else [],
        }
        for node in snapshot.nodes
    ]


def _containers(application: Application) -> list[View]:
    history = application.history
    work: dict[str | None, View] = {}
    for dag in history.dags.values():
        for vertex in dag.by_index:
            for attempt in vertex if vertex.status().running else ():
                if attempt.state == "RUNNING" and attempt.container not in work:
                    work[attempt.container] = {"vertex": vertex.name, "attempt": attempt.key}
    return [
        {
            "id": container.id,
            "node": container.node,
            "app_id": application.record.id,
            "app_name": application.record.name,
            "is_master": container.is_master,
            "work": work.get(container.id),
        }
        for container in history.containers.values()
        if container.ended_at is None
    ]


def live_view(snapshot: Snapshot) -> dict[str, View]:
    """By id: what the list of applications says of those that have not ended."""
    return {
        report.id: {
            "state": ApplicationReport.State.Name(report.state),
            "note": report.diagnostics,
            "progress": snapshot.live[report.id].progress,
            "is_idle": all(d.finished_at for d in snapshot.live[report.id].history.dags.values()),
        }
        for report in snapshot.reports
        if report.id in snapshot.live
    }
