"""Applications opened from their history folders, and kept current while they run."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from minicluster.api.errors import Refused
from minicluster.journal.application import ApplicationHistory, first_dag_name
from minicluster.journal.file import UnreadableJournal
from minicluster.journal.history import DagHistory
from minicluster.launch import state
from minicluster.launch.layout import StateDir

_ENDED_KEPT_OPEN = 4
# Some 4,000 attempts a second. To follow more would take CPU time that the job would miss.
_RACING_BYTES_PER_S = 500_000


class Application:
    """The resource manager's record of it, and the history in its journal."""

    def __init__(self, history_dir: str) -> None:
        self.history_dir = history_dir
        self.history = ApplicationHistory(history_dir)
        self.notice = ""  # Says so if the journal is not whole.
        self.is_over = False
        self.refresh()

    def refresh(self) -> None:
        if self.is_over:
            return
        # The record first: if that has ended, nothing more will be added to the journal.
        record = state.application_at(Path(self.history_dir))
        history = self.history
        history.refresh()
        if record is None:
            if not history.epoch:
                raise Refused(f"{self.history_dir} holds no application's journal.")
            began = min((master.allocated_at for master in history.masters.values()), default=0)
            ending = history.state or "UNKNOWN"
            record = state.ApplicationRecord(
                history.id, self.history_dir, history.name, "", began, ending
            )
        self.record, self.now = record, time.time()
        self._measured = time.monotonic(), history.reader.size_bytes()
        if record.state != "RUNNING":
            self.is_over, self.now = True, record.finished_at or history.last_time
            self.notice = history.conclude(record.state, record.diagnostics, self.now)

    def is_racing(self) -> bool:
        """Whether its journal has grown too fast to follow, since this was last asked."""
        if self.is_over:
            return False
        then, before = self._measured
        now, size_bytes = self._measured = time.monotonic(), self.history.reader.size_bytes()
        return size_bytes - before > _RACING_BYTES_PER_S * (now - then)

    def dag(self, number: int) -> DagHistory:
        if number not in self.history.dags:
            known = ", ".join(map(str, self.history.dags)) or "none"
            raise Refused(f"{self.record.id} has no DAG {number}. It has: {known}.")
        return self.history.dags[number]

    def dags(self, only: int | None = None) -> list[DagHistory]:
        return list(self.history.dags.values()) if only is None else [self.dag(only)]

    @property
    def progress(self) -> float:
        """Of the DAG that runs, or else the last, from 0 to 1."""
        if not (dags := self.dags()):
            return 0
        vertices = next((dag for dag in dags if dag.finished_at is None), dags[-1]).by_index
        shares = [
            1 if v.state == "SUCCEEDED" else len(v.winners) / (v.parallelism or 1) for v in vertices
        ]
        return sum(shares) / len(shares)


class Applications:
    """Those of a state directory. A journal is read once, however often it is looked at."""

    def __init__(self, state_dir: StateDir) -> None:
        self.state_dir = state_dir
        self._open: dict[str, Application] = {}  # The most recently used last.
        self._first_dags: dict[str, str] = {}

    def first_dags(self, records: Iterable[state.ApplicationRecord]) -> Mapping[str, str]:
        """The names so far, by id. Those of applications not among `records` are forgotten."""
        known, self._first_dags = self._first_dags, {}
        for record in records:
            name = known.get(record.id)
            if name is None:
                with contextlib.suppress(UnreadableJournal, OSError):
                    name = first_dag_name(record.history_dir)
            if name or record.state != "RUNNING":
                self._first_dags[record.id] = name or ""
        return self._first_dags

    def get(self, app_id: str) -> Application:
        """Raises Refused if none with this id is kept."""
        application = self._open.pop(app_id, None)
        record = state.find_application(app_id, self.state_dir)
        if application:
            application.refresh()
        else:
            application = Application(record.history_dir)
            self._close_some()
        self._open[app_id] = application
        return application

    def racing(self) -> list[str]:
        return [id for id, application in self._open.items() if application.is_racing()]

    def _close_some(self) -> None:
        records = {id: state.application_at(Path(a.history_dir)) for id, a in self._open.items()}
        ended = [id for id, record in records.items() if not record or record.state != "RUNNING"]
        for app_id in ended[:-_ENDED_KEPT_OPEN]:
            del self._open[app_id]
