"""A snapshot of the cluster in Prometheus's format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from minicluster.rpc.resource_manager_pb2 import ApplicationReport, NodeReport
from minicluster.web.cluster import Snapshot

_MIB = 2**20


def response(snapshot: Snapshot, accept: str) -> web.Response:
    registry = CollectorRegistry()
    registry.register(_Collector(snapshot))
    encode, content_type = choose_encoder(accept)
    return web.Response(body=encode(registry), headers={"Content-Type": content_type})


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"minicluster_{name}", meaning, labels=labels)


class _Collector(Collector):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        applications = _gauge("applications", "Known to the resource manager.", "state")
        states = Counter(int(report.state) for report in self._snapshot.reports)
        for name, state in ApplicationReport.State.items():
            applications.add_metric([name], states[state])
        yield applications
        yield from self._nodes()
        yield from self._vertices()

    def _nodes(self) -> Iterator[Metric]:
        for name, meaning, measure in (
            ("up", "1 if the node is running.", lambda n: n.state == NodeReport.RUNNING),
            ("containers", "Containers allocated on it.", lambda n: n.containers),
            ("memory_bytes", "Memory that it offers.", lambda n: n.capacity.memory_mb * _MIB),
            ("allocated_memory_bytes", "Memory given out.", lambda n: n.used.memory_mb * _MIB),
            ("vcores", "Vcores that it offers.", lambda n: n.capacity.vcores),
            ("allocated_vcores", "Vcores given out.", lambda n: n.used.vcores),
        ):
            gauge = _gauge(f"node_{name}", meaning, "node", "rack")
            for node in self._snapshot.nodes:
                gauge.add_metric([node.id, node.rack], measure(node))  # type: ignore[no-untyped-call]
            yield gauge

    def _vertices(self) -> Iterator[Metric]:
        labels = "application", "dag", "vertex"
        tasks = _gauge("vertex_tasks", "Tasks of a vertex of an unfinished DAG.", *labels)
        attempts = _gauge("vertex_attempts", "Its attempts.", *labels, "state")
        for app_id, application in self._snapshot.live.items():
            for dag in application.history.dags.values():
                for vertex in dag.by_index if dag.finished_at is None else ():
                    own, status = [app_id, str(dag.number), vertex.name], vertex.status()
                    if status.parallelism is not None:
                        tasks.add_metric(own, status.parallelism)
                    attempts.add_metric([*own, "WAITING"], len(vertex.queued))
                    for state in ("running", "succeeded", "failed", "killed"):
                        attempts.add_metric([*own, state.upper()], getattr(status, state))
        yield from (tasks, attempts)
