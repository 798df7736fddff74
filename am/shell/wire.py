"""Turn a turn's commands into one message per container, and one for the resource manager."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from am.core import commands
from am.core.dag import DagRun
from am.core.model import Attempt, Container, Edge, Vertex
from minicluster.api.config import Config, master
from minicluster.rpc import resource_manager_pb2 as yarn
from minicluster.rpc import umbilical_pb2 as umbilical

CONTAINER_ENTRY = "task_runtime.container:main"
_CONTAINER_MODULE = CONTAINER_ENTRY.partition(":")[0]
# A message goes out early at this size, well below the limit at which gRPC ends the stream.
_MESSAGE_BYTES = 4 * 2**20
_OUTPUTS_PER_UPDATE = 512


@dataclass
class _Link:
    send: Callable[[umbilical.ToContainer], None]
    needs_code: bool
    finished_dag: int = 0  # It has not been told yet.
    known_vertices: set[Vertex] = field(default_factory=set)
    last_vertex: Vertex | None = None
    # The lists of all outputs that it keeps for that vertex: see `announcements`.
    snapshots: dict[Edge, Sequence[bytes]] = field(default_factory=dict)


class ContainerWire:
    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._messages: dict[str, umbilical.ToContainer] = {}
        self._bytes = 0

    def connect(self, container: Container, send: Callable[[umbilical.ToContainer], None]) -> None:
        self._links[container.id] = _Link(send, needs_code=container.prewarmed)

    def disconnect(self, container: str) -> None:
        self._links.pop(container, None)

    def _message(self, container: str) -> umbilical.ToContainer:
        if container not in self._messages:
            self._messages[container] = umbilical.ToContainer()
        return self._messages[container]

    def run_attempt(
        self,
        run: DagRun,
        container: Container,
        attempt: Attempt,
        faults: Iterable[umbilical.ArmedFault],
    ) -> None:
        link = self._links.get(container.id)
        if link is None:
            return
        message, vertex, task = self._message(container.id), attempt.task.vertex, attempt.task.index
        if link.needs_code:
            link.needs_code = False
            message.code_archives.extend(code_archives(run))
        if not link.known_vertices:
            message.event_receivers.extend(run.event_receivers)
        if vertex not in link.known_vertices:
            link.known_vertices.add(vertex)
            message.vertices.append(_vertex_spec(run, vertex))
        if vertex is not link.last_vertex:
            link.last_vertex, link.snapshots = vertex, {}
        assignment = message.assignments.add(dag=run.number, id=attempt.id, faults=faults)
        assert vertex.configured
        for source in vertex.configured.sources:
            assignment.splits.append(source.tasks[task])
        for given in vertex.plan.inputs:
            route = assignment.routes.add()
            for edge in [run.edges[index] for index in given.edges]:
                for first, end, first_partition, end_partition in edge.routes[task]:
                    route.reads.add(
                        first_source=first + edge.source_offset,
                        end_source=end + edge.source_offset,
                        first_partition=first_partition,
                        end_partition=end_partition,
                    )

    def send_inputs(self, command: commands.SendInputs) -> None:
        container, attempt, edge, outputs = command
        link = self._links.get(container.id)
        if link is None:
            return
        is_repeat = outputs is link.snapshots.get(edge)
        is_kept = is_repeat or (outputs is edge.snapshot and edge.destination is link.last_vertex)
        if is_kept:
            link.snapshots[edge] = outputs
        for slot, first in enumerate(range(0, len(outputs), _OUTPUTS_PER_UPDATE), 1):
            if any(part := outputs[first : first + _OUTPUTS_PER_UPDATE]):
                update = self._message(container.id).updates.add(
                    id=attempt.id,
                    input=edge.input,
                    source_offset=edge.source_offset,
                    slot=slot if is_kept else 0,
                )
                if not is_repeat:
                    self._count(update.MergeFromString(b"".join(part)))

    def send_event(self, command: commands.SendEvent) -> None:
        container, attempt, payload = command
        self._message(container.id).events.add(id=attempt.id, payload=payload)
        self._count(len(payload))

    def reclaim(self, container: Container) -> None:
        self._message(container.id).reclaim = True

    def forget_dag(self, dag: int) -> None:
        for link in self._links.values():
            if link.known_vertices:
                link.known_vertices.clear()
                link.last_vertex, link.snapshots = None, {}
                link.finished_dag = dag

    def tell_of_finished_dags(self) -> None:
        """For containers that had no message since, which would have carried the news."""
        for id, link in self._links.items():
            if link.finished_dag:
                self._message(id)

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _MESSAGE_BYTES:
            self.flush()

    def flush(self) -> None:
        for id, message in self._messages.items():
            if link := self._links.get(id):
                message.finished_dag, link.finished_dag = link.finished_dag, 0
                link.send(message)
        self._messages.clear()
        self._bytes = 0


def code_archives(run: DagRun) -> list[str]:
    return [r.path for r in run.plan.resources if r.use == yarn.LocalResource.PYTHON_PATH]


def _vertex_spec(run: DagRun, vertex: Vertex) -> umbilical.VertexSpec:
    plan = vertex.plan
    spec = umbilical.VertexSpec(
        dag=run.number,
        vertex=vertex.index,
        name=vertex.name,
        parallelism=len(vertex.tasks),
        processor=plan.processor,
        conf_json=vertex.conf.to_json(),
        env=plan.env,
    )
    for source in plan.sources:
        spec.sources.add(name=source.name, input=source.input)
    for given in plan.inputs:
        totals = [run.edges[index].totals for index in given.edges]
        spec.inputs.add(
            name=given.name,
            input=given.input,
            source_tasks=sum(edge.tasks for edge in totals),
            partitions=totals[0].partitions,
        )
    for edge in vertex.out_edges:
        spec.outputs.add(
            name=edge.plan.output_name,
            output=edge.plan.output,
            edge=edge.index,
            partitions=edge.totals.partitions,
        )
    for sink in vertex.sinks:
        spec.outputs.add(
            name=sink.plan.name, output=sink.plan.output, shared=len(sink.vertices) > 1
        )
    return spec


def ask(command: commands.AskContainer) -> yarn.Ask:
    return yarn.Ask(
        id=command.ask,
        priority=command.priority,
        resources=command.size.message(),
        preferred_nodes=command.preferred,
        avoided_nodes=command.avoided,
    )


def launch(
    command: commands.LaunchContainer, run: DagRun | None, conf: Config, master_address: str
) -> yarn.Launch:
    vertex = command.vertex
    spec = yarn.LaunchSpec(
        entry=CONTAINER_ENTRY,
        payload=umbilical.ContainerSpec(master_address=master_address).SerializeToString(),
        spawn=(vertex.conf if vertex else conf)[master.CONTAINER_LAUNCH] == "spawn",
        preload=[_CONTAINER_MODULE],
        silence_limit_ms=(vertex.conf if vertex else conf)[master.TASK_TIMEOUT_MS],
    )
    if run and vertex:
        spec.env.update(vertex.plan.env)
        spec.resources.extend(run.plan.resources)
        # It may go on to run any vertex.
        spec.preload.extend(run.preload)
        spec.services.extend(["shuffle"] * bool(run.edges))
    return yarn.Launch(container=command.container.id, spec=spec)
