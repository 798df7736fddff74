"""What a DAG left behind. Its records are parsed only when something in them is asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from minicluster.api.errors import MiniClusterError

if TYPE_CHECKING:
    from minicluster.api.connectors import Sink
    from minicluster.api.counters import Counters
    from minicluster.journal.history import Attempt, DagHistory, InjectedFault, VertexHistory

T = TypeVar("T")


class Delivery(NamedTuple):
    """What a sink that collects has brought to the client."""

    name: str
    owner: str
    sink: Sink
    decode: Callable[[bytes], Any]
    data: bytes | None


def vertex_named(vertices: Mapping[str, T], vertex: Any) -> T:
    """`vertex` is a Vertex or its name."""
    name = getattr(vertex, "name", vertex)
    if name not in vertices:
        raise KeyError(f"The DAG has no vertex {name!r}. Its vertices are {list(vertices)}.")
    return vertices[name]


class Result:
    """A DAG that has ended. It stays readable after its client and cluster are gone."""

    def __init__(
        self,
        *,
        name: str,
        app_id: str,
        history_dir: str,
        state: str,
        diagnostics: str,
        history: Callable[[], DagHistory],
        deliveries: Sequence[Delivery],
    ) -> None:
        self.name = name
        self.app_id = app_id
        self.history_dir = history_dir  # The journal, and each container's logs.
        self.state = state  # SUCCEEDED, FAILED, KILLED or ERROR.
        self.diagnostics = diagnostics
        self._history = history
        self._deliveries = deliveries

    def __repr__(self) -> str:
        return f"<Result of DAG {self.name!r} in {self.app_id}: {self.state}>"

    @property
    def cause(self) -> str | None:
        return self._history().cause

    @functools.cached_property
    def counters(self) -> Counters:
        """`counters[group][name]`, summed over each task's final successful attempt."""
        return self._history().counters

    @property
    def vertices(self) -> Mapping[str, VertexHistory]:
        return self._history().vertices

    @property
    def faults(self) -> list[InjectedFault]:
        """Each time that one of its faults fired, in order."""
        return self._history().faults

    def attempts(self, vertex: Any) -> list[Attempt]:
        """Every attempt of a vertex, by task and then number."""
        return vertex_named(self.vertices, vertex).attempts

    def collected(self, sink: str | Sink | None = None, *, vertex: str | None = None) -> Any:
        """The pairs written to a CollectSink, in task order, or another sink's committed result.

        `sink` is its name, or the sink itself; it may be left out if the DAG has only one.
        `vertex` tells sinks of the same name apart.
        """
        matches = [
            delivery
            for delivery in self._deliveries
            if sink in (None, delivery.name, delivery.sink) and vertex in (None, delivery.owner)
        ]
        if len(matches) != 1:
            known = ", ".join(f"{d.name!r} (vertex={d.owner!r})" for d in self._deliveries)
            problem = "More than one" if matches else "No"
            raise KeyError(
                f"{problem} CollectSink matches {sink!r}. The DAG has {known or 'none'}."
            )
        delivery = matches[0]
        if delivery.data is None:
            raise MiniClusterError(
                f"DAG {self.name!r} ended {self.state}, and the pairs of sink {delivery.name!r} "
                f"did not reach the client.\n{self.diagnostics}".strip()
            )
        return delivery.decode(delivery.data)
