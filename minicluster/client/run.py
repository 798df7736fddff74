"""One submitted DAG, as far as the client has heard of it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence

from minicluster.api.connectors import Sink
from minicluster.api.dag import DAG
from minicluster.api.sinks import CollectSink
from minicluster.client.backend import Application
from minicluster.client.plan import BoundSink, Compiled
from minicluster.client.result import Delivery, Result
from minicluster.fs import blobs
from minicluster.journal.history import STATE_NAMES, DagHistory, DAGStatus
from minicluster.rpc import journal_pb2 as pb
from minicluster.rpc.plan_pb2 import Blob, FaultPlan


class Records:
    """A DAG's serialised records, folded into its history no further than is asked for."""

    def __init__(self, compiled: Compiled) -> None:
        self._plan = compiled.plan
        self._lock = threading.RLock()
        self._unread: list[bytes] = []
        self._history: DagHistory | None = None

    def extend(self, records: Iterable[bytes], *, restart: bool = False) -> None:
        with self._lock:
            if restart:
                self._unread, self._history = [], None
            self._unread.extend(records)

    def history(self) -> DagHistory:
        with self._lock:
            if self._history is None:
                # So that the vertices are known before any master has seen the DAG.
                self._history = DagHistory()
                self._history.apply(pb.Record(dag_submitted=pb.DagSubmitted(plan=self._plan)))
            unread, self._unread = self._unread, []
            for record in unread:
                self._history.apply(pb.Record.FromString(record))
            return self._history

    def status(self) -> DAGStatus:
        with self._lock:
            return self.history().status()


class Run:
    """A session's thread feeds it, and any other may wait on it."""

    # These are set each time the DAG is given to a session.
    application: Application
    number: int
    compiled: Compiled
    records: Records

    def __init__(self, dag: DAG) -> None:
        self.dag = dag
        self.faults: Sequence[FaultPlan] = ()
        self.sessions_tried = 0
        self.sent = False
        self.acknowledged = False
        self.kill_requested = False
        self.waiting = ""  # Why there is no master yet.
        self.outcome: Result | Exception | None = None
        self._changed = threading.Condition()
        # Apart, so that waiting for the end is not woken by each batch of records.
        self.ended = threading.Event()

    def bind(self, application: Application, number: int, compiled: Compiled) -> None:
        self.application, self.number, self.compiled = application, number, compiled
        self.records = Records(compiled)
        self.sent = False

    def receive(self, records: Iterable[bytes], *, restart: bool) -> None:
        self.records.extend(records, restart=restart)
        self.acknowledged = True
        self.set_waiting("")

    def set_waiting(self, reason: str) -> None:
        with self._changed:
            self.waiting = reason
            self._changed.notify_all()

    def wait_until(self, condition: Callable[[], bool], timeout: float | None) -> bool:
        """Also returns, with True, when the DAG ends."""
        with self._changed:
            return self._changed.wait_for(lambda: bool(self.outcome) or condition(), timeout)

    def finish(self, finished: pb.DagFinished, commits: Sequence[pb.CommitFinished]) -> None:
        """Takes the sinks' results out of the staging folder."""
        committed = {commit.sink: commit.result for commit in commits if commit.HasField("result")}
        deliveries = [
            _delivery(sink, sink.resolved, committed.get(index))
            for index, sink in enumerate(self.compiled.sinks)
            if index in committed or isinstance(sink.resolved, CollectSink)
        ]
        self.end(
            Result(
                name=self.compiled.plan.name,
                app_id=self.application.id,
                history_dir=self.application.history_dir,
                state=STATE_NAMES[finished.state],
                diagnostics=finished.diagnostics,
                history=self.records.history,
                deliveries=deliveries,
            )
        )

    def abandon(self, finished: pb.DagFinished, commits: Sequence[pb.CommitFinished] = ()) -> None:
        """End a DAG whose end no master has recorded."""
        record = pb.Record(time=time.time(), dag=self.number, dag_finished=finished)
        self.records.extend([record.SerializeToString()])
        self.finish(finished, commits)

    def end(self, outcome: Result | Exception) -> None:
        with self._changed:
            self.outcome = self.outcome or outcome
            self._changed.notify_all()
        self.ended.set()


def _delivery(sink: BoundSink, collector: Sink, result: Blob | None) -> Delivery:
    try:
        data = None if result is None else collector.gather(blobs.fetch(result))
    except FileNotFoundError:
        data = None  # It went with the application's staging folder.
    return Delivery(sink.name, sink.owner, sink.given, collector.decode, data)
