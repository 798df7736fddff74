"""What a whole journal tells: the DAGs, and the masters, containers and nodes that they shared."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from minicluster.journal.file import JournalReader
from minicluster.journal.history import DagHistory
from minicluster.rpc import journal_pb2 as pb

_MOST_COMMON = frozenset({"attempt_started", "attempt_ended"})

_FIRST_DAG_WITHIN_BYTES = 256 * 1024


@dataclass(slots=True)
class Container:
    id: str
    node: str
    allocated_at: float
    is_master: bool = False
    ended_at: float | None = None


class Event(NamedTuple):
    time: float
    kind: str  # "lost", "joined", "blacklisted" or "master".
    node: str
    text: str


def first_dag_name(history_dir: str) -> str:
    """What tells one session from another, without reading all its journal. Empty if unknown."""
    records = map(pb.Record.FromString, JournalReader(history_dir).read(_FIRST_DAG_WITHIN_BYTES)[0])
    return next((r.dag_submitted.plan.name for r in records if r.HasField("dag_submitted")), "")


class ApplicationHistory:
    """It is as current as the last `refresh`."""

    def __init__(self, history_dir: str) -> None:
        self.reader = JournalReader(history_dir)
        self.epoch = 0
        self.torn_bytes = 0
        self._clear()

    def _clear(self) -> None:
        self.id = self.name = ""
        self.state = ""  # Set once a master has recorded the end.
        self.records = 0
        self.last_time = 0.0
        self.dags: dict[int, DagHistory] = {}
        self.masters: dict[int, Container] = {}  # By epoch.
        self.containers: dict[str, Container] = {}
        self.racks: dict[str, str] = {}
        self.events: list[Event] = []
        self._lost: set[str] = set()
        self._master_started_at = 0.0

    def refresh(self) -> None:
        journal = self.reader.read()
        if journal.epoch != self.epoch:
            self._clear()
        self.epoch, self.torn_bytes = journal.epoch, journal.torn_bytes
        for data in journal.records:
            self.apply(pb.Record.FromString(data))

    def apply(self, record: pb.Record) -> None:
        self.records += 1
        self.last_time = record.time
        if number := record.dag:
            if number not in self.dags:
                self.dags[number] = DagHistory()
            self.dags[number].apply(record)
        kind = record.WhichOneof("event")
        if kind is None or kind in _MOST_COMMON:
            return
        match getattr(record, kind):
            case pb.MasterStarted() as started:
                self._master_started(started, record.time)
            case pb.MasterFinished(state=state):
                self.state = pb.State.Name(state)
            case pb.ContainerChanged(container=id, node=node, change=change):
                container = self.containers.setdefault(id, Container(id, node, record.time))
                if change == pb.ContainerChanged.EXITED:
                    container.ended_at = record.time
            case pb.NodeChanged() as changed:
                self._node_changed(changed, record.time)

    def _master_started(self, started: pb.MasterStarted, time: float) -> None:
        self.id, self.name, self._master_started_at = started.app_id, started.name, time
        self._end_containers(time)
        master = Container(started.container, started.node, time, is_master=True)
        self.masters[started.epoch] = self.containers[master.id] = master
        if started.epoch > 1:
            text = f"A new application master took over on {started.node}"
            self.events.append(Event(time, "master", started.node, text))

    def _node_changed(self, changed: pb.NodeChanged, time: float) -> None:
        node = changed.node
        if changed.change == pb.NodeChanged.JOINED:
            # A new master hears of every node.
            if node in self._lost or time > self._master_started_at:
                self.events.append(Event(time, "joined", node, f"{node} joined"))
            self.racks[node] = changed.rack
            self._lost.discard(node)
        elif changed.change == pb.NodeChanged.BLACKLISTED:
            self.events.append(Event(time, "blacklisted", node, f"{node} was blacklisted"))
        elif changed.change == pb.NodeChanged.LOST and node not in self._lost:
            self._lost.add(node)
            self.events.append(Event(time, "lost", node, f"{node} was lost"))

    def _end_containers(self, time: float) -> None:
        for container in self.containers.values():
            container.ended_at = container.ended_at or time

    def conclude(self, state: str, diagnostics: str, time: float) -> str:
        """The application has ended, in `state`, which may be UNKNOWN. Ends what was left open.

        Returns a notice if the journal does not tell the whole story.
        """
        # A master that is killed, or that dies, writes no end. That loses nothing.
        was_stopped = state in ("KILLED", "FAILED") and not self.torn_bytes
        time = max(time, self.last_time) if was_stopped else self.last_time
        self._end_containers(time)
        is_between_dags = all(dag.finished_at for dag in self.dags.values())
        for number, dag in self.dags.items():
            if dag.finished_at is None and was_stopped:
                finished = pb.DagFinished(state=state, diagnostics=diagnostics)
                dag.apply(pb.Record(time=time, dag=number, dag_finished=finished))
            elif dag.finished_at is None:
                dag.lose_track(time)
        if self.torn_bytes:
            return (
                f"The journal is truncated or damaged: its last {self.torn_bytes:,} bytes cannot "
                "be read. This shows what happened before that."
            )
        if self.state or was_stopped or (state == "UNKNOWN" and is_between_dags):
            return ""
        doubt = ", or is still being written" * (state == "UNKNOWN")
        return f"The journal is truncated{doubt}: it stops before the application's end."
