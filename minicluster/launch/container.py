"""What happens in a new container process before its entry function is called."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
import time
from typing import NamedTuple

from minicluster.api.hosting import ContainerContext
from minicluster.api.loading import load
from minicluster.launch import processes, system
from minicluster.launch.conditions import Conditions

TASK_PROCESS_NAME = "mc-container"


class Launch(NamedTuple):
    context: ContainerContext
    entry: str
    env: dict[str, str]
    python_path: list[str]
    spawn: bool
    conditions: Conditions
    silence_limit_ms: int

    @property
    def process_name(self) -> str:
        return TASK_PROCESS_NAME if self.context.vcores else "mc-master"


def enter(launch: Launch) -> None:
    """Call this in a fresh child of the fork server."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with open(os.path.join(launch.context.log_dir, name), "ab") as log:
            os.dup2(log.fileno(), descriptor)
    # A task that signals its own process group must not reach the node's other processes.
    os.setpgid(0, 0)
    system.adopt_orphans()
    os.chdir(launch.context.work_dir)
    threads = max(1, launch.context.vcores)
    os.environ.update(
        PWD=launch.context.work_dir,
        # Arrow sizes its pools by these. With one I/O thread, its readers can deadlock.
        OMP_NUM_THREADS=str(threads),
        ARROW_IO_THREADS=str(max(2, threads)),
    )
    os.environ.update(launch.env)
    read_at_start = any(name.startswith(("PYTHON", "LD_")) for name in launch.env)
    if launch.spawn or read_at_start or not system.CONTAINERS_CAN_FORK:
        _exec_interpreter(launch)
    time.tzset()
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(threads)
        arrow.set_io_thread_count(max(2, threads))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    _call_entry(launch)


def _exec_interpreter(launch: Launch) -> None:
    import tempfile

    # A file with no name, since the launch holds a secret.
    with tempfile.TemporaryFile(dir=launch.context.work_dir) as file:
        pickle.dump(launch, file)
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        os.execv(sys.executable, [sys.executable, "-P", "-m", __name__, str(file.fileno())])


def _call_entry(launch: Launch) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if launch.context.vcores and launch.conditions.is_full(launch.context.node):
        system.forbid_writing(os.getpid(), True)
    sys.path[:0] = launch.python_path
    importlib.invalidate_caches()
    load(launch.entry)(launch.context)


def _resume_after_exec() -> None:
    with open(int(sys.argv.pop()), "rb") as file:
        launch = pickle.load(file)
    system.set_name(launch.process_name)
    _call_entry(launch)


if __name__ == "__main__":
    processes.run_and_exit(_resume_after_exec)
