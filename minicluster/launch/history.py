"""The record that each application leaves beside its logs, and the bound on how many are kept."""

from __future__ import annotations

import json
import os
import re
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from minicluster.api.config import Config, cluster
from minicluster.launch.layout import Run, StateDir, remove_tree, tree_bytes, write_atomically

APPLICATION_ID = re.compile(r"application_(\d{13})_(\d{4,})")
CLUSTER_STOPPED = "The cluster stopped while the application was running."

_VERSION = 1
_RECORD = "application.json"


@dataclass(frozen=True)
class ApplicationRecord:
    id: str
    history_dir: str  # Holds the journal, and logs/<container id>/{stdout,stderr}.
    name: str
    cluster: str  # Empty for a cluster with no name.
    submitted_at: float
    state: str = "RUNNING"  # Then SUCCEEDED, FAILED or KILLED.
    diagnostics: str = ""
    finished_at: float = 0
    size_bytes: int = 0

    def write(self) -> None:
        fields = asdict(self) | {"version": _VERSION}
        del fields["history_dir"]  # The folder may be moved.
        write_atomically(Path(self.history_dir, _RECORD), json.dumps(fields))

    def ended(self, state: str, diagnostics: str) -> ApplicationRecord:
        size = tree_bytes(Path(self.history_dir))
        return replace(
            self, state=state, diagnostics=diagnostics, finished_at=time.time(), size_bytes=size
        )


def read_record(history_dir: Path) -> ApplicationRecord | None:
    """None if there is none that this version can read."""
    try:
        fields = dict(json.loads((history_dir / _RECORD).read_bytes()))
        if fields.pop("version", None) != _VERSION:
            return None
        return ApplicationRecord(history_dir=str(history_dir), **fields)
    except (OSError, ValueError, TypeError):
        return None


def history_dirs(state: StateDir) -> list[Path]:
    """In order of cluster start, then of submission."""
    matches = (APPLICATION_ID.fullmatch(path.name) for path in state.history.glob("*"))
    ordered = sorted(filter(None, matches), key=lambda match: (match[1], int(match[2])))
    return [state.history / match[0] for match in ordered]


def run_of(state: StateDir, app_id: str) -> Run:
    return Run(state, app_id.split("_")[1])


def prune(state: StateDir, conf: Config, final: dict[str, tuple[float, int]] | None = None) -> None:
    """Remove the applications that ended first, until the rest are within bounds.

    `final` keeps the end and size of ended applications, which never change, for the next call.
    """
    final = {} if final is None else final
    known = final.copy()
    final.clear()
    ended: list[tuple[float, int, str]] = []
    for name in os.listdir(state.history) if state.history.is_dir() else ():
        if facts := known.get(name):
            final[name] = facts
        elif not APPLICATION_ID.fullmatch(name):
            continue
        elif (record := read_record(state.history / name)) and record.finished_at:
            facts = final[name] = record.finished_at, record.size_bytes
        elif run_of(state, name).path.exists():
            continue
        else:
            facts = 0, tree_bytes(state.history / name)
        ended.append((facts[0], facts[1], name))
    total_bytes = 0
    for newer, (_, size_bytes, name) in enumerate(sorted(ended, reverse=True)):
        total_bytes += size_bytes
        too_large = newer > 0 and total_bytes > conf[cluster.HISTORY_MB] * 2**20
        if too_large or newer >= conf[cluster.HISTORY_APPLICATIONS]:
            remove_tree(state.history / name)
