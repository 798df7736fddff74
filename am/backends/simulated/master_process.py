"""One epoch of the production master, driven by the virtual clock instead of a thread."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from am.backends.simulated.clock import Clock, Stream
from am.shell.master import Master
from am.shell.wire import ContainerWire
from minicluster.api.hosting import ContainerContext
from minicluster.rpc.resource_manager_pb2 import FromMaster, ToMaster

T = TypeVar("T")


class _Died(BaseException):
    """The process was killed in the middle of a turn."""


class MasterProcess:
    """The master's loop, backend and journal in one, since all three die with it."""

    address = "simulated"

    def __init__(
        self,
        host: ContainerContext,
        clock: Clock,
        latency: Callable[[], float],
        journal: list[bytes],
        nodes: ToMaster,
        wire: ContainerWire,
        on_request: Callable[[MasterProcess, FromMaster], None],
    ) -> None:
        self.epoch = host.epoch
        self.alive = True
        self.inherited = journal[:]
        # Set to cut its next journal write short, at this fraction, and have it die there.
        self.tear: tuple[float, Callable[[], None]] | None = None
        self._journal = journal
        self._clock = clock
        self._latency = latency
        self._on_request = on_request
        self._requests = Stream(clock, latency)
        self._news = Stream(clock, latency)
        self._inbox: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self._next_turn: float | None = None
        self.master = Master(host, self, self, self, clock.now, nodes, wire)
        self._plan_turn(clock.now)

    def tell(self, news: ToMaster) -> None:
        self._news.send(self.post, self.master.application.on_resources, news)

    def post(self, action: Callable[..., None], *arguments: Any) -> None:
        self._inbox.append((action, arguments))
        # Not at once, so that a turn may find several things to do, as a busy master does.
        self._plan_turn(self._clock.now + self._latency())

    def run_aside(
        self,
        work: Callable[[], T],
        done: Callable[[T], None],
        failed: Callable[[BaseException], None],
    ) -> None:
        def run() -> None:
            try:
                if self.alive:
                    self.post(done, work())
            except Exception as error:
                self.post(failed, error)

        self._clock.after(self._latency(), run)

    def _plan_turn(self, time: float) -> None:
        if self._next_turn is None or time < self._next_turn:
            self._next_turn = time
            self._clock.at(time, self._turn, time)

    def _turn(self, planned_for: float) -> None:
        if not self.alive or planned_for != self._next_turn:
            return
        actions, self._inbox, self._next_turn = self._inbox, [], None
        try:
            self.master.turn(self._clock.now, actions)
        except _Died:
            return
        if self.master.outcome is not None:
            self.request(FromMaster(finish=self.master.outcome))
            self.alive = False
        elif (wakeup := self.master.next_wakeup) is not None:
            self._plan_turn(wakeup)

    def append(self, records: list[bytes]) -> None:
        if self.tear:
            fraction, kill = self.tear
            self._journal += records[: int(fraction * len(records))]
            kill()
            raise _Died
        self._journal += records

    def request(self, message: FromMaster) -> None:
        self._requests.send(self._on_request, self, message)

    def install_code(self, archives: Sequence[str]) -> None:
        """Plugins are loaded in the simulating process, which has their modules."""

    def discard_dag(self, dag: int, nodes: Collection[str]) -> None:
        """There are no files."""
