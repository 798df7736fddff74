"""Remove what applications and clusters leave behind, once their processes are gone."""

from __future__ import annotations

import contextlib
import fcntl
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from minicluster.api.config import Config
from minicluster.fs import hdfs, scratch
from minicluster.launch import history
from minicluster.launch.layout import Run, StateDir, locked, remove_tree

if TYPE_CHECKING:
    from minicluster.launch.state import ClusterAddress

_CLUSTER_LOGS_KEPT = 100


def clear_staging(staging_dir: Path, address: ClusterAddress | None) -> None:
    with hdfs.using(partial(hdfs.of_cluster, address) if address else None):
        scratch.sweep(str(staging_dir))
    remove_tree(staging_dir)


def clear_run(run: Run, conf: Config) -> None:
    """Remove a cluster's scratch data, and record its unfinished applications as killed."""
    staging_dirs = list(run.staging.glob("*"))
    for staging_dir in staging_dirs:
        scratch.sweep(str(staging_dir))
    # Before the records are written, since the disk may be full.
    remove_tree(run.path)
    for folder in run.state.history.glob(f"application_{run.stamp}_*"):
        record = history.read_record(folder)
        if record and not record.finished_at:
            with contextlib.suppress(OSError):
                record.ended("KILLED", history.CLUSTER_STOPPED).write()
    if staging_dirs:
        history.prune(run.state, conf)


def tidy(state: StateDir, conf: Config) -> None:
    """Clear the runs that died with no process left to do it, and bound logs and history."""
    # One tidier is enough, and none may wait for another.
    with contextlib.suppress(BlockingIOError), locked(state.logs, fcntl.LOCK_EX | fcntl.LOCK_NB):
        with locked(state.runs):  # A run that is being created is not yet locked.
            stale = [run for run in state.all_runs() if not run.is_alive()]
        for run in stale:
            clear_run(run, conf)
        for run in state.logged_runs()[:-_CLUSTER_LOGS_KEPT]:
            if not run.path.exists():
                run.log.unlink(missing_ok=True)
        history.prune(state, conf)
