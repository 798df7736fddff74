"""Run a job for each trial, on clusters and in a scratch folder of its own."""

from __future__ import annotations

import contextlib
import io
import os
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self
from unittest import mock

from minicluster.api.config import Config, master
from minicluster.api.dag import DAG
from minicluster.api.errors import DAGFailed, InputNotFound, MiniClusterError, Refused
from minicluster.cli.targets import drive
from minicluster.fs import filesystem, hdfs
from minicluster.fs.copying import copy_tree
from minicluster.launch.cluster import MiniCluster
from minicluster.testing.module_state import ForgetfulClient
from minicluster.testing.verifying.conditions import Trial
from minicluster.testing.verifying.outcomes import DagRun, Outcome
from minicluster.testing.verifying.rewriting import Rewriter

if TYPE_CHECKING:
    from minicluster.client.client import Client
    from minicluster.client.result import Result

_NODES = 3
_MANY_SLOTS = 32
# Only book-keeping: each task is still held to its own size.
_NODE_MEMORY_MB = 2**24
# A varied run may take this much longer than the clean one before it counts as hanging.
_PATIENCE_S, _PATIENCE_FACTOR, _PATIENCE_PER_TASK_S = 60, 20, 5


class Runner:
    def __init__(
        self,
        build: Callable[[], Any],
        name: str,
        conf: Config,
        ship: Sequence[str],
        seed: int,
        dfs: hdfs.Connect,
    ) -> None:
        self._build = build
        self._name = name
        self._conf = conf
        self._ship = ship
        self._dfs = dfs
        self._fetched: dict[str, str] = {}
        # From before the job is built: a real cluster would not see what `build` sets.
        self._environment = {**os.environ, "PYTHONHASHSEED": str(seed % (2**32 - 1) + 1)}
        self._clusters: dict[tuple[int, int], MiniCluster] = {}
        self._stack = contextlib.ExitStack()
        self._dag: DAG | None = None
        # A job that returns one DAG is built once, so that what `build` draws stays the same.
        self.builds_anew = False

    def __enter__(self) -> Self:
        folder = tempfile.TemporaryDirectory(prefix="minicluster-verify-")
        self._scratch = self._stack.enter_context(folder)
        self._stack.enter_context(hdfs.using(self._dfs))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, trial: Trial, clean: Outcome | None = None) -> Outcome:
        job = self._build() if self._dag is None or self.builds_anew else self._dag
        self._dag = job if isinstance(job, DAG) else None
        outcome = Outcome()
        with contextlib.ExitStack() as stack:
            outputs = stack.enter_context(tempfile.TemporaryDirectory(dir=self._scratch))
            rewriter = Rewriter(trial, outputs, self._conf, self._fetch)
            clients: list[Client] = []

            def run_dag(dag: DAG) -> Result:
                dag.ship(*self._ship)
                dag.verify()
                clients[:] = clients or [stack.enter_context(self._client(trial, dag))]
                return self._run_dag(dag, clients[0], rewriter, outcome, clean)

            if trial.steps:
                # The job has said these things once already.
                stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
                stack.enter_context(warnings.catch_warnings(action="ignore"))
            try:
                if isinstance(job, DAG):
                    run_dag(job)
                else:
                    drive(job, self._name, run_dag)
            except (MiniClusterError, TimeoutError) as error:
                if isinstance(error, Refused) and not trial.steps and not outcome.dags:
                    raise
                if isinstance(error, ConnectionError):
                    raise  # Our cluster's trouble is not the job's.
                outcome.error = error
        return outcome

    def _run_dag(
        self, dag: DAG, client: Client, rewriter: Rewriter, outcome: Outcome, clean: Outcome | None
    ) -> Result:
        number = len(outcome.dags)
        same = clean.dags[number] if clean and number < len(clean.dags) else None
        recording = tempfile.mkdtemp(dir=self._scratch)
        twin = rewriter.rewrite(dag, recording, same)
        timeout = None
        if clean:
            tasks = sum(vertex.tasks for vertex in clean.vertices)
            timeout = _PATIENCE_S + _PATIENCE_FACTOR * round(clean.seconds)
            timeout += _PATIENCE_PER_TASK_S * tasks
        began = time.monotonic()
        try:
            if rewriter.trial.has("one-container-twice"):
                client.run(rewriter.rehearsal(twin), timeout=timeout)
            result = client.run(twin, timeout=timeout, faults=rewriter.take_faults(twin, same))
        except DAGFailed as error:
            outcome.dags.append(DagRun(dag, error.result, recording))
            raise
        outcome.seconds += time.monotonic() - began
        outcome.dags.append(DagRun(dag, result, recording))
        return result

    def _fetch(self, path: str) -> str:
        """A local copy of an input in the user's DFS, which our clusters cannot reach."""
        path = filesystem(path).absolute_pattern(path)
        top = filesystem(path).absolute(re.sub(r"[^/]*[*?[].*", "", path, count=1))
        if top not in self._fetched:
            if not filesystem(top).stat(top):
                raise InputNotFound(f"The input {path} does not exist.")
            copy = os.path.join(tempfile.mkdtemp(dir=self._scratch), os.path.basename(top) or "all")
            copy_tree(top, copy)
            self._fetched[top] = copy
        return os.path.normpath(f"{self._fetched[top]}/{path.removeprefix(top)}")

    @contextlib.contextmanager
    def _client(self, trial: Trial, dag: DAG) -> Iterator[Client]:
        if trial.has("local"):
            with ForgetfulClient.local(conf=self._conf) as client:
                yield client
            return
        alone = trial.is_in_one_container
        settings: dict[str, Any] = {
            master.LOCAL_MODE.name: False,
            master.CONTAINER_REUSE.name: alone,
            master.MASTER_ATTEMPTS.name: 4,
        }
        is_concurrent = any(edge.kind.concurrent for edge in dag.edges)
        slots = _MANY_SLOTS if is_concurrent else 1
        if not is_concurrent:
            # A consumer that starts early would only be preempted, and its container lost.
            settings[master.DAG_SCHEDULER.name] = "DAGSchedulerNaturalOrderControlled"
        if alone:
            settings |= {master.NON_LOCAL_FALLBACK.name: True, master.LOCALITY_DELAY_MS.name: 0}
        cluster = self._cluster(1 if alone else _NODES, slots)
        try:
            with cluster.client(self._conf | Config(settings)) as client:
                yield client
        finally:
            cluster.heal()

    def _cluster(self, nodes: int, slots: int) -> MiniCluster:
        if (nodes, slots) not in self._clusters:
            cluster = MiniCluster(nodes, 1, slots, _NODE_MEMORY_MB, self._conf)
            with mock.patch.dict(os.environ, self._environment, clear=True):
                self._clusters[nodes, slots] = self._stack.enter_context(cluster)
        return self._clusters[nodes, slots]
