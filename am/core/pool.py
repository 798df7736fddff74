"""The containers that the application holds, from allocation to exit, across DAGs."""

from __future__ import annotations

import random
from functools import partial

from am.core.commands import LaunchContainer, ReleaseContainer
from am.core.model import Container, ContainerState, Vertex
from am.core.outbox import Outbox
from minicluster.api.config import Config, master
from minicluster.rpc.journal_pb2 import ContainerChanged


class Pool:
    def __init__(self, conf: Config, out: Outbox) -> None:
        self._conf = conf
        self._out = out
        self._random = random.Random(0)
        least, most = conf[master.IDLE_RELEASE_MIN_MS], conf[master.IDLE_RELEASE_MAX_MS]
        # A bound that was given moves the default of the other.
        is_given = master.IDLE_RELEASE_MIN_MS.name in conf
        self._least_idle_ms = least if is_given else min(least, most)
        self._most_idle_ms = max(self._least_idle_ms, most)
        self.dag = 0  # Whose records the changes are.
        self.containers: dict[str, Container] = {}
        self.idle: dict[Container, None] = {}  # Longest idle first.
        self.expired: dict[Container, None] = {}  # Idle for as long as they may be.
        self.stopping: set[Container] = set()
        self.dying: set[Container] = set()  # Stopping, with an attempt perhaps still at work.

    @property
    def held(self) -> int:
        return len(self.containers) - len(self.stopping)

    def add(self, container: Container) -> None:
        self.containers[container.id] = container
        self._log(container, ContainerChanged.ALLOCATED)

    def launch(self, container: Container, vertex: Vertex | None) -> None:
        self._log(container, ContainerChanged.LAUNCHED)
        self._out.commands.append(LaunchContainer(container, vertex))

    def rest(self, container: Container) -> None:
        container.idle_since = self._out.now
        self.idle[container] = None
        self.expired.pop(container, None)
        if self._least_idle_ms >= 0:
            seconds = self._random.uniform(self._least_idle_ms, self._most_idle_ms) / 1000
            self._out.after(seconds, ("idle", container.id), partial(self._expire, container))

    def _expire(self, container: Container) -> None:
        self.expired[container] = None

    def release_expired(self) -> None:
        expired, self.expired = self.expired, {}
        for container in expired:
            if container in self.idle and self.held > self._conf[master.MIN_HELD_CONTAINERS]:
                self.release(container)

    def release(self, container: Container) -> None:
        if container.state is ContainerState.STOPPING or container.id not in self.containers:
            return
        container.state = ContainerState.STOPPING
        self.idle.pop(container, None)
        self.stopping.add(container)
        self._log(container, ContainerChanged.RELEASED)
        self._out.commands.append(ReleaseContainer(container.id))

    def remove(self, container: Container, why: str) -> None:
        del self.containers[container.id]
        self.idle.pop(container, None)
        self.stopping.discard(container)
        self.dying.discard(container)
        self._log(container, ContainerChanged.EXITED, why)

    def _log(self, container: Container, change: ContainerChanged.Change, why: str = "") -> None:
        changed = ContainerChanged(
            container=container.id, node=container.node, change=change, diagnostics=why
        )
        self._out.log(self.dag, container_changed=changed)
