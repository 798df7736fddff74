"""Compile a DAG into the plan that a master runs. Whatever can be refused is refused here."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from minicluster.api.config import Config, master
from minicluster.api.connectors import Sink, Source, SubmitContext
from minicluster.api.dag import DAG, Edge, Vertex, VertexGroup
from minicluster.api.errors import InvalidDAG
from minicluster.api.layout import lay_out
from minicluster.client import shipping
from minicluster.client.bundles import Bundles
from minicluster.client.overlap import check_paths
from minicluster.client.pickling import JobPickler
from minicluster.fs import blobs
from minicluster.rpc.plan_pb2 import Blob, DagPlan, EdgePlan, Hint, VertexPlan
from minicluster.rpc.resource_manager_pb2 import Resources

# Both well below gRPC's limit, since a plan also comes back in a message full of records.
MAX_INLINE_BYTES = 4 * 2**20
MAX_PLAN_BYTES = 32 * 2**20


class Staging(NamedTuple):
    """Where a DAG's bulk data goes."""

    folder: str
    bundles: Bundles


class BoundSink(NamedTuple):
    name: str
    owner: str  # Its vertex or group.
    given: Sink
    resolved: Sink


class Compiled(NamedTuple):
    plan: DagPlan
    sinks: list[BoundSink]  # As in the plan.


def task_size(vertex: Vertex, dag_conf: Config) -> Resources:
    conf = dag_conf | vertex.conf
    return Resources(
        memory_mb=vertex.memory_mb or conf[master.TASK_MEMORY_MB],
        vcores=vertex.vcores or conf[master.TASK_VCORES],
    )


def compile_plan(dag: DAG, conf: Config, staging: Callable[[], Staging]) -> Compiled:
    """`conf` is the client's. `staging` is called only if there is something to stage."""
    return _Compiler(dag, conf, staging).compile()


class _Compiler:
    def __init__(self, dag: DAG, conf: Config, staging: Callable[[], Staging]) -> None:
        self._dag = dag
        self._conf = conf | dag.conf
        self._staging = staging
        self._layout = lay_out(dag)
        self._index = {vertex: index for index, vertex in enumerate(self._layout.parallelism)}
        self._pickler = JobPickler()
        self._plan = DagPlan(name=dag.name, conf_json=dag.conf.to_json())
        self._blobs = blobs.Packer(MAX_INLINE_BYTES, self._stage)
        self._preload: dict[Vertex, set[str]] = {vertex: set() for vertex in self._index}
        self._sources: dict[str, Source] = {}
        self._sinks: dict[str, BoundSink] = {}

    def compile(self) -> Compiled:
        dag, plan = self._dag, self._plan
        shipping.check_shipped(dag.shipped)
        for vertex in self._index:
            self._add_vertex(vertex)
        owners: list[Vertex | VertexGroup] = [*self._index, *dag.groups.values()]
        for owner in owners:
            self._add_sinks(owner)
        check_paths(
            self._sources,
            {what: sink.resolved for what, sink in self._sinks.items()},
            commits_early=not self._conf[master.COMMIT_ON_DAG_SUCCESS],
        )
        for vertex_plan, modules in zip(plan.vertices, self._preload.values(), strict=True):
            vertex_plan.preload.extend(sorted(modules))
        plan.resources.extend(
            shipping.resources(dag.shipped, self._pickler.imports, lambda: self._staging().bundles)
        )
        if (size := plan.ByteSize()) > MAX_PLAN_BYTES:
            raise InvalidDAG(
                f"The config, env and hints of DAG {dag.name!r} take {size >> 20} MiB, and the "
                f"limit is {MAX_PLAN_BYTES >> 20} MiB. Send bulk data with dag.ship() instead."
            )
        return Compiled(plan, list(self._sinks.values()))

    def _add_vertex(self, vertex: Vertex) -> None:
        who = f"vertex {vertex.name!r}"
        parallelism = self._layout.parallelism[vertex]
        plan = self._plan.vertices.add(
            name=vertex.name,
            processor=self._blob(vertex.processor, f"the processor of {who}"),
            parallelism=-1 if parallelism is None else parallelism,
            conf_json=vertex.conf.to_json(),
            resources=task_size(vertex, self._conf),
            env=vertex.env,
            hints=[Hint(nodes=nodes) for nodes in vertex.hints],
            manager=self._blob(self._layout.managers[vertex], f"the manager of {who}"),
        )
        for name, given in vertex.sources.items():
            what = f"source {name!r} of {who}"
            source = given.resolve(self._context(vertex.conf, what))
            self._sources[what] = given
            self._preload[vertex].update(source.preload)
            plan.sources.add(
                name=name,
                input=self._blob(source.input, f"the {what}"),
                initializer=self._blob(source.initializer, f"the {what}"),
            )
        for edge in self._layout.in_edges[vertex]:
            self._add_edge(edge, plan)

    def _add_edge(self, edge: Edge, destination: VertexPlan) -> None:
        what = f"the edge from {edge.source.name!r} to {edge.destination.name!r}"
        kind, members = edge.kind, edge.source.members
        output, manager = self._blob(kind.output(), what), self._blob(kind.manager(), what)
        first = len(self._plan.edges)
        for member in members:
            self._plan.edges.add(
                source=self._index[member],
                destination=self._index[edge.destination],
                movement=EdgePlan.Movement.Value(kind.movement),
                concurrent=kind.concurrent,
                ranged=kind.ranged,
                output_name=edge.output_name,
                output=output,
                manager=manager,
            )
        destination.inputs.add(
            name=edge.input_name,
            input=self._blob(kind.input(), what),
            edges=range(first, first + len(members)),
        )
        for vertex in (*members, edge.destination):
            self._preload[vertex].update(kind.preload)

    def _add_sinks(self, owner: Vertex | VertexGroup) -> None:
        noun, conf = ("vertex", owner.conf) if isinstance(owner, Vertex) else ("group", Config())
        for name, given in owner.sinks.items():
            what = f"sink {name!r} of {noun} {owner.name!r}"
            sink = given.resolve(self._context(conf, what))
            self._sinks[what] = BoundSink(name, owner.name, given, sink)
            self._plan.sinks.add(
                name=name,
                vertices=[self._index[member] for member in owner.members],
                output=self._blob(sink.output, f"the {what}"),
                committer=self._blob(sink.committer, f"the {what}"),
            )
            for member in owner.members:
                self._preload[member].update(sink.preload)

    def _context(self, own_conf: Config, what: str) -> SubmitContext:
        dumps = functools.partial(self._pickler.dumps, what=f"the {what}")
        return SubmitContext(self._conf | own_conf, self._stage, dumps)

    def _stage(self, data: bytes) -> str:
        return blobs.stage(data, self._staging().folder)

    def _blob(self, plugin: object, what: str) -> Blob | None:
        if plugin is None:
            return None
        return self._blobs.pack(self._pickler.dumps(plugin, what))
