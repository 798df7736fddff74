"""Put waiting attempts into containers: their order, reuse, locality and the nodes to avoid.

No wait here is for ever: an idle container widens its reach or is released, a node is avoided
only for a while, and a producer with no room takes that of its consumers (`preemption`).
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from am.core import attempts, batching, preemption, routing
from am.core.asks import Asks
from am.core.commands import RunAttempt
from am.core.model import Attempt, Container, ContainerState, Setup, Vertex
from am.core.nodes import Nodes
from am.core.outbox import Outbox
from am.core.pool import Pool
from am.core.queues import Queue, Reach
from minicluster.api.config import Config, master
from minicluster.rpc import journal_pb2 as journal

if TYPE_CHECKING:
    from am.core.dag import DagRun

_AVOID_NODE_S = 1.0
_SHUN_NODE_S = 30.0


class Scheduler:
    def __init__(self, conf: Config, out: Outbox) -> None:
        self._conf = conf
        self._out = out
        self._delay_s = conf[master.LOCALITY_DELAY_MS] / 1000
        self.nodes = Nodes(conf)
        self.pool = Pool(conf, out)
        self.asks = Asks(out, self.nodes)
        self.run: DagRun | None = None
        self.blocked = False  # None of our asks fits anywhere.
        self.contended = False  # Another application waits for room.
        self.shunned: set[str] = set()
        self._queues: dict[int, Queue] = {}
        self._queue_of: dict[Attempt, Queue] = {}

    def enqueue(self, attempt: Attempt) -> None:
        assert self.run
        vertex = attempt.task.vertex
        # Tez's priorities: upstream first, and a retry before a first try.
        priority = 3 * (vertex.depth + 1) * len(self.run.vertices) + 3 * vertex.index - 1
        priority -= bool(attempt.avoided)
        if attempt.hinted:
            attempt.hinted = tuple(filter(self.nodes.usable, attempt.hinted))
        if attempt.avoided:
            if sum(map(self.nodes.usable, attempt.avoided)) >= self.nodes.usable_count:
                attempt.avoided = frozenset()
            else:
                self._out.after(_AVOID_NODE_S, attempt, partial(self._stop_avoiding, attempt))
        if priority not in self._queues:
            is_last = priority > next(reversed(self._queues), -1)
            self._queues[priority] = Queue(vertex, priority, self._out.now)
            if not is_last:
                self._queues = dict(sorted(self._queues.items()))
        queue = self._queue_of[attempt] = self._queues[priority]
        queue.add(attempt)

    def _stop_avoiding(self, attempt: Attempt) -> None:
        attempt.avoided = frozenset()
        if queue := self._queue_of.get(attempt):
            self.asks.cancel(queue, attempt)

    def dequeue(self, attempt: Attempt) -> None:
        if queue := self._queue_of.pop(attempt, None):
            queue.remove(attempt)
            self.asks.cancel(queue, attempt)
            if not queue.attempts:
                del self._queues[queue.priority]

    def remove(self, attempt: Attempt, *, container_is_sound: bool) -> None:
        """Take the attempt out of its queue or container."""
        container, attempt.container = attempt.container, None
        if container is None:
            self.dequeue(attempt)
            return
        del container.attempts[attempt]
        attempt.task.vertex.placed -= 1
        if not container_is_sound:
            self.pool.release(container)
            if container in self.pool.stopping:
                self.pool.dying.add(container)
        elif not container.attempts and container.state is ContainerState.CONNECTED:
            if self._conf[master.CONTAINER_REUSE] and self.nodes.usable(container.node):
                self.pool.rest(container)
            else:
                self.pool.release(container)

    def blacklist(self, node: str) -> bool:
        if not self.nodes.blacklist(node):
            return False
        self.log_node(node, journal.NodeChanged.BLACKLISTED)
        self.asks.cancel_all()
        for container in [idle for idle in self.pool.idle if idle.node == node]:
            self.pool.release(container)
        return True

    def shun(self, node: str) -> None:
        """Blacklist a node that others cannot reach, for a while and at most for this DAG."""
        if self.blacklist(node):
            self.shunned.add(node)
            self._out.after(_SHUN_NODE_S, ("shun", node), partial(self.readmit, node))

    def readmit(self, node: str) -> None:
        self.shunned.discard(node)
        self._out.cancel(("shun", node))
        if node in self.nodes.blacklisted:
            self.nodes.blacklisted.remove(node)
            self.log_node(node, journal.NodeChanged.JOINED, self.nodes.running[node].rack)
            self.asks.cancel_all()

    def log_node(self, node: str, change: journal.NodeChanged.Change, rack: str = "") -> None:
        changed = journal.NodeChanged(node=node, rack=rack, change=change)
        self._out.log(self.pool.dag, node_changed=changed)

    def match_new(self, containers: list[Container]) -> list[Container]:
        """Launch each for the nearest waiting attempt. Returns those that nothing waits for."""
        for reach in Reach:
            containers = [c for c in containers if not self._launch_for_attempt(c, reach)]
        return containers

    def _launch_for_attempt(self, container: Container, reach: Reach) -> bool:
        node = container.node
        rack = self.nodes.rack_mates(node) if reach else ()
        for queue in self._eligible() if self.nodes.usable(node) else ():
            vertex = queue.vertex
            if container.size == vertex.size and (first := queue.first_for(node, reach, rack)):
                container.setup = vertex.setup
                self.pool.launch(container, vertex)
                self._place(first, container)
                return True
        return False

    def connected(self, container: Container) -> None:
        container.state = ContainerState.CONNECTED
        if not container.attempts:
            self.pool.rest(container)
        for attempt in container.attempts:
            self._start(attempt, container)

    def schedule(self) -> None:
        for container in list(self.pool.idle) if self._queues else ():
            self._offer_to_twins(container)
        for container in list(self.pool.idle) if self._queues or self.contended else ():
            self._offer(container)
        # As in Tez, the idle time counts only while no attempt could use the container.
        if self.pool.expired and not self._eligible():
            self.pool.release_expired()
        if not self._queues:
            return
        eligible = self._eligible()
        wanted = {queue.priority: self._containers_wanted(queue) for queue in eligible}
        for priority, queue in self._queues.items():
            self.asks.keep(queue, wanted.get(priority, 0))
        if self.blocked and not self.pool.stopping:
            assert self.run
            preemption.make_room(self.run, eligible)

    def _eligible(self) -> list[Queue]:
        """The queues that may be served now, best first. None is ahead of a waiting ancestor."""
        if not (self.run and self.run.sinks_ready):
            return []
        waiting = 0
        for queue in self._queues.values():
            waiting |= 1 << queue.vertex.index
        return [
            queue
            for queue in self._queues.values()
            if not queue.vertex.ancestors & waiting
            and queue.vertex.room > 0
            and not self.run.holds_back(queue.vertex)
        ]

    def _containers_wanted(self, queue: Queue) -> int:
        # At least one, so that the resource manager says when and why there is no room.
        free = max(1, self.nodes.slots(queue.vertex.size) - self.pool.held)
        return min(len(queue.attempts), queue.vertex.room, free)

    def _offer_to_twins(self, container: Container) -> None:
        for queue in self._eligible():
            if (first := queue.first_twin_of(container)) and _suits(container, queue.vertex):
                self._hand_out(queue, first, container)
                return

    def _offer(self, container: Container) -> None:
        """Give an idle container work, let it wait for work, or release it."""
        eligible = self._eligible()
        may_wait = not eligible and not self.contended
        for queue in eligible:
            if not _suits(container, queue.vertex):
                continue
            waited = self._out.now - max(container.idle_since, queue.since)
            reach, patience = self._reach_after(waited)
            rack = self.nodes.rack_mates(container.node) if reach else ()
            first = queue.first_for(container.node, reach, rack)
            if first and not (waited < self._delay_s and self._should_spread(first, container)):
                self._hand_out(queue, first, container)
                return
            if patience > 0:
                may_wait = True
                self._out.after(patience + 1e-6, ("reach", container.id), lambda: None)
        if not may_wait:
            self.pool.release(container)

    def _reach_after(self, waited: float) -> tuple[Reach, float]:
        """How far an idle container reaches by now, and for how much longer at that level."""
        levels = [Reach.NODE]
        if self._conf[master.RACK_FALLBACK]:
            levels.append(Reach.RACK)
        if self._conf[master.NON_LOCAL_FALLBACK]:
            levels.append(Reach.ANYWHERE)
        level = int(waited / self._delay_s) if self._delay_s else len(levels)
        if level >= len(levels):
            return levels[-1], 0
        return levels[level], (level + 1) * self._delay_s - waited

    def _should_spread(self, attempt: Attempt, container: Container) -> bool:
        """While a DAG has run on one node only, consumers look elsewhere: shuffles cross HTTP."""
        assert self.run
        used = self.run.nodes_used
        return (
            len(used) == 1
            and container.node in used
            and self.nodes.usable_count > 1
            and not (self.blocked or attempt.hinted or attempt.affinity)
            and bool(attempt.task.vertex.in_edges)
        )

    def _hand_out(self, queue: Queue, first: Attempt, container: Container) -> None:
        del self.pool.idle[container]
        container.setup, container.prewarmed = queue.vertex.setup, False
        attempt: Attempt | None = first
        for _ in range(batching.size(queue, self.nodes)):
            if attempt:
                self._place(attempt, container)
                self._start(attempt, container)
                attempt = queue.first_for(container.node, Reach.NODE)
        batching.reclaim_when_overdue(container, self._out)

    def _place(self, attempt: Attempt, container: Container) -> None:
        self.dequeue(attempt)
        attempt.container = container
        attempt.task.vertex.placed += 1
        container.attempts[attempt] = None

    def _start(self, attempt: Attempt, container: Container) -> None:
        assert self.run
        started = journal.AttemptStarted(
            id=attempt.id,
            container=container.id,
            node=container.node,
            pid=container.pid,
            locality=self.nodes.locality(container.node, attempts.hints(attempt.task)),
        )
        # News that is still unsent would reach this attempt twice.
        self.run.send_news()
        attempts.start(self.run, attempt, started)
        self._out.commands.append(RunAttempt(container, attempt))
        self._out.commands.extend(routing.existing_outputs(attempt))


def _suits(container: Container, vertex: Vertex) -> bool:
    """A larger container would do in Tez, but would hide that a task is over its own limit."""
    wanted = vertex.setup
    if container.prewarmed:
        wanted = Setup(wanted.env, wanted.files, launch=wanted.launch)
    return container.setup == wanted and container.size == vertex.size
