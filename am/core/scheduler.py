"""Put waiting attempts into containers: their order, reuse, locality and the nodes to avoid.

No wait here is for ever: an idle container widens its reach or is released, a node is avoided
only for a while, and a producer with no room takes that of its consumers (`preemption`).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from am.core import attempts, batching, preemption, routing
from am.core.asks import Asks
from am.core.commands import RunAttempt, SendEvent
from am.core.model import Attempt, Container, ContainerState, Setup, Vertex
from am.core.nodes import Nodes
from am.core.outbox import Outbox
from am.core.pool import Pool
from am.core.queues import Backlog, Queue, Reach
from minicluster.api.config import Config, master
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.sizes import Size

if TYPE_CHECKING:
    from am.core.dag import DagRun

_AVOID_NODE_S = 1.0
_SHUN_NODE_S = 30.0
_SMALLEST = Size(1, 1)
# Queues that are looked at, beyond as many as the cluster could serve at once.
_LOOK_AHEAD = 8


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
        self._backlog = Backlog()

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
        self._backlog.add(attempt, priority, self._out.now)

    def _stop_avoiding(self, attempt: Attempt) -> None:
        attempt.avoided = frozenset()
        if queue := self._backlog.queue_of.get(attempt):
            self.asks.cancel(queue, attempt)

    def dequeue(self, attempt: Attempt) -> None:
        if queue := self._backlog.remove(attempt):
            self.asks.cancel(queue, attempt)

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
        for container in list(self.pool.idle) if self._backlog.twinned else ():
            self._offer_to_twins(container)
        for container in list(self.pool.idle) if self._backlog or self.contended else ():
            self._offer(container)
        wanted = {queue: self._containers_wanted(queue) for queue in self._eligible()}
        # As in Tez, the idle time counts only while no attempt could use the container.
        if self.pool.expired and not wanted:
            self.pool.release_expired()
        if wanted or self.asks:
            self.asks.keep(wanted)
        if wanted and self.blocked and not self.pool.stopping:
            assert self.run
            preemption.make_room(self.run, self._backlog)

    def _eligible(self) -> Iterator[Queue]:
        """The best of the queues that may be served now. The others' turn comes as these empty."""
        if not (self._backlog and self.run and self.run.sinks_ready):
            return iter(())
        most = self.nodes.slots(_SMALLEST) + _LOOK_AHEAD
        return islice(self._backlog.eligible(self.run.order.admitted), most)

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
        is_in_the_way, may_wait = self.contended, False
        for queue in self._eligible():
            is_in_the_way = True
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
        if is_in_the_way and not may_wait:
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
        for attempt in batching.choose(queue, first, container.node, self.nodes):
            self._place(attempt, container)
            self._start(attempt, container)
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
        for payload in attempt.task.vertex.task_events.get(attempt.task.index, ()):
            self._out.commands.append(SendEvent(container, attempt, payload))


def _suits(container: Container, vertex: Vertex) -> bool:
    """A larger container would do in Tez, but would hide that a task is over its own limit."""
    wanted = vertex.setup
    if container.prewarmed:
        wanted = Setup(wanted.env, wanted.files, launch=wanted.launch)
    return container.setup == wanted and container.size == vertex.size
