"""The application's open requests for containers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from am.core.commands import AskContainer, CancelAsk
from am.core.model import Attempt
from am.core.nodes import Nodes
from am.core.outbox import Outbox
from am.core.queues import Queue
from minicluster.rpc.sizes import Size

_PREWARM_PRIORITY = 2**30


class Asks:
    def __init__(self, out: Outbox, nodes: Nodes) -> None:
        self._out = out
        self._nodes = nodes
        self._ids = itertools.count(1)
        self._owners: dict[int, tuple[Queue, Attempt]] = {}
        self._asking: Mapping[Queue, int] = {}
        self.prewarming: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._owners)

    def keep(self, wanted: Mapping[Queue, int]) -> None:
        """Have so many asks open for each of these queues, and none for any other."""
        for queue in self._asking:
            if queue not in wanted:
                self._keep(queue, 0)
        for queue, count in wanted.items():
            if len(queue.asks) != count:
                self._keep(queue, count)
        self._asking = wanted

    def _keep(self, queue: Queue, wanted: int) -> None:
        """They are made for its last attempts. Reuse serves the first, so few are cancelled."""
        while len(queue.asks) > wanted:
            self.cancel(queue, next(reversed(queue.asks)))
        if missing := wanted - len(queue.asks):
            unasked = (a for a in reversed(queue.attempts) if a not in queue.asks)
            for attempt in reversed(list(itertools.islice(unasked, missing))):
                self._ask(queue, attempt)

    def _ask(self, queue: Queue, attempt: Attempt) -> None:
        ask = queue.asks[attempt] = next(self._ids)
        self._owners[ask] = queue, attempt
        preferred = attempt.hinted or ((attempt.affinity,) if attempt.affinity else ())
        avoided = sorted(attempt.avoided | self._nodes.blacklisted)
        size = queue.vertex.size
        self._out.commands.append(AskContainer(ask, queue.priority, size, preferred, avoided))

    def cancel(self, queue: Queue, attempt: Attempt) -> None:
        if ask := queue.asks.pop(attempt, None):
            del self._owners[ask]
            self._out.commands.append(CancelAsk(ask))

    def cancel_all(self) -> None:
        for queue, attempt in list(self._owners.values()):
            self.cancel(queue, attempt)

    def answered(self, ask: int) -> Attempt | None:
        """The attempt that the ask was for, if it was still open."""
        self.prewarming.discard(ask)
        if ask not in self._owners:
            return None
        queue, attempt = self._owners.pop(ask)
        del queue.asks[attempt]
        return attempt

    def prewarm(self, count: int, size: Size) -> None:
        for ask in itertools.islice(self._ids, max(count, 0)):
            self.prewarming.add(ask)
            self._out.commands.append(AskContainer(ask, _PREWARM_PRIORITY, size))

    def stop_prewarming(self) -> None:
        self._out.commands.extend(map(CancelAsk, sorted(self.prewarming)))
        self.prewarming.clear()
