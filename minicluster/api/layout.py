"""Tez's rules for a DAG as a whole, and what follows from them: its order and task counts."""

from __future__ import annotations

import graphlib
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from minicluster.api.connectors import Source
from minicluster.api.errors import InvalidDAG

if TYPE_CHECKING:
    from minicluster.api.dag import DAG, Edge, Vertex
    from minicluster.api.loading import Deferred
    from minicluster.api.managers import VertexManager


class Layout(NamedTuple):
    # In topological order. None: decided at run time.
    parallelism: dict[Vertex, int | None]
    in_edges: dict[Vertex, list[Edge]]
    managers: dict[Vertex, VertexManager | Deferred | None]  # None: the master picks one.


def lay_out(dag: DAG) -> Layout:
    """Raises InvalidDAG. The DAG is left as it is."""
    if not dag.vertices:
        raise InvalidDAG(f"DAG {dag.name!r} has no vertices. Add one with dag.vertex().")
    in_edges: dict[Vertex, list[Edge]] = {vertex: [] for vertex in dag.vertices.values()}
    for edge in dag.edges:
        in_edges[edge.destination].append(edge)
    _check_names(dag)
    parallelism: dict[Vertex, int | None] = {}
    managers = {}
    for vertex in _in_order(in_edges):
        edges = in_edges[vertex]
        managers[vertex] = _manager(vertex, edges)
        parallelism[vertex] = _task_count(vertex, edges, parallelism)
        if parallelism[vertex] is None and managers[vertex] is None:
            _check_decidable(vertex, edges, parallelism)
    for edge in dag.edges:
        if edge.kind.persistence == "PERSISTED_RELIABLE":
            raise InvalidDAG(
                f"The edge from {edge.source.name!r} to {edge.destination.name!r} is "
                "PERSISTED_RELIABLE, which Tez does not support either. Use PERSISTED or EPHEMERAL."
            )
    return Layout(parallelism, in_edges, managers)


def _check_names(dag: DAG) -> None:
    ports = [(v, "input", name) for v in dag.vertices.values() for name in v.sources]
    for owners in (dag.vertices, dag.groups):
        ports += [(v, "output", n) for o in owners.values() for n in o.sinks for v in o.members]
    for vertex, _, name in ports:
        if name in dag.vertices:
            raise InvalidDAG(
                f"Vertex {vertex.name!r} has a source or sink named {name!r}, which is also the "
                "name of a vertex. Rename one of them."
            )
    for edge in dag.edges:
        ports.append((edge.destination, "input", edge.input_name))
        ports += [(member, "output", edge.output_name) for member in edge.source.members]
    for (vertex, side, name), uses in Counter(ports).items():
        if uses > 1:
            raise InvalidDAG(f"Vertex {vertex.name!r} has two {side}s named {name!r}. Rename one.")


def _in_order(in_edges: dict[Vertex, list[Edge]]) -> list[Vertex]:
    sorter: graphlib.TopologicalSorter[Vertex] = graphlib.TopologicalSorter()
    for vertex, edges in in_edges.items():
        sorter.add(vertex, *(member for edge in edges for member in edge.source.members))
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(repr(vertex.name) for vertex in error.args[1])
        raise InvalidDAG(
            f"The edges form a cycle: {cycle}. To iterate, run one DAG per round."
        ) from None


def _manager(vertex: Vertex, edges: list[Edge]) -> VertexManager | Deferred | None:
    inputs = {edge.input_name: edge.kind for edge in edges}
    for kind in inputs.values():
        if (brought := kind.vertex_manager(vertex.name, inputs)) is not None:
            if vertex.manager is not None or vertex.parallelism is not None:
                raise InvalidDAG(
                    f"The {type(kind).__name__} edges into {vertex.name!r} decide its tasks. "
                    "Leave out the vertex's parallelism and manager."
                )
            return brought
    return vertex.manager


def _task_count(vertex: Vertex, edges: list[Edge], known: dict[Vertex, int | None]) -> int | None:
    count = vertex.parallelism
    for edge in edges:
        if (required := edge.kind.required_parallelism) is not None:
            if count not in (None, required):
                raise InvalidDAG(
                    f"Vertex {vertex.name!r} has {count} tasks, but the range bounds on its edge "
                    f"from {edge.source.name!r} make {required}. Give one bound fewer than tasks."
                )
            count = required
    paired = [m for e in edges if e.kind.movement == "ONE_TO_ONE" for m in e.source.members]
    if count is None:
        count = next((known[source] for source in paired if known[source] is not None), None)
    if count is None:
        return None
    for source in paired:
        if known[source] != count:
            theirs = "a number decided at run time" if known[source] is None else known[source]
            raise InvalidDAG(
                f"A ONE_TO_ONE edge needs the same parallelism at both ends, but {vertex.name!r} "
                f"has {count} tasks and {source.name!r} has {theirs}. Make them equal, or leave "
                "out the destination's."
            )
    return count


def _check_decidable(vertex: Vertex, edges: list[Edge], known: dict[Vertex, int | None]) -> None:
    if not (
        any(map(_may_have_splits, vertex.sources.values()))
        or any(edge.kind.movement == "SCATTER_GATHER" for edge in edges)
        or any(known[member] is None for edge in edges for member in edge.source.members)
    ):
        raise InvalidDAG(
            f"Nothing decides how many tasks vertex {vertex.name!r} has. Give it a parallelism, "
            "a source with splits, a scatter-gather or one-to-one input, or a manager."
        )


def _may_have_splits(source: Source) -> bool:
    # A source that resolves itself may get its initializer only then.
    return type(source).resolve is not Source.resolve or source.initializer is not None
