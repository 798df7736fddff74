"""What `Client.submit` returns."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from minicluster.api.debugging import a_thread_is_in_the_debugger
from minicluster.api.errors import DAGFailed
from minicluster.client.result import Result, vertex_named
from minicluster.client.run import Run
from minicluster.journal.history import DAGStatus

# A caller that has waited this long is told if nothing can run.
_NOTICE_S = 10.0
# A timeout shorter than this is a caller looking in, and fires even during a breakpoint.
_POLL_S = 0.5
_log = logging.getLogger("minicluster")


class DAGHandle:
    """A submitted DAG. Any thread may use it."""

    def __init__(self, run: Run, kill: Callable[[Run], None]) -> None:
        self._run = run
        self._kill = kill
        self._logged = ""

    def __repr__(self) -> str:
        return f"<DAG {self.name!r} in {self.app_id}>"

    @property
    def name(self) -> str:
        return self._run.compiled.plan.name

    @property
    def app_id(self) -> str:
        return self._run.application.id

    @property
    def accepted(self) -> bool:
        """Whether a master has the DAG, and would finish it without this client."""
        return self._run.acknowledged

    def status(self) -> DAGStatus:
        """Its state, each vertex's progress, and why it waits if it does."""
        self._raise_if_lost()
        status = self._run.records.status()
        waiting = "" if self._run.outcome else self._run.waiting or status.waiting
        return status._replace(waiting=waiting)

    def wait(self, timeout: float | None = None) -> Result:
        """The result, in any final state. After a TimeoutError the DAG still runs."""
        allowed = math.inf if timeout is None else timeout
        deadline = time.monotonic() + allowed
        while not self._run.ended.wait(min(deadline - time.monotonic(), _NOTICE_S)):
            if allowed >= _POLL_S and a_thread_is_in_the_debugger():
                deadline = time.monotonic() + allowed
            elif time.monotonic() >= deadline:
                raise self._timed_out(f"has not finished after {timeout:g} s")
            self._log_if_stalled()
        self._raise_if_lost()
        assert isinstance(self._run.outcome, Result)
        return self._run.outcome

    def wait_accepted(self, timeout: float | None = None) -> None:
        """Wait until a master has the DAG, or it has ended."""
        if not self._run.wait_until(lambda: self.accepted, timeout):
            raise self._timed_out(f"has reached no master after {timeout:g} s")
        self._raise_if_lost()

    def wait_for(
        self, vertex: Any, succeeded: int | None = None, timeout: float | None = None
    ) -> DAGStatus:
        """Wait until that many of the vertex's tasks have succeeded: by default, all.

        Raises DAGFailed if the DAG fails or is killed first.
        """

        def reached() -> bool:
            progress = vertex_named(self.status().vertices, vertex)
            if succeeded is None:
                return progress.state == "SUCCEEDED"
            return progress.succeeded >= succeeded

        goal = f"{'all' if succeeded is None else succeeded} tasks of {vertex!r}"
        if not self._run.wait_until(reached, timeout):
            raise self._timed_out(f"has not finished {goal} after {timeout:g} s")
        if self._run.outcome and not reached():
            if (result := self.wait()).state != "SUCCEEDED":
                raise DAGFailed(result)
            done = vertex_named(self.status().vertices, vertex).succeeded
            raise ValueError(f"Waited for {goal}, but the DAG succeeded with only {done}.")
        return self.status()

    def kill(self) -> None:
        """Returns once the DAG has ended. The session stays usable."""
        self._kill(self._run)

    def _log_if_stalled(self) -> None:
        status = self.status()
        stalled = not any(vertex.running for vertex in status.vertices.values())
        if stalled and status.waiting not in ("", self._logged):
            self._logged = status.waiting
            _log.warning("DAG %r is waiting: %s", self.name, status.waiting)

    def _raise_if_lost(self) -> None:
        if isinstance(self._run.outcome, Exception):
            raise self._run.outcome

    def _timed_out(self, problem: str) -> TimeoutError:
        status = self.status()
        progress = ", ".join(
            f"{name} {vertex.succeeded}/{'?' if vertex.parallelism is None else vertex.parallelism}"
            for name, vertex in status.vertices.items()
        )
        text = f"DAG {self.name!r} {problem} (tasks done: {progress}). {status.waiting}"
        return TimeoutError(text.strip())
