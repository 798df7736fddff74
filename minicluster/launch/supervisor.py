"""The parent of the resource manager, the node managers and their fork servers.

It imports everything once and forks, so its children start at once and share those pages. For
that it must stay single-threaded, and never use gRPC or Arrow. When a node's containers need
more modules, it imports them too, and gives the node a new fork server.
"""

from __future__ import annotations

import gc
import json
import logging
import os
import sched
import selectors
import signal
import socket
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from minicluster.api.config import cluster
from minicluster.launch import cleanup, processes
from minicluster.launch.control_port import ControlPort
from minicluster.launch.layout import Run, write_atomically
from minicluster.launch.nodes import Nodes
from minicluster.launch.processes import preload
from minicluster.launch.sabotage import Saboteur
from minicluster.launch.services import ClusterServices, listen
from minicluster.launch.settings import AUXILIARY_SERVICES, COMMON_MODULES, Settings, usable_cpus
from minicluster.launch.standstill import Standstill
from minicluster.launch.state import ClusterAddress
from minicluster.rm import server as resource_manager
from minicluster.rpc import tls, tokens

log = logging.getLogger(__name__)

# Any other end of a resource manager is its own error, which the next would meet too.
_KILLED = (-signal.SIGKILL, -signal.SIGTERM)
_LONGEST_WAIT_S = 3600  # `select` refuses a timeout of years.


class Supervisor:
    def __init__(self, run: Run, settings: Settings) -> None:
        self._run = run
        self._settings = settings
        self._token = tokens.new_secret()
        self._tls = tls.new_identity() if settings.conf[cluster.TLS] else ""
        self._children = processes.Children()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._children, selectors.EVENT_READ, self._reap)
        # gRPC binds the port itself, but would not say why it cannot.
        listen(cluster.RESOURCE_MANAGER_PORT, settings.conf).close()
        self._rm_address = f"127.0.0.1:{settings.conf[cluster.RESOURCE_MANAGER_PORT]}"
        self._services = ClusterServices(self._selector, settings.conf)
        self._timers = sched.scheduler()
        self._stopping = False

    def run(self, starter: socket.socket) -> None:
        """Each node tells the `starter` when it is up."""
        _log_to_stderr()
        try:
            self._start(starter)
            while not (self._stopping or self._children.asked_to_end):
                delay = self._timers.run(blocking=False)
                for key, _ in self._selector.select(delay and min(delay, _LONGEST_WAIT_S)):
                    key.data()
        finally:
            self._children.kill_all()
            cleanup.clear_run(self._run, self._settings.conf)

    def _start(self, starter: socket.socket) -> None:
        settings = self._settings
        gc.enable()
        self._start_resource_manager()
        name_node = self._services.urls["dfs"]
        self._nodes = Nodes(
            self._run,
            settings,
            self._token,
            self._tls,
            self._rm_address,
            name_node,
            self._selector,
            self._sweep,
        )
        self._saboteur = Saboteur(
            self._nodes, self._children.descendants, self._replace_manager, self._timers
        )
        self._standstill = Standstill(
            self._nodes, lambda: self._rm_pid, self._timers, settings.conf
        )
        control = ControlPort(self._selector, self._token, self._commands())
        address = ClusterAddress(
            settings.name,
            os.getpid(),
            self._rm_address,
            self._token,
            control.address,
            self._services.urls,
            dict(settings.conf),
            self._tls,
        )
        self._services.offer(address, settings, self._run)
        write_atomically(self._run.address_file, json.dumps(asdict(address)))
        # Left alone, each node imports its services when it first needs them. That is a bad deal
        # for a cluster that will stay, or whose nodes would have to queue for a CPU to do it.
        if settings.name or settings.nodes > usable_cpus():
            preload(target.partition(":")[0] for target in AUXILIARY_SERVICES.values())
        with starter:
            for _ in range(settings.nodes):
                self._nodes.add(starter)
        preload(COMMON_MODULES)

    def _commands(self) -> dict[str, Callable[..., Any]]:
        return {
            "stop": self._stop,
            "processes": self._processes,
            "nodes": lambda: [node.facts for node in self._nodes.all()],
            "add_node": lambda: self._nodes.add(),
            **self._saboteur.commands(),
        }

    def _stop(self) -> None:
        self._stopping = True

    def _processes(self) -> dict[str, Any]:
        nodes = {
            node.id: {"manager": node.manager, "fork_servers": sorted(node.fork_servers)}
            for node in self._nodes.all()
            if node.alive
        }
        return {
            "keeper": os.getppid(),
            "resource_manager": self._rm_pid,
            "services": self._services.pids,
            "nodes": nodes,
        }

    def _start_resource_manager(self) -> None:
        while not (address := self._fork_resource_manager()):
            if os.waitstatus_to_exitcode(os.waitpid(self._rm_pid, 0)[1]) not in _KILLED:
                raise SystemExit("The resource manager did not start.")
        self._rm_address = address

    def _fork_resource_manager(self) -> str:
        """Where it listens, or nothing if it has ended."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                arguments = self._run, self._settings, self._token, self._tls, self._rm_address
                main = partial(resource_manager.main, *arguments, theirs)
                self._rm_pid = processes.fork("mc-rm", main, keep=[theirs.fileno()])
            return ours.recv(256).decode()

    def _replace_manager(self) -> None:
        os.kill(self._rm_pid, signal.SIGKILL)
        os.waitpid(self._rm_pid, 0)
        self._start_resource_manager()

    def _reap(self) -> None:
        self._standstill.child_changed()
        if not (ended := self._children.reap()):
            return
        if self._rm_pid in ended:
            how = f"The resource manager {processes.describe_exit(ended[self._rm_pid])}."
            if ended[self._rm_pid] not in _KILLED:
                raise SystemExit(how)
            log.warning("%s Another takes over.", how)
            self._start_resource_manager()
        self._services.note_ends(ended)
        self._nodes.reap(ended)

    def _sweep(self) -> None:
        living = {self._rm_pid, *self._services.pids.values(), *self._nodes.roots}
        self._children.kill_all(spare=living)


def _log_to_stderr() -> None:
    """Only our own logger, since containers inherit it and the root logger is their user's."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logger = logging.getLogger("minicluster")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
