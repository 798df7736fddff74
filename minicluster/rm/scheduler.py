"""Decide which container goes on which node. Synchronous, with no I/O and no clock.

Tell it what changed, then call `schedule`. The rules:

- Masters go first. One takes no vcore, nor the memory that any application's last task needs.
- The application that holds the fewest vcores is served next.
- An ask never takes room that a more urgent ask of its application is waiting for.
- An ask gets a preferred node if one has room, and otherwise the least loaded node.
"""

from __future__ import annotations

import bisect
import itertools
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from minicluster.api.errors import Unschedulable
from minicluster.rpc.sizes import Size


class Placement(NamedTuple):
    app: str
    ask: int | None  # None for a master.
    node: str
    size: Size


@dataclass(eq=False)
class Node:
    id: str
    capacity: Size
    free: Size
    running: bool = True
    containers: int = 0
    masters_mb: int = 0
    rank: tuple[float, int, str] = (0, 0, "")

    def room_for_tasks(self, another_master_mb: int = 0) -> Size:
        """What would be free if only masters ran here."""
        return self.capacity.plus(Size(self.masters_mb + another_master_mb, 0), -1)


class _Kind(NamedTuple):
    """Asks of one kind can be placed, or not, alike."""

    priority: int
    size: Size
    avoided: frozenset[str]


@dataclass(eq=False)
class _Application:
    id: str
    master_size: Size
    task_size: Size
    master: Placement | None = None
    used: Size = field(default=Size(0, 0))
    queues: dict[_Kind, OrderedDict[int, Sequence[str]]] = field(default_factory=dict)
    kinds: dict[int, _Kind] = field(default_factory=dict)


