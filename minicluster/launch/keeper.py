"""A cluster's first process. It forks the supervisor, and then only waits to clean up.

It does so when the owner or the supervisor ends, or on SIGTERM. If it is killed itself, the
supervisor cleans up instead. It imports little and runs nobody else's code, so it is never busy.
"""

from __future__ import annotations

import gc
import json
import os
import selectors
import signal
import socket
import sys
from pathlib import Path

from minicluster.api.config import Config
from minicluster.launch import cleanup, processes, system
from minicluster.launch.layout import Run, StateDir
from minicluster.launch.settings import Settings


def main() -> None:
    with socket.socket(fileno=int(sys.argv[1])) as starter:
        _keep(starter)


def _keep(starter: socket.socket) -> None:
    with starter.makefile() as lines:
        orders = json.loads(lines.readline())
    run = Run(StateDir(Path(orders["home"])), orders["stamp"])
    settings = Settings(**orders["settings"] | {"conf": Config(orders["settings"]["conf"])})
    detached = "owner" not in orders
    if detached and os.fork():
        return  # The starter reaps this process, and init the one that goes on.

    def supervise() -> None:
        os.setsid()  # No signal to a process group may take us both.
        gc.disable()  # Imports make no garbage.
        from minicluster.launch.supervisor import Supervisor

        Supervisor(run, settings).run(starter)

    system.set_name("mc-keeper")
    children = processes.Children()
    try:
        supervisor = processes.fork(
            "mc-supervisor",
            supervise,
            keep=(starter.fileno(), orders["lock"]),
            when_orphaned=signal.SIGTERM,
        )
        try:
            cleanup.tidy(run.state, settings.conf)
        except OSError as error:
            print(f"Cannot tidy {run.state.path}: {error}", file=sys.stderr)
        # A starter that detaches says so once the cluster is up, or else its link just closes.
        selector = selectors.DefaultSelector()
        selector.register(children, selectors.EVENT_READ)
        owner = selector.register(orders.get("owner", starter), selectors.EVENT_READ)
        while (code := children.reap().get(supervisor)) is None and not children.asked_to_end:
            if any(key is owner for key, _ in selector.select()):
                if not (detached and starter.recv(1)):
                    break
                selector.unregister(starter)
        if code:
            sys.exit(f"The supervisor {processes.describe_exit(code)}.")
    finally:
        children.kill_all()
        cleanup.clear_run(run, settings.conf)


if __name__ == "__main__":
    processes.run_and_exit(main)
