"""The calls of YARN's ResourceManager REST API that read, and the one that kills."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping

from aiohttp import web

from minicluster.api.errors import Refused
from minicluster.hadoop.identity import HADOOP_VERSION, login_name
from minicluster.journal.application import Container
from minicluster.rpc.resource_manager_pb2 import ApplicationReport, NodeReport
from minicluster.web.cluster import Cluster, Snapshot
from minicluster.web.views import View

ROOT = "/ws/v1/cluster"
_TYPE = "TEZ"
_QUEUE = "default"
_STATES = ("NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED")
_FINAL_STATUSES = ("UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED")
_NODE_STATES = (
    *("NEW", "RUNNING", "UNHEALTHY", "LOST"),
    *("DECOMMISSIONING", "DECOMMISSIONED", "REBOOTED", "SHUTDOWN"),
)


class BadRequest(ValueError):
    pass


def _ms(seconds: float | None) -> int:
    return round((seconds or 0) * 1000)


def _state(report: ApplicationReport) -> str:
    """To YARN, an application whose master says that it failed has FINISHED too. Here it FAILED."""
    name = ApplicationReport.State.Name(report.state)
    return "FINISHED" if name == "SUCCEEDED" else name


def _choices(query: Mapping[str, str], name: str, allowed: Collection[str] = ()) -> list[str]:
    given = [part.strip().upper() for part in query.get(name, "").split(",") if part.strip()]
    if allowed and (unknown := [part for part in given if part not in allowed]):
        raise BadRequest(f"{name} cannot be {unknown[0]!r}. Choose from {', '.join(allowed)}.")
    return given


def _number(query: Mapping[str, str], name: str, default: float) -> float:
    if name not in query:
        return default
    if not query[name].isdecimal() or len(query[name]) > 19:
        raise BadRequest(f"{name} must be a whole number from 0, not {query[name]!r}.")
    return int(query[name])


def cluster_metrics(snapshot: Snapshot) -> dict[str, int]:
    states = Counter(map(_state, snapshot.reports))
    active = [node for node in snapshot.nodes if node.state == NodeReport.RUNNING]
    dags = (dag for app in snapshot.live.values() for dag in app.history.dags.values())
    metrics = {
        "appsSubmitted": len(snapshot.reports),
        "appsCompleted": states["FINISHED"],
        "appsPending": states["ACCEPTED"],
        "appsRunning": states["RUNNING"],
        "appsFailed": states["FAILED"],
        "appsKilled": states["KILLED"],
        "containersAllocated": sum(node.containers for node in active),
        "containersReserved": 0,
        "containersPending": sum(len(vertex.queued) for dag in dags for vertex in dag.by_index),
        "totalNodes": len(snapshot.nodes),
        "activeNodes": len(active),
        "lostNodes": sum(node.state == NodeReport.LOST for node in snapshot.nodes),
    }
    for unit, field in (("MB", "memory_mb"), ("VirtualCores", "vcores")):
        total = sum(getattr(node.capacity, field) for node in active)
        used = sum(getattr(node.used, field) for node in active)
        amounts = {"reserved": 0, "available": total - used, "allocated": used, "total": total}
        metrics |= {name + unit: amount for name, amount in amounts.items()}
    never = "unhealthy", "decommissioning", "decommissioned", "rebooted", "shutdown"
    return metrics | {f"{state}Nodes": 0 for state in never}


def _node(node: NodeReport) -> View:
    is_running = node.state == NodeReport.RUNNING
    return {
        "id": node.id,
        "rack": "/" + node.rack,
        "state": NodeReport.State.Name(node.state),
        "nodeHostName": node.id,
        "nodeHTTPAddress": node.services.get("shuffle", "").rpartition("//")[2] * is_running,
        "healthReport": "",
        "version": HADOOP_VERSION,
        "numContainers": node.containers,
        "usedMemoryMB": node.used.memory_mb,
        "availMemoryMB": (node.capacity.memory_mb - node.used.memory_mb) * is_running,
        "usedVirtualCores": node.used.vcores,
        "availableVirtualCores": (node.capacity.vcores - node.used.vcores) * is_running,
    }


class _Call:
    """One request. Each public method gives the body of an answer."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot, request: web.Request) -> None:
        self._cluster = cluster
        self._snapshot = snapshot
        self._query = request.query
        self._path = request.match_info

    def info(self) -> View:
        started = self._cluster.started_at_ms
        versions = dict.fromkeys(("hadoopVersion", "resourceManagerVersion"), HADOOP_VERSION)
        facts = {"id": started, "startedOn": started, "state": "STARTED", "haState": "ACTIVE"}
        return {"clusterInfo": facts | versions}

    def metrics(self) -> View:
        return {"clusterMetrics": cluster_metrics(self._snapshot)}

    def scheduler(self) -> View:
        metrics = cluster_metrics(self._snapshot)
        used = 100 * metrics["allocatedMB"] / (metrics["totalMB"] or 1)
        shares = {"capacity": 100.0, "maxCapacity": 100.0, "usedCapacity": used}
        queue = shares | {
            "type": "capacitySchedulerLeafQueueInfo",
            "queueName": _QUEUE,
            "state": "RUNNING",
            "absoluteCapacity": 100.0,
            "absoluteMaxCapacity": 100.0,
            "absoluteUsedCapacity": used,
            "numApplications": metrics["appsPending"] + metrics["appsRunning"],
            "numContainers": metrics["containersAllocated"],
            "resourcesUsed": {
                "memory": metrics["allocatedMB"],
                "vCores": metrics["allocatedVirtualCores"],
            },
        }
        root = {"type": "capacityScheduler", "queueName": "root", "queues": {"queue": [queue]}}
        return {"scheduler": {"schedulerInfo": shares | root}}

    def nodes(self) -> View:
        states = _choices(self._query, "states", _NODE_STATES) or _NODE_STATES
        nodes = map(_node, self._snapshot.nodes)
        return {"nodes": {"node": [node for node in nodes if node["state"] in states]}}

    def node(self) -> View:
        return {"node": self._named("node", list(map(_node, self._snapshot.nodes)), "id")}

    def apps(self) -> View:
        query = self._query
        exact = {name: query[name] for name in ("user", "queue", "name") if query.get(name)}
        among = {
            "state": _choices(query, "states", _STATES) + _choices(query, "state", _STATES),
            "finalStatus": _choices(query, "finalStatus", _FINAL_STATUSES),
            "applicationType": _choices(query, "applicationTypes"),
            "applicationTags": _choices(query, "applicationTags"),
        }
        between = {
            name: (_number(query, f"{name}Begin", 0), _number(query, f"{name}End", float("inf")))
            for name in ("startedTime", "finishedTime")
        }
        apps = [
            app
            for app in map(self._app, self._snapshot.reports)
            if all(app[name] == value for name, value in exact.items())
            and all(app[name] in values for name, values in among.items() if values)
            and all(low <= app[name] <= high for name, (low, high) in between.items())
        ]
        return {"apps": {"app": apps[: int(_number(query, "limit", len(apps)))]}}

    def app(self) -> View:
        return {"app": self._app(self.report())}

    def app_state(self) -> View:
        return {"state": _state(self.report())}

    def app_queue(self) -> View:
        return {"queue": self._app(self.report())["queue"]}

    def app_statistics(self) -> View:
        counts = Counter((_state(report), _TYPE) for report in self._snapshot.reports)
        items = [
            {"state": state, "type": kind.lower(), "count": counts[state, kind.strip("*") or _TYPE]}
            for state in _choices(self._query, "states", _STATES) or _STATES
            for kind in _choices(self._query, "applicationTypes") or ["*"]
        ]
        return {"appStatInfo": {"statItem": items}}

    def attempts(self) -> View:
        report = self.report()
        masters = self._cluster.applications.get(report.id).history.masters
        attempts = [
            {
                "id": epoch,
                "appAttemptId": f"{report.id.replace('application', 'appattempt')}_{epoch:06}",
                "nodeId": master.node,
                "nodeHttpAddress": self._address_of(master.node),
                "containerId": master.id,
                "logsLink": self._page(report),
                "startTime": _ms(master.allocated_at),
                "finishedTime": _ms(master.ended_at),
            }
            for epoch, master in masters.items()
        ]
        return {"appAttempts": {"appAttempt": attempts}}

    def attempt(self) -> View:
        attempts = self.attempts()["appAttempts"]["appAttempt"]
        return self._named("attempt", attempts, "appAttemptId", "id")

    def containers(self) -> View:
        """As in YARN, those that have not ended."""
        report, is_current = self.report(), not self.attempt()["finishedTime"]
        held = self._cluster.applications.get(report.id).history.containers.values()
        alive = [container for container in held if is_current and container.ended_at is None]
        return {"container": [self._container(container, report) for container in alive]}

    def container(self) -> View:
        return self._named("container", self.containers()["container"], "containerId")

    def report(self) -> ApplicationReport:
        for report in self._snapshot.reports:
            if report.id == self._path["app"]:
                return report
        raise Refused(f"app with id: {self._path['app']} not found")

    def _named(self, what: str, items: list[View], *keys: str) -> View:
        for item in items:
            if any(str(item[key]) == self._path[what] for key in keys):
                return item
        raise Refused(f"{what} with id: {self._path[what]} not found")

    def _page(self, report: ApplicationReport) -> str:
        return f"{self._cluster.address.web_url}/#/app/{report.id}"

    def _address_of(self, node_id: str) -> str:
        nodes = (node for node in self._snapshot.nodes if node.id == node_id)
        return next((_node(node)["nodeHTTPAddress"] for node in nodes), "")

    def _container(self, container: Container, report: ApplicationReport) -> View:
        return {
            "containerId": container.id,
            "containerState": "RUNNING",
            "nodeId": container.node,
            "assignedNodeId": container.node,
            "nodeHttpAddress": self._address_of(container.node),
            "logUrl": self._page(report),
            "startedTime": _ms(container.allocated_at),
            "finishedTime": 0,
            "elapsedTime": _ms(time.time() - container.allocated_at),
        }

    def _app(self, report: ApplicationReport) -> View:
        live = self._snapshot.live.get(report.id)
        held = live.history.containers.values() if live else ()
        has_ended = bool(report.finished_at)
        return {
            "id": report.id,
            "name": report.name,
            "user": login_name(),
            "queue": _QUEUE,
            "clusterId": self._cluster.started_at_ms,
            "state": _state(report),
            "finalStatus": ApplicationReport.State.Name(report.state) if has_ended else "UNDEFINED",
            "progress": 100.0 * (live.progress if live else has_ended),
            "diagnostics": report.diagnostics,
            "applicationType": _TYPE,
            "applicationTags": "",
            "startedTime": _ms(report.submitted_at),
            "finishedTime": _ms(report.finished_at),
            "elapsedTime": _ms((report.finished_at or time.time()) - report.submitted_at),
            "trackingUI": "History" if has_ended else "ApplicationMaster",
            "trackingUrl": self._page(report),
            "amContainerLogs": self._page(report),
            "amHostHttpAddress": self._address_of(report.master_node),
            "allocatedMB": -1 if has_ended else report.used.memory_mb,
            "allocatedVCores": -1 if has_ended else report.used.vcores,
            "runningContainers": -1 if has_ended else sum(c.ended_at is None for c in held),
        }


