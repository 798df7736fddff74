"""Kill a resource manager or a fork server that stays stopped: nobody else would notice it.

The kernel tells a parent when its child stops, so nothing is polled until one does.
"""

from __future__ import annotations

import logging
import os
import sched
import signal
from collections.abc import Callable

from minicluster.api.config import Config, cluster
from minicluster.launch import system
from minicluster.launch.nodes import Nodes
from minicluster.launch.settings import TICKS_PER_EXPIRY

log = logging.getLogger(__name__)


class Standstill:
    def __init__(
        self, nodes: Nodes, rm_pid: Callable[[], int], timers: sched.scheduler, conf: Config
    ) -> None:
        self._nodes = nodes
        self._rm_pid = rm_pid
        self._timers = timers
        self._tick_s = conf[cluster.NODE_EXPIRY_MS] / 1000 / TICKS_PER_EXPIRY
        self._ticks: dict[int, int] = {}
        self._is_watching = False

    def child_changed(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self._timers.enter(self._tick_s, 0, self._tick)

    def _tick(self) -> None:
        # A node that is paused as a whole is the resource manager's business. If all are paused
        # along with that, the cluster is suspended.
        awake = [n for n in self._nodes.all() if n.alive and not system.is_stopped(n.manager)]
        watched = [pid for node in awake for pid in node.fork_servers]
        stopped = filter(system.is_stopped, [self._rm_pid(), *watched] if awake else ())
        self._ticks = {pid: self._ticks.get(pid, 0) + 1 for pid in stopped}
        for pid, ticks in self._ticks.items():
            if ticks > TICKS_PER_EXPIRY:
                log.warning("%s (pid %d) stays stopped, so it is killed.", system.name_of(pid), pid)
                os.kill(pid, signal.SIGKILL)
        self._is_watching = False
        if self._ticks:
            self.child_changed()
