"""The supervisor's nodes: each is a node manager, its fork servers, and all that they start."""

from __future__ import annotations

import contextlib
import json
import logging
import selectors
import signal
import socket
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from minicluster.api.errors import Refused
from minicluster.launch import fork_server, processes
from minicluster.launch.conditions import Conditions
from minicluster.launch.layout import Run, remove_tree
from minicluster.launch.settings import MAX_NODES, Settings
from minicluster.nm import manager as node_manager
from minicluster.rm.server import node_subject
from minicluster.rpc import tokens
from minicluster.rpc.links import Network

log = logging.getLogger(__name__)

Facts = dict[str, Any]


@dataclass
class Node:
    """One life of a node. A restart makes another."""

    id: str
    rack: str
    manager: int
    link: socket.socket  # Its requests for fork servers, and its word that it is up.
    is_original: bool  # The cluster does not start without it.
    alive: bool = True
    fork_servers: set[int] = field(default_factory=set)
    services: dict[str, str] = field(default_factory=dict)
    up: Future[Facts] = field(default_factory=Future)

    @property
    def facts(self) -> Facts:
        return {"id": self.id, "rack": self.rack, "pid": self.manager, "services": self.services}

    @property
    def roots(self) -> set[int]:
        """Those of its processes that are the supervisor's children."""
        return {self.manager, *self.fork_servers} if self.alive else set()


class Nodes:
    def __init__(
        self,
        run: Run,
        settings: Settings,
        token: str,
        tls: str,
        resource_manager: str,
        name_node: str,
        selector: selectors.BaseSelector,
        sweep: Callable[[], None],
    ) -> None:
        """`sweep` kills each descendant that belongs to nothing alive."""
        self._run = run
        self._settings = settings
        self._token = token
        self._tls = tls
        self._resource_manager = resource_manager
        self._name_node = name_node
        self._selector = selector
        self._sweep = sweep
        self._nodes: dict[str, Node] = {}
        self.conditions = Conditions(run.path / "conditions")

    def __getitem__(self, id: str) -> Node:
        if id not in self._nodes:
            raise Refused(f"The cluster has no node {id!r}. It has {', '.join(self._nodes)}.")
        self._hear(self._nodes[id])
        return self._nodes[id]

    def all(self) -> list[Node]:
        return [self[id] for id in self._nodes]

    @property
    def roots(self) -> set[int]:
        return {pid for node in self._nodes.values() for pid in node.roots}

    def add(self, starter: socket.socket | None = None) -> Future[Facts]:
        """The `starter` too is told when the node is up."""
        index = len(self._nodes)
        if index == MAX_NODES:
            raise Refused(f"A cluster has at most {MAX_NODES} nodes.")
        return self._start(f"node-{index}", f"rack-{index % self._settings.racks}", starter)

    def restart(self, node: Node) -> Future[Facts]:
        self.kill(node)
        return self._start(node.id, node.rack, None)

    def kill(self, node: Node) -> None:
        if node.alive:
            self._bury([node])

    def reap(self, ended: dict[int, int]) -> None:
        """Take the exit codes of the supervisor's children."""
        lost = [node for node in self.all() if node.alive and node.manager in ended]
        for node in lost:
            log.warning("%s %s.", node.id, processes.describe_exit(ended[node.manager]))
            if node.is_original and not node.up.done():
                raise SystemExit(f"{node.id} did not start.")
        for node in self._nodes.values():
            node.fork_servers -= ended.keys()
        self._bury(lost)

    def _bury(self, nodes: list[Node]) -> None:
        for node in nodes:
            node.alive = False
        self._sweep()
        for node in nodes:
            self._selector.unregister(node.link)
            node.link.close()
            remove_tree(self._run.node_dir(node.id))
            self.conditions.set_full(node.id, False)
            if not node.up.done():
                node.up.set_exception(Refused(f"{node.id} did not start. See {self._run.log}."))

    def _start(self, id: str, rack: str, starter: socket.socket | None) -> Future[Facts]:
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs:
            spec = node_manager.NodeSpec(
                id=id,
                rack=rack,
                folder=self._run.node_dir(id),
                conf=self._settings.conf,
                conditions=self.conditions,
                resource_manager=self._resource_manager,
                name_node=self._name_node,
                network=Network(str(self._run.path / "links"), self._settings.racks),
                block_dir=str(self._run.dfs_dir(self._settings.name) / id),
                token=tokens.issue(self._token, node_subject(id)),
                tls=self._tls,
                supervisor=theirs,
                starter=starter,
            )
            keep = [link.fileno() for link in (theirs, starter) if link]
            pid = processes.fork(f"mc-{id}", partial(node_manager.main, spec), keep=keep)
        ours.setblocking(False)
        node = self._nodes[id] = Node(id, rack, pid, ours, is_original=starter is not None)
        self._selector.register(ours, selectors.EVENT_READ, partial(self._hear, node))
        return node.up

    def _hear(self, node: Node) -> None:
        with contextlib.suppress(BlockingIOError):
            while node.alive:
                text, link = fork_server.receive_order(node.link)
                if link:
                    self._start_fork_server(node, text.split(), link)
                else:
                    node.services = json.loads(text)
                    node.up.set_result(node.facts)

    def _start_fork_server(self, node: Node, modules: list[str], link: socket.socket) -> None:
        with link:
            processes.preload(modules)
            main = fork_server.ForkServer(link, self._settings.conf).run
            node.fork_servers.add(
                processes.fork(
                    "mc-fork-server", main, keep=[link.fileno()], when_orphaned=signal.SIGTERM
                )
            )
