"""Which container actors to want from Ray, and which ask each one serves. No I/O and no clock.

Ray places the actors. An actor is slow to start, so one that is no longer wanted, placed or not,
is kept for a moment for the next ask of its size. Ray does not say why an actor has not been
placed, so the asks count as blocked when our own actors leave no room for any, or after a long
wait, for then other users of the cluster hold it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from minicluster.rpc import resource_manager_pb2 as yarn
from minicluster.rpc.sizes import Size

LINGER_S = 3.0
PATIENCE_S = 10.0


class Wish(NamedTuple):
    size: Size
    preferred: str  # Ray takes affinity to one node only.
    avoided: frozenset[str]


@dataclass(eq=False)
class Slot:
    """One container actor."""

    wish: Wish
    ask: int | None  # What it was made for, while that is open.
    node: str = ""  # Once Ray has placed it.
    container: str = ""
    spare_since: float | None = None


@dataclass
class Decisions:
    news: yarn.ToMaster = field(default_factory=yarn.ToMaster)
    create: list[Slot] = field(default_factory=list)
    kill: list[Slot] = field(default_factory=list)


class Slots:
    def __init__(self, container_prefix: str) -> None:
        self.asks: dict[int, yarn.Ask] = {}
        self.slots: list[Slot] = []  # Oldest first, so that the same news gives the same decisions.
        self.by_container: dict[str, Slot] = {}
        self._prefix = container_prefix
        self._containers = 1  # The master is the first.
        self._capacity: Mapping[str, Size] = {}
        self._unusable: frozenset[str] = frozenset()
        self._sizes_seen: set[Size] = set()
        self._waiting_since: float | None = None
        self._headroom = yarn.Headroom()

    def set_nodes(self, capacity: Mapping[str, Size], unusable: frozenset[str]) -> None:
        self._capacity, self._unusable = capacity, unusable
        self._sizes_seen.update(capacity.values())

    def vacate(self, container: str) -> None:
        self.by_container.pop(container).container = ""

    def decide(self, now: float) -> Decisions:
        decisions = Decisions()
        self._refuse_too_large(decisions.news)
        wishes = self._wishes()
        self._allocate(wishes, decisions.news)
        self._create_missing(wishes, decisions)
        if wishes and not any(self._have_room(wishes)):
            self._kill_spare(now, 0, decisions)
        self._kill_spare(now, LINGER_S, decisions)
        if not wishes or decisions.news.allocations or self._waiting_since is None:
            self._waiting_since = now if wishes else None
        self._report_headroom(now, wishes, decisions.news)
        return decisions

    def _refuse_too_large(self, news: yarn.ToMaster) -> None:
        for id, ask in list(self.asks.items()):
            size = Size.of(ask.resources)
            if not any(capacity.holds(size) for capacity in self._sizes_seen):
                why = (
                    f"No Ray node has {size.memory_mb} MB and {size.vcores} CPU(s) for a task "
                    "beside the master. Lower the vertex's memory_mb or vcores."
                )
                news.refusals.add(ask=self.asks.pop(id).id, diagnostics=why)

    def _wishes(self) -> dict[int, Wish]:
        """Most urgent first."""
        wishes = {}
        for ask in sorted(self.asks.values(), key=lambda ask: ask.priority):
            size, avoided = Size.of(ask.resources), self._unusable.union(ask.avoided_nodes)
            if not any(id not in avoided and c.holds(size) for id, c in self._capacity.items()):
                avoided = self._unusable
            near = (id for id in ask.preferred_nodes if id in self._capacity and id not in avoided)
            wishes[ask.id] = Wish(size, next(near, ""), avoided)
        return wishes

    def _free(self) -> dict[str, Size]:
        free = dict(self._capacity)
        for slot in self.slots:
            if left := free.get(slot.node):
                free[slot.node] = left.plus(slot.wish.size, -1)
        return free

    def _have_room(self, wishes: Mapping[int, Wish]) -> list[bool]:
        free = self._free().items()
        return [
            any(id not in avoided and left.holds(size) for id, left in free)
            for size, avoided in {(wish.size, wish.avoided) for wish in wishes.values()}
        ]

    def _allocate(self, wishes: dict[int, Wish], news: yarn.ToMaster) -> None:
        """First on preferred nodes. An ask goes elsewhere only if it cannot expect one of those."""
        idle = [s for s in self.slots if s.node in self._capacity and not s.container]
        free = self._free() if idle else {}
        for settles in (False, True):
            for id, wish in list(wishes.items()) if idle else ():
                near = self.asks[id].preferred_nodes
                can_wait = wish.preferred and free[wish.preferred].holds(wish.size)
                for slot in idle:
                    wanted = slot.node in near or (settles and (slot.ask == id or not can_wait))
                    if wanted and slot.wish.size == wish.size and slot.node not in wish.avoided:
                        idle.remove(slot)
                        del wishes[id]
                        self._give(slot, self.asks.pop(id), news)
                        break

    def _give(self, slot: Slot, ask: yarn.Ask, news: yarn.ToMaster) -> None:
        self._containers += 1
        slot.container = f"{self._prefix}{self._containers:06}"
        slot.ask = slot.spare_since = None
        self.by_container[slot.container] = slot
        news.allocations.add(
            ask=ask.id, container=slot.container, node=slot.node, resources=ask.resources
        )

    def _create_missing(self, wishes: Mapping[int, Wish], decisions: Decisions) -> None:
        spare: defaultdict[Wish, list[Slot]] = defaultdict(list)
        for slot in self.slots:
            if slot.node or slot.ask is None or wishes.get(slot.ask) != slot.wish:
                slot.ask = None
                if not slot.node:
                    spare[slot.wish].append(slot)
        served = {slot.ask for slot in self.slots}
        for id, wish in wishes.items():
            if id in served:
                continue
            if spare[wish]:
                slot = spare[wish].pop()
                slot.ask, slot.spare_since = id, None
            else:
                decisions.create.append(Slot(wish, id))
        self.slots += decisions.create

    def _kill_spare(self, now: float, after_s: float, decisions: Decisions) -> None:
        for slot in [slot for slot in self.slots if slot.ask is None and not slot.container]:
            if slot.spare_since is None:
                slot.spare_since = now
            if now - slot.spare_since >= after_s:
                self.slots.remove(slot)
                decisions.kill.append(slot)

    def _report_headroom(self, now: float, wishes: dict[int, Wish], news: yarn.ToMaster) -> None:
        headroom = yarn.Headroom()
        if self._waiting_since is not None and (
            now - self._waiting_since >= PATIENCE_S or not any(self._have_room(wishes))
        ):
            size = next(iter(wishes.values())).size
            headroom.blocked = True
            headroom.waiting_reason = (
                f"Waiting for Ray to find {size.memory_mb} MB and {size.vcores} CPU(s) on one "
                "node. `ray status` shows what holds them."
            )
        if headroom != self._headroom:
            self._headroom = headroom
            news.headroom.CopyFrom(headroom)
            news.headroom.SetInParent()
