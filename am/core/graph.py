"""Turn a plan, whose vertices are in order of depth, into the model's vertices, edges and sinks."""

from __future__ import annotations

from am.core.model import Edge, Setup, Sink, Vertex
from minicluster.api.config import Config, master
from minicluster.api.managers import MAX_TASKS
from minicluster.rpc.plan_pb2 import DagPlan
from minicluster.rpc.resource_manager_pb2 import LocalResource
from minicluster.rpc.sizes import Size

_UNLIMITED = MAX_TASKS**2


def build_graph(plan: DagPlan, conf: Config) -> tuple[list[Vertex], list[Edge], list[Sink]]:
    vertices = _vertices(plan, conf)
    edges = _edges(plan, vertices)
    _relate(vertices)
    sinks = [
        Sink(index, given, [vertices[v] for v in given.vertices], len(given.vertices))
        for index, given in enumerate(plan.sinks)
    ]
    for sink in sinks:
        for vertex in sink.vertices:
            vertex.sinks.append(sink)
    return vertices, edges, sinks


def _vertices(plan: DagPlan, conf: Config) -> list[Vertex]:
    files, code = (
        tuple(resource.digest for resource in plan.resources if resource.use == use)
        for use in (LocalResource.WORK_DIR, LocalResource.PYTHON_PATH)
    )
    vertices = []
    for index, given in enumerate(plan.vertices):
        own = conf | Config.from_json(given.conf_json)
        setup = Setup(frozenset(given.env.items()), files, code, own[master.CONTAINER_LAUNCH])
        concurrency = max(own[master.MAX_TASK_CONCURRENCY], 0) or _UNLIMITED
        size = Size.of(given.resources)
        vertices.append(Vertex(index, given, given.name, own, size, setup, concurrency))
    return vertices


def _edges(plan: DagPlan, vertices: list[Vertex]) -> list[Edge]:
    """A plan numbers them by destination, then input, then member of its group."""
    edges: list[Edge] = []
    for vertex in vertices:
        for input, port in enumerate(vertex.plan.inputs):
            previous = None
            for index in port.edges:
                given = plan.edges[index]
                edge = Edge(index, given, vertices[given.source], vertex, input)
                edge.previous_member, previous = previous, edge
                edges.append(edge)
                edge.source.out_edges.append(edge)
                vertex.in_edges.append(edge)
        vertex.unfinished_sources = len(vertex.in_edges)
    return edges


def _relate(vertices: list[Vertex]) -> None:
    for vertex in vertices:
        vertex.bit = len(vertices) - 1 - vertex.index
        for edge in vertex.in_edges:
            vertex.ancestors |= edge.source.ancestors | 1 << edge.source.bit
            vertex.depth = max(vertex.depth, edge.source.depth + 1)
    for vertex in reversed(vertices):
        unrelated = (1 << vertex.bit) - 1
        for edge in vertex.out_edges:
            child = edge.destination
            unrelated &= child.later_unrelated | -1 << child.bit + 1
        vertex.later_unrelated = unrelated
