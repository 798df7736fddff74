"""The client: it checks DAGs, starts applications for them, and hands out their results."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from minicluster.api.config import Config, master, scopes
from minicluster.api.dag import DAG
from minicluster.api.errors import (
    ClusterUnreachable,
    DAGFailed,
    InvalidConfig,
    InvalidDAG,
    MiniClusterError,
    Refused,
)
from minicluster.api.loading import SIBLING_PACKAGES, check_not_hidden
from minicluster.client.backend import Backend
from minicluster.client.handle import DAGHandle
from minicluster.client.plan import Staging, compile_plan, task_size
from minicluster.client.result import Result
from minicluster.client.run import Run
from minicluster.client.session import Session
from minicluster.fs import hdfs
from minicluster.rpc.resource_manager_pb2 import Resources

if TYPE_CHECKING:
    from minicluster.faults import Fault
    from minicluster.launch.state import ClusterAddress

# Each try needs a session to have ended just then, so more would mean a timeout of about zero.
_MAX_SESSIONS_PER_DAG = 3


class Client:
    """Runs DAGs. It is synchronous, and any number of threads may share it.

    It keeps one application master for all its DAGs, which run in the order submitted, unless
    `tez.am.mode.session` is false. Use it in a `with`, or call `close`.
    """

    def __init__(
        self,
        backend: Backend,
        conf: Config,
        name: str | None = None,
        dfs: hdfs.Connect | None = None,
    ) -> None:
        """`name` is for its applications. Without one, a session's master starts right away."""
        self.conf = backend.conf | conf
        self._backend = backend
        self._name = name
        self._dfs = dfs
        self._keeps_session = self.conf[master.SESSION]
        self._lock = threading.RLock()
        self._sessions: list[Session] = []
        self._closed = False
        if self._keeps_session and name is None:
            try:
                self._session("session", None)
            except BaseException:
                backend.close()
                raise

    @classmethod
    def at(
        cls,
        address: ClusterAddress,
        conf: Mapping[str, Any] | None = None,
        *,
        app_name: str | None = None,
    ) -> Self:
        """With an `app_name`, no application starts until there is a DAG for it."""
        from minicluster.client.cluster_backend import ClusterBackend

        checked = Config.check(conf)
        backend = ClusterBackend(address)
        if (backend.conf | checked)[master.LOCAL_MODE]:
            backend.close()
            return cls._local(backend.conf | checked, True, app_name)
        scopes.warn_if_too_late(checked, "client", backend.conf)
        return cls(backend, checked, app_name, lambda: hdfs.of_cluster(address))

    @classmethod
    def local(cls, network: bool = True, conf: Mapping[str, Any] | None = None) -> Self:
        """Tez's local mode: the master and the tasks are threads of this process.

        The client reaches the master over loopback gRPC, or directly if `network` is false.
        """
        if not isinstance(network, bool):
            raise InvalidConfig(
                "The first argument of Client.local is `network`. Write conf={...}."
            )
        return cls._local(Config.check(conf), network, None)

    @classmethod
    def _local(cls, conf: Config, network: bool, app_name: str | None) -> Self:
        from minicluster.client.local_backend import LocalBackend

        network = network and not conf[master.LOCAL_WITHOUT_NETWORK]
        return cls(LocalBackend(network=network), conf, app_name)

    @classmethod
    def connect(cls, name: str = "default", conf: Mapping[str, Any] | None = None) -> Self:
        """A client of the cluster that `minicluster start` started."""
        from minicluster.launch.state import find_cluster

        if (checked := Config.check(conf))[master.LOCAL_MODE]:
            return cls._local(checked, True, None)
        return cls.at(find_cluster(name), conf)

    @classmethod
    def ray(
        cls, address: str, conf: Mapping[str, Any] | None = None, *, app_name: str | None = None
    ) -> Self:
        """A client of the running Ray cluster at "host:port" or "auto", on one of its nodes."""
        from minicluster.on_ray import connection

        if (checked := Config.check(conf))[master.LOCAL_MODE]:
            return cls._local(checked, True, app_name)
        connection.require_ray()
        from minicluster.client.ray_backend import RayBackend

        return cls(RayBackend(address, checked), checked, app_name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(
        self, dag: DAG, *, timeout: float | None = None, faults: Iterable[Fault] = ()
    ) -> Result:
        """Run a DAG to its end. Raises DAGFailed unless it succeeds.

        After `timeout` seconds, or on Ctrl-C, the DAG is killed before the error is raised.
        """
        __tracebackhide__ = True  # Under pytest, the task's traceback is the one to read.
        handle = self.submit(dag, faults=faults)
        try:
            result = handle.wait(timeout)
        except BaseException:
            handle.kill()
            raise
        if result.state != "SUCCEEDED":
            raise DAGFailed(result)
        return result

    def submit(self, dag: DAG, *, faults: Iterable[Fault] = ()) -> DAGHandle:
        """Start a DAG, or queue it behind earlier ones. Raises Refused if it cannot be run."""
        if not isinstance(dag, DAG):
            raise InvalidDAG(f"A client runs a DAG, not {dag!r}.")
        scopes.warn_if_too_late(dag.conf, "DAG", self.conf)
        in_force = self.conf | dag.conf
        for vertex in dag.vertices.values():
            scopes.warn_if_too_late(vertex.conf, "vertex", in_force)
        self._backend.warn_about(dag, self.conf)
        run = Run(dag)
        if faults:
            from minicluster.client.fault_plans import plan_faults

            run.faults = plan_faults(faults, dag, self._backend)
        if not self._place(run):
            raise ClusterUnreachable(
                f"{_MAX_SESSIONS_PER_DAG} applications in a row ended before they could take DAG "
                f"{dag.name!r}. See `minicluster apps`, and {master.SESSION_TIMEOUT_S.name}."
            )
        return DAGHandle(run, self._kill)

    def prewarm(self, containers: int) -> int:
        """Start containers for the next DAG. Returns how many are held: fewer, if fewer fit."""
        if not self._keeps_session:
            raise Refused(f"Only a session keeps containers, and {master.SESSION.name} is false.")
        if containers < 0:
            raise ValueError(f"Cannot prewarm {containers} containers.")
        for _ in range(_MAX_SESSIONS_PER_DAG):
            if (held := self._session("session", None).prewarm(containers)) is not None:
                return held
        raise ClusterUnreachable("The session ended before it had its containers.")

    def close(self) -> None:
        """Kill the DAGs that have not finished, and end the client's applications."""
        with contextlib.ExitStack() as stack:
            stack.callback(self._backend.close)
            for session in self._take_sessions():
                stack.callback(session.close)

    def detach(self) -> None:
        """Close the client, but leave its DAGs to finish. Waits until a master has each."""
        if not getattr(self._backend, "outlives_client", True):
            raise Refused("On Ray a job ends with its client, so it cannot be detached.")
        for session in list(self._sessions):
            for run in session.runs:
                DAGHandle(run, self._kill).wait_accepted()
        for session in self._take_sessions():
            session.detach()
        self._backend.close()

    def _take_sessions(self) -> list[Session]:
        with self._lock:
            self._closed = True
            sessions, self._sessions = self._sessions, []
            return sessions

    def _session(self, name: str, task: Resources | None) -> Session:
        with self._lock:
            self._check_open()
            self._sessions = [session for session in self._sessions if session.active]
            if self._keeps_session and self._sessions and not self._sessions[-1].ended:
                return self._sessions[-1]
            application = self._backend.start(self._name or name, self.conf, task)
            session = Session(application, self.conf, on_expired=self._place)
            self._sessions.append(session)
            return session

    def _check_open(self) -> None:
        if self._closed:
            raise ClusterUnreachable("This client is closed. Make a new one.")

    def _place(self, run: Run) -> bool:
        """Give the DAG to a session, trying a new one if that has just ended."""
        with self._lock:
            self._check_open()
            task = self._largest_task(run.dag)
            while run.sessions_tried < _MAX_SESSIONS_PER_DAG:
                run.sessions_tried += 1
                if self._try_session(run, task):
                    return True
            return False

    def _largest_task(self, dag: DAG) -> Resources | None:
        """Raises Unschedulable if any fits no node."""
        conf = self.conf | dag.conf
        sizes = []
        for vertex in dag.vertices.values():
            sizes.append(task_size(vertex, conf))
            self._backend.check_room(f"Vertex {vertex.name!r}", sizes[-1], self.conf)
        return max(sizes, key=lambda size: (size.memory_mb, size.vcores), default=None)

    def _try_session(self, run: Run, task: Resources | None) -> bool:
        # Not before it is needed, so that a DAG that is refused starts no application.
        for package in SIBLING_PACKAGES:
            check_not_hidden(package)  # Or tasks would get our module in place of the user's.
        chosen: list[Session] = []

        def session() -> Session:
            if not chosen:
                chosen.append(self._session(run.dag.name, task))
            return chosen[0]

        def staging() -> Staging:
            return session().staging()

        try:
            with hdfs.using(self._dfs):
                compiled = compile_plan(run.dag, self.conf, staging)
        except BaseException as error:
            had_ended = any(session.withdraw() for session in chosen)
            if not isinstance(error, OSError) or isinstance(error, MiniClusterError):
                raise
            if had_ended:
                return False
            place = f" while staging it in {chosen[0].application.staging_dir}" if chosen else ""
            raise Refused(f"Cannot submit DAG {run.dag.name!r}: {error}{place}.") from error
        compiled.plan.faults.extend(run.faults)
        return session().submit(run, compiled)

    def _kill(self, run: Run) -> None:
        run.kill_requested = True
        for session in list(self._sessions):
            if session.application is run.application:
                session.kill(run)
