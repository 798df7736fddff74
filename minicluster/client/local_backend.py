"""The backend for local mode: each master is a thread of this process, in a temporary folder."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from minicluster.api.config import Config, master
from minicluster.api.dag import DAG
from minicluster.api.errors import ClusterUnreachable
from minicluster.api.hosting import ContainerContext
from minicluster.api.loading import load
from minicluster.client.backend import Ending, Link
from minicluster.fs import scratch
from minicluster.rpc import tokens
from minicluster.rpc.resource_manager_pb2 import ApplicationReport, Resources
from minicluster.rpc.session_pb2 import MasterSpec

_LOCAL_MASTER = "am.backends.local:LocalMaster"
# A master that is stuck in a plugin's hook cannot be killed, only left.
_KILL_TIMEOUT_S = 5.0


class LocalBackend:
    def __init__(self, *, network: bool) -> None:
        self._network = network
        # As in Tez: with few slots, a consumer that starts early would only be preempted.
        controlled = {master.DAG_SCHEDULER.name: "DAGSchedulerNaturalOrderControlled"}
        self.conf = Config(controlled)
        self._folder = tempfile.mkdtemp(prefix="minicluster-local-")
        self._remove_folder = weakref.finalize(self, shutil.rmtree, self._folder, True)

    def warn_about(self, dag: DAG, conf: Config) -> None:
        for vertex in dag.vertices.values():
            own = conf | dag.conf | vertex.conf
            ignored = {
                "its memory limit": vertex.memory_mb,
                "its vcores": (vertex.vcores or 0) > 1,
                "its location hints": vertex.hints,
                "a fresh interpreter": own[master.CONTAINER_LAUNCH] == "spawn",
                "its env in os.environ, only in ctx.env, while tasks run side by side": (
                    vertex.env and conf[master.LOCAL_SLOTS] > 1
                ),
            }
            for what in [what for what, is_set in ignored.items() if is_set]:
                message = f"Local mode cannot give vertex {vertex.name!r} {what}."
                warnings.warn(f"{message} Run on a MiniCluster to test that.", stacklevel=4)

    def check_room(self, what: str, task: Resources, conf: Config) -> None:
        """Any task takes one slot."""

    def start(self, name: str, conf: Config, task: Resources | None) -> LocalApplication:
        id = f"local_{time.time_ns()}"
        folders: dict[str, Any] = {
            f"{use}_dir": os.path.join(self._folder, id, use)
            for use in ("work", "local", "staging", "history")
        }
        for folder in folders.values():
            os.makedirs(folder)
        host = ContainerContext(
            id=f"container_{id}_master",
            app_id=id,
            epoch=1,
            node="local",
            memory_mb=conf[master.MASTER_MEMORY_MB],
            vcores=0,
            resource_manager="",
            services={},
            app_secret=tokens.new_secret(),
            payload=MasterSpec(name=name, conf_json=conf.to_json()).SerializeToString(),
            **folders,
        )
        return LocalApplication(host, load(_LOCAL_MASTER)(host, network=self._network))

    def close(self) -> None:
        self._remove_folder()


class LocalApplication:
    def __init__(self, host: ContainerContext, local_master: Any) -> None:
        self.id = host.app_id
        self.staging_dir = host.staging_dir
        self.history_dir = host.history_dir
        self._host = host
        self._master = local_master
        self._link: Any = None
        self._ending: Ending | None = None
        self._over = threading.Event()
        threading.Thread(target=self._clean_up_after_master, name=self.id, daemon=True).start()

    def _clean_up_after_master(self) -> None:
        finish = self._master.wait()
        scratch.sweep(self.staging_dir)
        for folder in (self._host.work_dir, self._host.local_dir, self.staging_dir):
            shutil.rmtree(folder, ignore_errors=True)
        self._ending = Ending(ApplicationReport.State.Name(finish.state), finish.diagnostics)
        self.forget()

    def next_link(self, on_waiting: Callable[[str], None]) -> Link | Ending:
        if self._link is None:
            link: Link = self._connect()
            self._link = link
            if not self._over.is_set():
                return link
            link.close()
        self._over.wait()
        if self._ending is None:
            raise ClusterUnreachable(f"The client no longer follows {self.id}.")
        return self._ending

    def _connect(self) -> Any:
        if not self._master.address:
            return self._master.attach()
        from minicluster.client.link import GrpcLink

        return GrpcLink(self._master.address, tokens.issue(self._host.app_secret, tokens.CLIENT))

    def kill(self) -> None:
        self._master.kill()
        if not self._over.wait(_KILL_TIMEOUT_S):
            self.forget()

    def forget(self) -> None:
        self._over.set()
        if self._link:
            self._link.interrupt()
