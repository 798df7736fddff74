"""The backend for Ray: it checks that the nodes can run our jobs, and starts applications."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Iterator

from minicluster.api.config import Config, cluster, locality, master
from minicluster.api.dag import DAG, all_sinks
from minicluster.api.errors import InvalidConfig, Refused, Unschedulable
from minicluster.api.hosting import ContainerContext
from minicluster.api.sinks import FolderSink
from minicluster.api.sources import FileSource
from minicluster.client.cluster_backend import fits
from minicluster.fs import filesystem, is_url
from minicluster.fs.inputs import InputPath
from minicluster.fs.outputs import Destination
from minicluster.launch.history import ApplicationRecord
from minicluster.launch.starter import new_run
from minicluster.on_ray import helpers
from minicluster.on_ray.application import RayApplication
from minicluster.on_ray.connection import connected
from minicluster.on_ray.nodes import Nodes, SharedPath
from minicluster.rpc import tokens
from minicluster.rpc.resource_manager_pb2 import Resources
from minicluster.rpc.session_pb2 import MasterSpec

_SHARED = "a folder that every node mounts at the same path, or a URL such as s3://bucket/folder"
_MARK = "mark"


class RayBackend:
    conf = Config()
    outlives_client = False

    def __init__(self, address: str, conf: Config) -> None:
        self._numbers = itertools.count(1)
        self._applications: list[RayApplication] = []
        with contextlib.ExitStack() as stack:
            self._head = stack.enter_context(connected(address))
            with new_run("") as (self._run, lock):
                self._staging = _folder(conf, cluster.STAGING_DIR.name) or str(self._run.path)
                self._staging += f"/minicluster-{os.urandom(8).hex()}"
                places = str(self._run.state.path), self._run.stamp, self._staging
                limits = helpers.node_settings(conf)
                janitor = helpers.start(helpers.tidy_after_client, *places, limits, keep=[lock])
            stack.callback(helpers.finish, janitor)
            self._journals = _folder(conf, locality.JOURNAL_DIR.name)
            cure = f"Set {cluster.STAGING_DIR.name} to {_SHARED}."
            mark = _leave_mark(self._staging, cluster.STAGING_DIR.name)
            required = [SharedPath(mark, f"the staging folder {self._staging}", cure)]
            if self._journals:
                key = locality.JOURNAL_DIR.name
                mark = _leave_mark(self._journals, key, f".{os.path.basename(self._staging)}")
                stack.callback(filesystem(mark.path).remove, mark.path)
                required.append(SharedPath(mark, self._journals, f"Set {key} to {_SHARED}."))
            self._nodes = Nodes(conf, self._run, required)
            stack.callback(self._nodes.close)
            self._closing = stack.pop_all()

    def warn_about(self, dag: DAG, conf: Config) -> None:
        """Refuses a source or sink that a node does not see."""
        # What is wrong for the client too is refused, in better words, when it is resolved.
        with contextlib.ExitStack() as marks, contextlib.suppress(OSError):
            if paths := list(_paths_of(dag, marks)):
                self._nodes.check_seen(paths)

    def check_room(self, what: str, task: Resources, conf: Config) -> None:
        master_mb = conf[master.MASTER_MEMORY_MB]
        nodes = self._nodes.table.running.values()
        sizes = [Resources(memory_mb=node.memory_mb, vcores=node.vcores) for node in nodes]
        if sizes and not fits(task, master_mb, sizes):
            largest = max(sizes, key=lambda size: (size.memory_mb, size.vcores))
            raise Unschedulable(
                f"{what} needs {task.memory_mb} MB and {task.vcores} CPU(s) per task, and the "
                f"master {master_mb} MB, but the largest Ray node offers {largest.memory_mb} MB "
                f"and {largest.vcores} CPU(s). Lower its memory_mb or vcores, or add a larger node."
            )

    def start(self, name: str, conf: Config, task: Resources | None) -> RayApplication:
        self.check_room("A task", task or Resources(memory_mb=1, vcores=1), conf)
        id = f"application_{self._run.stamp}_{next(self._numbers):04}"
        history_dir, staging_dir = self._run.state.history / id, f"{self._staging}/{id}"
        history_dir.mkdir(0o700)
        _leave_mark(staging_dir, cluster.STAGING_DIR.name)  # An object store has no empty folders.
        record = ApplicationRecord(id, str(history_dir), name, "", time.time())
        record.write()
        host = ContainerContext(
            id="",
            app_id=id,
            epoch=0,
            node="",
            memory_mb=conf[master.MASTER_MEMORY_MB],
            vcores=0,
            work_dir="",
            local_dir="",
            staging_dir=staging_dir,
            history_dir=str(history_dir),
            resource_manager=self._head,
            services={},
            app_secret=tokens.application_secret(self._nodes.token, id),
            payload=MasterSpec(name=name, conf_json=conf.to_json()).SerializeToString(),
            tls=self._nodes.tls,
        )
        journal_dir = f"{self._journals}/{id}" if self._journals else f"{staging_dir}/journal"
        application = RayApplication(host, conf, journal_dir, record, self._nodes)
        self._applications = [a for a in self._applications if not a.has_ended] + [application]
        return application

    def close(self) -> None:
        with self._closing:
            while self._applications:
                self._applications.pop().kill()


def _absolute(path: str) -> str:
    if path.lower().startswith("hdfs:"):
        raise Refused(f"{path} is on a mini cluster, which Ray cannot reach. Use {_SHARED}.")
    return filesystem(path).absolute(path)


def _folder(conf: Config, key: str) -> str:
    return _absolute(conf[key]) if conf[key] else ""


def _leave_mark(folder: str, key: str, name: str = _MARK) -> InputPath:
    files = filesystem(folder)
    try:
        files.make_folder(folder, parents=True)
        if not is_url(folder) and name == _MARK:
            os.chmod(folder, 0o700)  # It will hold code that the nodes run.
        files.write(f"{folder}/{name}", b"")
    except OSError as error:
        raise InvalidConfig(f"Cannot write to {folder}: {error.strerror}. Check {key}.") from None
    return InputPath(f"{folder}/{name}")


def _paths_of(dag: DAG, marks: contextlib.ExitStack) -> Iterator[SharedPath]:
    """For a sink, a new file beside it: a node may have a folder of its own by the same name."""
    for vertex in dag.vertices.values():
        for source in vertex.sources.values():
            for given in source.paths if isinstance(source, FileSource) else ():
                what = f"the input {_absolute(given)}"
                yield SharedPath(InputPath.locate(given), what, f"Put it in {_SHARED}.")
    for _, _, sink in all_sinks(dag):
        if isinstance(sink, FolderSink):
            path = _absolute(sink.path)
            mark = Destination.locate(path, False).scratch
            filesystem(mark).write(mark, b"")
            marks.callback(filesystem(mark).remove, mark)
            what = f"the folder of the output {path}"
            yield SharedPath(InputPath(mark), what, f"Write to {_SHARED}.")
