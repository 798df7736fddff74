"""The backend for a cluster: masters run in containers, and its resource manager tracks them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from minicluster.api.config import Config, locality, master, testing
from minicluster.api.errors import (
    ClusterUnreachable,
    InvalidConfig,
    MiniClusterError,
    Unschedulable,
)
from minicluster.client.backend import Ending
from minicluster.client.link import GrpcLink
from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.dfs import paths
from minicluster.fs import filesystem, hdfs
from minicluster.rpc import tokens
from minicluster.rpc.resource_manager_pb2 import (
    ApplicationReport,
    ApplicationSpec,
    LaunchSpec,
    Resources,
)
from minicluster.rpc.session_pb2 import MasterSpec

if TYPE_CHECKING:
    from minicluster.api.dag import DAG
    from minicluster.launch.state import ClusterAddress

MASTER_ENTRY = "am.main:main"
# A master whose link has ended is killed, unless the resource manager hears of its end by then.
_ORPHAN_TIMEOUT_S = 30
_LAST_REPORT_TIMEOUT_S = 1
_LIVE = (ApplicationReport.ACCEPTED, ApplicationReport.RUNNING)


class ClusterBackend:
    def __init__(self, address: ClusterAddress) -> None:
        self._manager = ResourceManagerClient(address)
        try:
            self._cluster = self._manager.describe()
        except BaseException:
            self._manager.close()
            raise
        self.conf = Config.from_json(self._cluster.conf_json)
        if coverage := os.environ.get(testing.COVERAGE_VARIABLE):
            self.conf |= Config({testing.COVERAGE.name: coverage})
        self.supervisor = address.control

    def node_ids(self) -> list[str]:
        return [node.id for node in self._manager.describe().nodes]

    def warn_about(self, dag: DAG, conf: Config) -> None:
        """A cluster honours everything."""

    def check_room(self, what: str, task: Resources, conf: Config) -> None:
        master_mb = conf[master.MASTER_MEMORY_MB]
        if not fits(task, master_mb, self._sizes()):
            self._cluster = self._manager.describe()  # A node may have been added.
            if not fits(task, master_mb, self._sizes()):
                raise Unschedulable(_no_room(what, task, master_mb, self._sizes()))

    def start(self, name: str, conf: Config, task: Resources | None) -> ClusterApplication:
        if journal_dir := conf[locality.JOURNAL_DIR]:
            self._make_journal_dir(journal_dir)
        master_mb = conf[master.MASTER_MEMORY_MB]
        if task is None:
            task = Resources(memory_mb=conf[master.TASK_MEMORY_MB], vcores=conf[master.TASK_VCORES])
            if not fits(task, master_mb, self._sizes()):
                # Its vertices will have to ask for less.
                task = Resources(memory_mb=1, vcores=1)
                self.check_room("A task", task, conf)
        launch = LaunchSpec(
            entry=MASTER_ENTRY,
            payload=MasterSpec(name=name, conf_json=conf.to_json()).SerializeToString(),
            preload=[MASTER_ENTRY.partition(":")[0]],
            spawn=conf[master.CONTAINER_LAUNCH] == "spawn",
            silence_limit_ms=conf[master.MASTER_EXPIRY_MS],
        )
        spec = ApplicationSpec(
            name=name,
            master=launch,
            master_resources=Resources(memory_mb=master_mb),
            task_resources=task,
            max_attempts=conf[master.MASTER_ATTEMPTS],
        )
        return ClusterApplication(self._manager, self._manager.submit(spec))

    def close(self) -> None:
        self._manager.close()

    def _make_journal_dir(self, path: str) -> None:
        if filesystem(path).is_object_store:
            return
        problem = f"{locality.JOURNAL_DIR.name} must be an hdfs:/// folder, and {path!r} is none"
        if not paths.is_url(path):
            raise InvalidConfig(f"{problem}.")
        try:
            hdfs.of_cluster(self._manager.address).mkdir(path)
        except (FileExistsError, NotADirectoryError):
            raise InvalidConfig(f"{problem}: a file is in the way.") from None

    def _sizes(self) -> list[Resources]:
        return [node.capacity for node in self._cluster.nodes]


def fits(task: Resources, master_mb: int, nodes: Sequence[Resources]) -> bool:
    """Whether some placement of the master leaves room for the task."""
    hosts = [index for index, node in enumerate(nodes) if node.memory_mb >= master_mb]
    return bool(hosts) and any(
        node.vcores >= task.vcores
        and node.memory_mb >= task.memory_mb + (master_mb if hosts == [index] else 0)
        for index, node in enumerate(nodes)
    )


def _no_room(what: str, task: Resources, master_mb: int, nodes: Sequence[Resources]) -> str:
    largest = max(nodes, key=lambda node: (node.memory_mb, node.vcores), default=Resources())
    if largest.memory_mb <= master_mb and not fits(Resources(memory_mb=1), master_mb, nodes):
        return (
            f"The application master needs {master_mb} MB and room for a task, but the largest "
            f"node has {largest.memory_mb} MB. Lower {master.MASTER_MEMORY_MB.name}, or start the "
            "cluster with more memory_mb."
        )
    beside = f", of which the application master takes {master_mb} MB" if len(nodes) == 1 else ""
    if task.vcores > largest.vcores:
        size, key, needed = "vcores", master.TASK_VCORES, task.vcores
    else:
        size, key, needed = "memory_mb", master.TASK_MEMORY_MB, task.memory_mb
        needed += master_mb if beside else 0
    return (
        f"{what} needs {task.memory_mb} MB and {task.vcores} vcore(s) per task, but the largest "
        f"node has {largest.memory_mb} MB and {largest.vcores} vcore(s){beside}. Lower its {size} "
        f"(by default {key.name}), or start the cluster with {size}={needed}."
    )


class ClusterApplication:
    """A thread of its own watches it, so that a link to a superseded master is cut."""

    def __init__(self, manager: ResourceManagerClient, report: ApplicationReport) -> None:
        self.id = report.id
        self.staging_dir = report.staging_dir
        self.history_dir = report.history_dir
        self._manager = manager
        secret = tokens.application_secret(manager.address.token, report.id)
        self._token = tokens.issue(secret, tokens.CLIENT)
        self._changed = threading.Condition()
        self._report = report
        self._error: MiniClusterError | None = None
        self._link: GrpcLink | None = None
        self._linked_epoch = 0
        self._watch = manager.watch(report.id)
        self._watcher = threading.Thread(target=self._follow, name=f"{self.id} watch", daemon=True)
        self._watcher.start()

    def next_link(self, on_waiting: Callable[[str], None]) -> GrpcLink | Ending:
        seen = None
        while True:
            with self._changed:
                orphaned = self._link if seen and self._is_linked_master(seen) else None
                news = self._changed.wait_for(
                    lambda: self._report is not seen or self._error,  # noqa: B023
                    _ORPHAN_TIMEOUT_S if orphaned else None,
                )
                seen = self._report
                if seen.state not in _LIVE:
                    return Ending(ApplicationReport.State.Name(seen.state), seen.diagnostics)
                if self._error:
                    raise self._error
                if seen.state == ApplicationReport.RUNNING and seen.epoch > self._linked_epoch:
                    self._linked_epoch = seen.epoch
                    tls = self._manager.address.tls
                    self._link = GrpcLink(seen.master_address, self._token, tls)
                    return self._link
            if orphaned and not news:
                self.kill()
                return Ending("FAILED", f"The link to its master broke ({orphaned.problem()}).")
            if seen.state == ApplicationReport.ACCEPTED:
                on_waiting(seen.diagnostics)

    def kill(self) -> None:
        self._manager.kill(self.id)

    def forget(self) -> None:
        self._fail(ClusterUnreachable(f"The client no longer follows {self.id}."))
        if self._report.state not in _LIVE:
            self._watcher.join(_LAST_REPORT_TIMEOUT_S)  # gRPC frees only a call read to its end.
        self._watch.cancel()
        self._watcher.join()

    def _is_linked_master(self, report: ApplicationReport) -> bool:
        return report.state == ApplicationReport.RUNNING and report.epoch == self._linked_epoch

    def _follow(self) -> None:
        try:
            for report in self._watch:
                with self._changed:
                    self._report = report
                    self._changed.notify_all()
                    # What it had yet to say comes from the next master, or from the journal.
                    if self._link and not self._is_linked_master(report):
                        self._link.interrupt()
            self._fail(ClusterUnreachable(f"The cluster stopped while {self.id} was running."))
        except MiniClusterError as error:
            self._fail(error)

    def _fail(self, error: MiniClusterError) -> None:
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()
            if self._link:
                self._link.interrupt()