_READS: dict[str, Callable[[_Call], View]] = {
    "": _Call.info,
    "/info": _Call.info,
    "/metrics": _Call.metrics,
    "/scheduler": _Call.scheduler,
    "/nodes": _Call.nodes,
    "/nodes/{node}": _Call.node,
    "/appstatistics": _Call.app_statistics,
    "/apps": _Call.apps,
    "/apps/{app}": _Call.app,
    "/apps/{app}/state": _Call.app_state,
    "/apps/{app}/queue": _Call.app_queue,
    "/apps/{app}/appattempts": _Call.attempts,
    "/apps/{app}/appattempts/{attempt}": _Call.attempt,
    "/apps/{app}/appattempts/{attempt}/containers": _Call.containers,
    "/apps/{app}/appattempts/{attempt}/containers/{container}": _Call.container,
}


def routes(cluster: Cluster) -> list[web.RouteDef]:
    def reader(read: Callable[[_Call], View]) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            return web.json_response(read(_Call(cluster, await cluster.snapshot(), request)))

        return handle

    async def kill(request: web.Request) -> web.Response:
        try:
            wanted = (await request.json())["state"]
        except (ValueError, KeyError, TypeError):
            wanted = None
        if wanted != "KILLED":
            raise BadRequest('The body must be {"state": "KILLED"}.')
        # YARN may answer 202 and be asked again. Here the application has ended by the answer.
        report = await asyncio.to_thread(cluster.manager.kill, request.match_info["app"])
        return web.json_response({"state": _state(report)})

    reads = [web.get(ROOT + path, reader(read)) for path, read in _READS.items()]
    return [*reads, web.put(ROOT + "/apps/{app}/state", kill)]