class Scheduler:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._ranks: list[tuple[float, int, str]] = []  # Of running nodes, least loaded first.
        self._turns = itertools.count()
        self._applications: dict[str, _Application] = {}
        self._want_master: dict[str, _Application] = {}
        self._want_tasks: dict[str, _Application] = {}
        # By size of master and task. It holds until a node or a master comes or goes.
        self._master_nodes: dict[tuple[Size, Size], list[Node]] = {}

    def add_node(self, node_id: str, capacity: Size) -> None:
        """A new node, or a lost one whose placements have all been released."""
        node = self.nodes[node_id] = Node(node_id, capacity, capacity)
        node.rank = (0, next(self._turns), node_id)
        bisect.insort(self._ranks, node.rank)
        self._master_nodes.clear()

    def lose_node(self, node_id: str) -> None:
        node = self.nodes[node_id]
        node.running = False
        self._ranks.remove(node.rank)
        self._master_nodes.clear()

    def check_application(self, master_mb: int, task: Size) -> None:
        """Raises Unschedulable if even an empty cluster has no room for master and one task."""
        master = Size(master_mb, 0)
        capacities = [node.capacity for node in self.nodes.values()]
        for_master = [capacity for capacity in capacities if capacity.holds(master)]
        for_task = [capacity for capacity in capacities if capacity.holds(task)]
        if not for_master:
            raise self._too_large(f"The application master needs {master_mb} MB", master)
        if not for_task:
            raise self._too_large(f"A task needs {task}", task)
        if len(for_master) == len(for_task) == 1:
            both = master.plus(task)
            if for_master == for_task and not for_task[0].holds(both):
                need = f"The application master needs {master_mb} MB and a task {task}"
                raise self._too_large(f"{need} on the same node", both)

    def _too_large(self, need: str, size: Size) -> Unschedulable:
        largest = max((node.capacity for node in self.nodes.values()), default=Size(0, 0))
        lacking = [name for name, a, b in zip(Size._fields, size, largest, strict=True) if a > b]
        cure = ", ".join(f"{name}={getattr(size, name)}" for name in lacking or Size._fields)
        return Unschedulable(
            f"{need}, but the largest node has {largest}. "
            f"Ask for less, or start the cluster with {cure}."
        )

    def add_application(self, app_id: str, master_mb: int, task: Size) -> None:
        self._applications[app_id] = _Application(app_id, Size(master_mb, 0), task)

    def remove_application(self, app_id: str) -> None:
        """Its placements must have been released."""
        self.withdraw(app_id)
        del self._applications[app_id]

    def ask_for_master(self, app_id: str) -> None:
        self._want_master[app_id] = self._applications[app_id]

    def ask(
        self,
        app_id: str,
        ask: int,
        size: Size,
        priority: int = 0,
        preferred: Sequence[str] = (),
        avoided: Collection[str] = (),
    ) -> None:
        """Raises Unschedulable if no node could ever hold it. Replaces an ask of the same id."""
        app = self._applications[app_id]
        self.cancel(app_id, ask)
        beside_master = size.plus(app.master_size)
        master_node = app.master and app.master.node
        if not any(
            node.capacity.holds(beside_master if node.id == master_node else size)
            for node in self.nodes.values()
        ):
            need = f"A container needs {size}"
            if master_node and self.nodes[master_node].capacity.holds(size):
                need += f" beside the application master's {app.master_size.memory_mb} MB"
                size = beside_master
            raise self._too_large(need, size)
        kind = app.kinds[ask] = _Kind(priority, size, frozenset(avoided))
        app.queues.setdefault(kind, OrderedDict())[ask] = preferred
        self._want_tasks[app_id] = app

    def cancel(self, app_id: str, ask: int) -> None:
        app = self._applications[app_id]
        if kind := app.kinds.pop(ask, None):
            del app.queues[kind][ask]
            if not app.queues[kind]:
                del app.queues[kind]
            if not app.queues:
                del self._want_tasks[app_id]

    def withdraw(self, app_id: str) -> None:
        """Cancel everything that the application waits for."""
        self._want_master.pop(app_id, None)
        for ask in list(self._applications[app_id].kinds):
            self.cancel(app_id, ask)

    def adopt(self, placement: Placement) -> None:
        """It was made by an earlier scheduler."""
        self._account(placement, 1)

    def release(self, placement: Placement) -> None:
        self._account(placement, -1)

    def schedule(self) -> list[Placement]:
        """Place all that can be placed now."""
        placed = []
        for app in list(self._want_master.values()):
            nodes = self._nodes_for_master(app)
            if node := next((n for n in nodes if n.free.holds(app.master_size)), None):
                del self._want_master[app.id]
                placed.append(self._account(Placement(app.id, None, node.id, app.master_size), 1))
        candidates = list(self._want_tasks.values())
        while candidates:
            app = min(candidates, key=lambda candidate: candidate.used.vcores)
            if placement := self._next_task(app):
                placed.append(self._account(placement, 1))
            else:
                candidates.remove(app)
        return placed

    def _nodes_for_master(self, app: _Application) -> list[Node]:
        """Where the master would leave room for a task of each application; best first."""
        sizes = app.master_size, app.task_size
        if sizes not in self._master_nodes:
            self._master_nodes[sizes] = self._find_nodes_for_master(app)
        return self._master_nodes[sizes]

    def _find_nodes_for_master(self, app: _Application) -> list[Node]:
        running = [self.nodes[node_id] for _, _, node_id in self._ranks]
        master_mb = app.master_size.memory_mb
        nodes = [node for node in running if node.room_for_tasks(master_mb).memory_mb >= 0]
        others = {other.task_size for other in self._applications.values() if other.master}
        for size in {app.task_size, *others}:
            holders = [node for node in running if node.room_for_tasks().holds(size)]
            if not holders and size == app.task_size:
                return []
            if len(holders) == 1 and not holders[0].room_for_tasks(master_mb).holds(size):
                nodes = [node for node in nodes if node is not holders[0]]
        return sorted(nodes, key=lambda node: node.masters_mb)

    def _next_task(self, app: _Application) -> Placement | None:
        allowed: frozenset[str] | None = None  # The nodes that no more urgent ask waits for.
        by_priority = sorted(app.queues, key=lambda kind: kind.priority)
        for _, kinds in itertools.groupby(by_priority, lambda kind: kind.priority):
            unwanted = []
            for kind in kinds:
                ask, preferred = next(iter(app.queues[kind].items()))
                avoided = self._avoidable(kind)
                if node := self._node_for_task(kind.size, preferred, avoided, allowed):
                    self.cancel(app.id, ask)
                    return Placement(app.id, ask, node.id, kind.size)
                unwanted.append(avoided)
            allowed = frozenset.intersection(*unwanted, *([allowed] if allowed else []))
            if not allowed:
                break
        return None

    def _avoidable(self, kind: _Kind) -> frozenset[str]:
        """The avoided nodes, unless the ask would then wait for ever."""
        others = (n for n in self.nodes.values() if n.running and n.id not in kind.avoided)
        if kind.avoided and any(node.room_for_tasks().holds(kind.size) for node in others):
            return kind.avoided
        return frozenset()

    def _node_for_task(
        self,
        size: Size,
        preferred: Sequence[str],
        avoided: frozenset[str],
        allowed: frozenset[str] | None,
    ) -> Node | None:
        with_free_vcores = itertools.takewhile(lambda rank: rank[0] < 1, self._ranks)
        for node_id in itertools.chain(preferred, (rank[2] for rank in with_free_vcores)):
            node = self.nodes.get(node_id)
            usable = node_id not in avoided and (allowed is None or node_id in allowed)
            if usable and node and node.running and node.free.holds(size):
                return node
        return None

    def _account(self, placement: Placement, sign: int) -> Placement:
        app, node = self._applications[placement.app], self.nodes[placement.node]
        app.used = app.used.plus(placement.size, sign)
        node.free = node.free.plus(placement.size, -sign)
        node.containers += sign
        if placement.ask is None:
            node.masters_mb += sign * placement.size.memory_mb
            app.master = placement if sign > 0 else None
            self._master_nodes.clear()
        if node.running:
            del self._ranks[bisect.bisect_left(self._ranks, node.rank)]
            load = 1 - node.free.vcores / node.capacity.vcores
            node.rank = (load, next(self._turns), node.id)
            bisect.insort(self._ranks, node.rank)
        return placement

    def used_by(self, app_id: str) -> Size:
        return self._applications[app_id].used

    def is_contended(self, app_id: str) -> bool:
        """Whether another application waits for room that this one's tasks may be holding."""
        return any(other != app_id for other in self._want_tasks) or any(
            other.id != app_id and self._nodes_for_master(other)
            for other in self._want_master.values()
        )

    def waiting_reason(self, app_id: str) -> str:
        """Why `schedule` left the application waiting. Empty if it waits for nothing."""
        app = self._applications[app_id]
        if app_id not in self._want_master and not app.queues:
            return ""
        if not self._ranks:
            return "Waiting for a node: none is running."
        if app_id in self._want_master:
            wanted = f"Waiting for {app.master_size.memory_mb} MB for the application master"
            if self._nodes_for_master(app):
                return f"{wanted}: running containers hold the memory."
            return f"{wanted}, with room left for a task of {app.task_size}: {self._lasting_lack()}"
        kind = min(app.queues, key=lambda kind: kind.priority)
        wanted = f"Waiting for a container of {kind.size}"
        if not any(n.running and n.room_for_tasks().holds(kind.size) for n in self.nodes.values()):
            return f"{wanted}: {self._lasting_lack()}"
        if avoided := self._avoidable(kind):
            wanted += f" outside {', '.join(sorted(avoided))}"
        return f"{wanted}: running containers hold the room."

    def _lasting_lack(self) -> str:
        running = [node for node in self.nodes.values() if node.running]
        return (
            f"{len(running)} of {len(self.nodes)} nodes are running, and beside the masters of "
            f"running applications the roomiest has {max(n.room_for_tasks() for n in running)}. "
            "End an application, or use a larger cluster."
        )
