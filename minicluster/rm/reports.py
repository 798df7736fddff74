"""What clients are shown of applications: reports to watch, and a record on disk."""

from __future__ import annotations

import asyncio
import itertools
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from minicluster.api.config import cluster
from minicluster.launch import cleanup, history
from minicluster.launch.layout import Run, remove_tree
from minicluster.launch.settings import Settings
from minicluster.launch.state import read_address
from minicluster.rm.applications import FINAL_STATES
from minicluster.rpc import resource_manager_pb2 as pb

log = logging.getLogger(__name__)


@dataclass
class _Shown:
    record: history.ApplicationRecord
    report: pb.ApplicationReport
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Reports:
    def __init__(self, run: Run, settings: Settings) -> None:
        self._run = run
        self._settings = settings
        self._numbers = itertools.count(1)
        self._shown: dict[str, _Shown] = {}
        self._final: dict[str, tuple[float, int]] = {}
        self._pruning = asyncio.Lock()  # Each prune rewrites `_final`, on some thread.
        self._ended: deque[str] = deque()

    def __contains__(self, app_id: str) -> bool:
        return app_id in self._shown

    def all(self) -> list[pb.ApplicationReport]:
        return [shown.report for shown in self._shown.values()]

    def inherit(self, live: Iterable[pb.ApplicationReport]) -> None:
        """Take over from an earlier resource manager, which saved these as live."""
        saved = {report.id: report for report in live}
        folders = self._run.state.history.glob(f"application_{self._run.stamp}_*")
        numbered = sorted((int(folder.name.rpartition("_")[2]), folder) for folder in folders)
        self._numbers = itertools.count(numbered[-1][0] + 1 if numbered else 1)
        for _, folder in numbered:
            if (record := history.read_record(folder)) is None:
                continue
            report = pb.ApplicationReport(
                id=record.id, name=record.name, history_dir=record.history_dir
            )
            if record.finished_at:
                report.MergeFrom(pb.ApplicationReport(state=record.state))
                report.submitted_at, report.finished_at = record.submitted_at, record.finished_at
                report.diagnostics = record.diagnostics
                self._ended.append(record.id)
            elif record.id in saved:
                report.CopyFrom(saved[record.id])
            else:
                continue  # Its submission was never answered.
            self._shown[record.id] = _Shown(record, report)

    def is_live(self, app_id: str) -> bool:
        return app_id in self._shown and not self._shown[app_id].report.finished_at

    def open(self, name: str) -> pb.ApplicationReport:
        """Give a new application its id, folders and record. Raises OSError."""
        app_id = f"application_{self._run.stamp}_{next(self._numbers):04}"
        staging_dir, history_dir = self._run.staging / app_id, self._run.state.history / app_id
        record = history.ApplicationRecord(
            app_id, str(history_dir), name, self._settings.name, time.time()
        )
        history_dir.mkdir(0o700)
        try:
            staging_dir.mkdir(0o700, parents=True)
            record.write()
        except OSError:
            remove_tree(staging_dir)
            remove_tree(history_dir)
            raise
        self._shown[app_id] = _Shown(record, pb.ApplicationReport())
        return pb.ApplicationReport(
            id=app_id,
            name=name,
            staging_dir=str(staging_dir),
            history_dir=str(history_dir),
            submitted_at=record.submitted_at,
        )

    def show(self, report: pb.ApplicationReport) -> None:
        shown = self._shown[report.id]
        if report != shown.report:
            shown.report = pb.ApplicationReport()
            shown.report.CopyFrom(report)
            shown.changed.set()
            shown.changed = asyncio.Event()

    async def watch(self, app_id: str) -> AsyncIterator[pb.ApplicationReport]:
        """A slow reader skips to the latest."""
        shown = self._shown[app_id]
        while True:
            report, changed = shown.report, shown.changed
            yield report
            if report.state in FINAL_STATES:
                return
            await changed.wait()

    async def close(self, report: pb.ApplicationReport, ending: pb.Finish) -> None:
        """Show the final state, once the scratch data is gone and the record says the same."""
        report.state, report.diagnostics = ending.state, ending.diagnostics
        report.ClearField("used")
        report.finished_at = await asyncio.to_thread(self._close_on_disk, report)
        self.show(report)
        self._ended.append(report.id)
        if len(self._ended) > self._settings.conf[cluster.COMPLETED_APPLICATIONS]:
            del self._shown[self._ended.popleft()]
        async with self._pruning:
            await asyncio.to_thread(
                history.prune, self._run.state, self._settings.conf, self._final
            )

    def _close_on_disk(self, report: pb.ApplicationReport) -> float:
        state = pb.ApplicationReport.State.Name(report.state)
        record = self._shown[report.id].record.ended(state, report.diagnostics)
        try:
            cleanup.clear_staging(Path(report.staging_dir), read_address(self._run))
            record.write()
        except OSError as error:
            log.error("Cannot record the end of %s: %s", report.id, error)
        log.info("%s ended: %s", report.id, state)
        return record.finished_at
