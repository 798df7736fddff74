"""Read the input updates of a container's messages, in which repeated lists are left out.

Each of an edge's R consumers must hear of M outputs. A container that runs several in a row gets
the list once, and keeps it until it is assigned a task of another vertex or the DAG ends.
"""

from __future__ import annotations

from collections.abc import Sequence

from minicluster.api.ports import SourceOutput
from minicluster.rpc.umbilical_pb2 import InputUpdate, ToContainer

News = Sequence[SourceOutput]


class Announcements:
    def __init__(self) -> None:
        # By vertex, input, source offset and slot.
        self._kept: dict[tuple[int, int, int, int], News] = {}

    def read(self, message: ToContainer) -> list[tuple[InputUpdate, News]]:
        """Each update with its outputs. Call this for every message."""
        if message.finished_dag:
            self._kept = {}
        found = [(update, self._outputs(update)) for update in message.updates]
        if self._kept and message.assignments:
            vertex = message.assignments[-1].id.vertex
            self._kept = {key: news for key, news in self._kept.items() if key[0] == vertex}
        return found

    def _outputs(self, update: InputUpdate) -> News:
        offset = update.source_offset
        news = [
            SourceOutput(o.source + offset, o.attempt, o.node, o.payload, o.retracted)
            for o in update.outputs
        ]
        if not update.slot:
            return news
        key = update.id.vertex, update.input, offset, update.slot
        if news:
            self._kept[key] = news
        return self._kept[key]
