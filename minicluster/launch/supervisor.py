"""The parent of the resource manager, the node managers and their fork servers.

It imports everything once and forks, so its children start at once and share those pages. For
that it must stay single-threaded, and never use gRPC or Arrow. When a node's containers need
more modules, it imports them too, and gives the node a new fork server.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import logging
import os
import selectors
import signal
import socket
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from minicluster.launch import cleanup, fork_server, processes
from minicluster.launch.control_port import ControlPort
from minicluster.launch.layout import Run, remove_tree, write_atomically
from minicluster.launch.services import ClusterServices
from minicluster.launch.settings import AUXILIARY_SERVICES, COMMON_MODULES, Settings, usable_cpus
from minicluster.launch.state import ClusterAddress
from minicluster.nm import manager as node_manager
from minicluster.rm import server as resource_manager
from minicluster.rpc import tokens

log = logging.getLogger(__name__)


@dataclass
class _Node:
    id: str
    manager: int
    link: socket.socket  # Its requests for fork servers.
    fork_servers: set[int] = field(default_factory=set)
    came_up: bool = False


class Supervisor:
    def __init__(self, run: Run, settings: Settings) -> None:
        self._run = run
        self._settings = settings
        self._token = tokens.new_secret()
        self._children = processes.Children()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._children, selectors.EVENT_READ, self._reap)
        self._nodes: dict[str, _Node] = {}
        self._services = ClusterServices(self._selector)
        self._stopping = False

    def run(self, starter: socket.socket) -> None:
        """Each node tells the `starter` when it is up."""
        _log_to_stderr()
        try:
            self._start(starter)
            while not (self._stopping or self._children.asked_to_end):
                for key, _ in self._selector.select():
                    key.data()
        finally:
            self._children.kill_all()
            cleanup.clear_run(self._run, self._settings.conf)

    def _start(self, starter: socket.socket) -> None:
        settings = self._settings
        gc.enable()
        self._start_resource_manager()
        control = ControlPort(self._selector, self._token, self._commands())
        address = ClusterAddress(
            settings.name,
            os.getpid(),
            self._rm_address,
            self._token,
            control.address,
            self._services.urls,
        )
        self._services.offer(address, settings, self._run)
        write_atomically(self._run.address_file, json.dumps(asdict(address)))
        # Left alone, each node imports its services when it first needs them. That is a bad deal
        # for a cluster that will stay, or whose nodes would have to queue for a CPU to do it.
        if settings.name or settings.nodes > usable_cpus():
            _preload(target.partition(":")[0] for target in AUXILIARY_SERVICES.values())
        with starter:
            for index in range(settings.nodes):
                self._start_node(f"node-{index}", f"rack-{index % settings.racks}", starter)
        _preload(COMMON_MODULES)

    def _commands(self) -> dict[str, Callable[..., Any]]:
        return {"stop": self._stop, "processes": self._processes}

    def _stop(self) -> None:
        self._stopping = True

    def _processes(self) -> dict[str, Any]:
        nodes = {
            node.id: {"manager": node.manager, "fork_servers": sorted(node.fork_servers)}
            for node in self._nodes.values()
        }
        return {
            "keeper": os.getppid(),
            "resource_manager": self._rm_pid,
            "services": self._services.pids,
            "nodes": nodes,
        }

    def _start_resource_manager(self) -> None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                main = partial(
                    resource_manager.main, self._run, self._settings, self._token, theirs
                )
                self._rm_pid = processes.fork("mc-rm", main, keep=[theirs.fileno()])
            self._rm_address = ours.recv(256).decode()
        if not self._rm_address:
            raise SystemExit("The resource manager did not start.")

    def _start_node(self, node_id: str, rack: str, starter: socket.socket) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs:
            spec = node_manager.NodeSpec(
                id=node_id,
                rack=rack,
                folder=self._run.node_dir(node_id),
                conf=self._settings.conf,
                resource_manager=self._rm_address,
                token=tokens.issue(self._token, resource_manager.node_subject(node_id)),
                supervisor=theirs,
                starter=starter,
            )
            main = partial(node_manager.main, spec)
            pid = processes.fork(f"mc-{node_id}", main, keep=[theirs.fileno(), starter.fileno()])
        node = self._nodes[node_id] = _Node(node_id, pid, ours)
        self._selector.register(ours, selectors.EVENT_READ, partial(self._start_fork_server, node))

    def _start_fork_server(self, node: _Node) -> None:
        if self._nodes.get(node.id) is not node:
            return
        modules, link = fork_server.receive_order(node.link)
        with link:
            _preload(modules)
            main = fork_server.ForkServer(link, self._settings.conf).run
            node.fork_servers.add(
                processes.fork(
                    "mc-fork-server", main, keep=[link.fileno()], when_orphaned=signal.SIGTERM
                )
            )
        node.came_up = True

    def _reap(self) -> None:
        ended = self._children.reap()
        if self._rm_pid in ended:
            how = processes.describe_exit(ended[self._rm_pid])
            raise SystemExit(f"The resource manager {how}.")
        lost = [node for node in self._nodes.values() if node.manager in ended]
        for node in lost:
            log.warning("%s %s.", node.id, processes.describe_exit(ended[node.manager]))
            if not node.came_up:
                raise SystemExit(f"{node.id} did not start.")
            self._selector.unregister(node.link)
            node.link.close()
            del self._nodes[node.id]
        self._services.note_ends(ended)
        living = {self._rm_pid, *self._services.pids.values()}
        for node in self._nodes.values():
            node.fork_servers -= ended.keys()
            living |= {node.manager, *node.fork_servers}
        if ended:
            self._children.kill_all(spare=living)
        for node in lost:
            remove_tree(self._run.node_dir(node.id))


def _preload(modules: Iterable[str]) -> None:
    gc.disable()
    for module in modules:
        # The process that needs it will meet the same error, and has someone to tell.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _log_to_stderr() -> None:
    """Only our own logger, since containers inherit it and the root logger is their user's."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logger = logging.getLogger("minicluster")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
