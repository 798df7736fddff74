"""Tez's two DAG schedulers: which vertices may have containers so far."""

from __future__ import annotations

from am.core.model import Vertex
from minicluster.api.config import Config, master


class Order:
    """The controlled one holds a vertex back until its sources have asked for all their tasks."""

    def __init__(self, vertices: list[Vertex], conf: Config) -> None:
        controlled = conf[master.DAG_SCHEDULER].endswith("Controlled")
        # How many of its sources each vertex that is held back still waits for.
        self._awaited = {v: len(v.in_edges) for v in vertices if controlled and v.in_edges}
        self._passed: set[Vertex] = set()
        self.admitted = sum(1 << vertex.bit for vertex in vertices if vertex not in self._awaited)

    def holds_back(self, vertex: Vertex) -> bool:
        return vertex in self._awaited

    def note_releases(self, vertex: Vertex) -> None:
        candidates = [vertex] if self._awaited else []
        while candidates:
            source = candidates.pop()
            if source not in self._passed and self._has_asked_for_all(source):
                self._passed.add(source)
                for edge in source.out_edges:
                    self._awaited[edge.destination] -= 1
                    if not self._awaited[edge.destination]:
                        del self._awaited[edge.destination]
                        self.admitted |= 1 << edge.destination.bit
                        candidates.append(edge.destination)

    def _has_asked_for_all(self, vertex: Vertex) -> bool:
        is_released = vertex.configured is not None and vertex.released == len(vertex.tasks)
        return is_released and not (vertex.tasks and self.holds_back(vertex))
