"""The master's side of the client's stream: requests in, each DAG's journal records out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from am.core.application import Application
from minicluster.api.config import master
from minicluster.rpc.journal_pb2 import Record
from minicluster.rpc.session_pb2 import DagRecords, FromClient, ToClient

# None ends the stream.
Send = Callable[[ToClient | None], None]

_UPDATE_INTERVAL_S = 0.02
_MESSAGE_BYTES = 4 * 2**20
# How long a recovered master with nothing to do waits for its client to come back.
_REATTACH_S = 10.0


@dataclass
class _Story:
    """One DAG's records, kept until its client has them all."""

    records: list[bytes] = field(default_factory=list)
    commits: list[bytes] = field(default_factory=list)
    finished: bool = False
    sent: int | None = None  # None while the attached client has not asked for them.


class Session:
    def __init__(self, application: Application, *, recovered: bool) -> None:
        self._application = application
        self._out = application.out
        self._send: Send | None = None
        self._stories: defaultdict[int, _Story] = defaultdict(_Story)
        self._has_been_asked = False
        self._prewarm_requests = 0
        self._update_due = False
        self._update_planned = False
        self._was_busy = True
        self._closing = False
        self.ending: str | None = None  # Once set, the master exits, for this reason.
        if recovered:
            self._out.after(_REATTACH_S, "reattach", self._close_if_alone)

    def attach(self, send: Send) -> None:
        self.end_stream()
        self._send = send
        self._closing = False

    def detach(self, send: Send) -> None:
        if send is self._send:
            self.end_stream()
            self._closing = True

    def end_stream(self) -> None:
        if self._send:
            self._send(None)
        self._send = None
        for story in self._stories.values():
            story.sent = None

    def _close_if_alone(self) -> None:
        self._closing |= self._send is None

    def on_request(self, request: FromClient) -> None:
        application = self._application
        match request.WhichOneof("request"):
            case "submit":
                number = request.submit.dag
                if number in self._stories:
                    self._update_due = True
                else:
                    # Its first records go with the next update: a short DAG needs only one.
                    application.submit(number, request.submit.plan)
                self._stories[number].sent = 0
                if not self._has_been_asked:
                    self._has_been_asked = True
                    self._forget_before(number)
            case "kill_dag":
                application.kill(request.kill_dag, "The DAG was killed by its client.")
            case "prewarm":
                application.prewarm(request.prewarm.containers)
                self._prewarm_requests += 1
            case "shut_down":
                self._closing = True
                for number in list(application.unfinished):
                    application.kill(number, "The DAG was killed because its client closed.")

    def _forget_before(self, number: int) -> None:
        """A client asks a new master for its DAGs in order, and not for those that it saw end."""
        for earlier, story in list(self._stories.items()):
            if earlier < number and story.finished:
                del self._stories[earlier]

    def record(self, records: Iterable[Record], serialised: Iterable[bytes]) -> None:
        """Take records that are in the journal."""
        for record, data in zip(records, serialised, strict=True):
            if record.dag:
                story = self._stories[record.dag]
                if story.finished:
                    # News of a container or node, in the turn in which the DAG ended.
                    # The client takes the last record for the DAG's end.
                    continue
                story.records.append(data)
                kind = record.WhichOneof("event")
                if kind == "commit_finished":
                    story.commits.append(data)
                elif kind == "dag_finished":
                    story.finished = self._update_due = True
                if not self._update_planned:
                    self._update_planned = True
                    self._out.after(_UPDATE_INTERVAL_S, "update", self._plan_update)

    def _plan_update(self) -> None:
        self._update_due, self._update_planned = True, False

    def settle(self) -> None:
        application = self._application
        if self._send and self._update_due:
            self._update_due = False
            for number, story in list(self._stories.items()):
                self._update(self._send, number, story)
        while self._send and self._prewarm_requests and not application.is_prewarming:
            self._prewarm_requests -= 1
            self._send(ToClient(prewarmed=application.scheduler.pool.held))
        busy = bool(application.unfinished)
        if self._closing and not busy:
            self.ending = ""
        if busy != self._was_busy:
            self._was_busy = busy
            self._restart_timeout(busy)

    def _update(self, send: Send, number: int, story: _Story) -> None:
        while story.sent is not None and story.sent < len(story.records):
            first, size = story.sent, 0
            while story.sent < len(story.records) and size < _MESSAGE_BYTES:
                size += len(story.records[story.sent])
                story.sent += 1
            news = DagRecords(
                dag=number, restart=not first, records=story.records[first : story.sent]
            )
            if story.finished and story.sent == len(story.records):
                news.finished = True
                news.commits.extend(story.commits)
                del self._stories[number]
            send(ToClient(records=news))

    def _restart_timeout(self, busy: bool) -> None:
        seconds = self._application.conf[master.SESSION_TIMEOUT_S]
        if busy or seconds < 0:
            self._out.cancel("timeout")
        else:
            self._out.after(seconds, "timeout", self._time_out)

    def _time_out(self) -> None:
        key = master.SESSION_TIMEOUT_S
        if not self._application.unfinished:
            self.ending = (
                f"Session timed out: no DAG came for {self._application.conf[key]} s ({key.name})."
            )
