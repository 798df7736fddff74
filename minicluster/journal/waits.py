"""Why the tasks of a running DAG wait, worked out from its history."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from minicluster.api.config import Config, master
from minicluster.journal.application import ApplicationHistory
from minicluster.journal.history import DagHistory, VertexHistory
from minicluster.journal.words import count


class Wait(NamedTuple):
    vertex: str | None  # None if the whole DAG waits.
    tasks: int | None  # None while the vertex has no tasks yet.
    kind: str  # "dag", "planning", "manager", "container" or "inputs".
    reason: str


def waits(application: ApplicationHistory, dag: DagHistory) -> list[Wait]:
    if dag.state == "NEW":
        ahead = (other for other in application.dags.values() if other.finished_at is None)
        reason = f"An application runs one DAG at a time, and {next(ahead).name!r} comes first."
        return [Wait(None, None, "dag", reason)]
    if dag.state != "RUNNING":
        return []
    return [wait for vertex in dag.by_index for wait in _vertex_waits(dag, vertex)]


def _vertex_waits(dag: DagHistory, vertex: VertexHistory) -> Iterator[Wait]:
    unfinished = [p for p in dag.producers(vertex).values() if p.state != "SUCCEEDED"]
    progress = " and ".join(map(_progress, unfinished))
    so_far = f" So far {progress}." if progress else ""
    if vertex.configured is None:
        yield Wait(vertex.name, vertex.parallelism, "planning", _not_planned(dag, vertex) + so_far)
        return
    if held := vertex.configured.parallelism - vertex.released:
        yield Wait(vertex.name, held, "manager", "Not yet released by the vertex manager." + so_far)
    if vertex.queued:
        yield Wait(vertex.name, len(vertex.queued), "container", _no_container(dag, vertex))
    if unfinished and (starved := _lacking_input(dag, vertex)):
        yield Wait(vertex.name, starved, "inputs", "Started, but inputs are missing." + so_far)


def _progress(vertex: VertexHistory) -> str:
    if vertex.configured is None:
        return f"{vertex.name!r} has no tasks"
    total = count(vertex.configured.parallelism, "task")
    return f"{vertex.name!r} has finished {len(vertex.winners):,} of {total}"


def _not_planned(dag: DagHistory, vertex: VertexHistory) -> str:
    producers = dag.producers(vertex).values()
    if any(producer.configured is None for producer in producers):
        return "It is planned after the vertices that it reads."
    if sources := dag.plan.vertices[vertex.index].sources:
        names = ", ".join(repr(source.name) for source in sources)
        return f"The splits of {names} are being worked out, or its manager has yet to decide."
    return "The vertex manager has not fixed the number of tasks yet."


def _no_container(dag: DagHistory, vertex: VertexHistory) -> str:
    if dag.waiting:
        return f"No room. {dag.waiting}"
    conf = Config.from_json(dag.plan.conf_json)
    conf |= Config.from_json(dag.plan.vertices[vertex.index].conf_json)
    if 0 < (limit := conf[master.MAX_TASK_CONCURRENCY]) <= vertex.status().running:
        return f"{master.MAX_TASK_CONCURRENCY.name} lets only {limit:,} run at a time."
    if ahead := [repr(other.name) for other in _upstream(dag, vertex) if other.queued]:
        return f"No free container: waiting tasks of {', '.join(ahead)} go first."
    busy = {a.container for other in dag.by_index for a in other if a.state == "RUNNING"}
    if busy:
        return f"No free container: the application has {len(busy):,} at work, and waits for room."
    return "Containers are being allocated and launched."


def _upstream(dag: DagHistory, vertex: VertexHistory) -> list[VertexHistory]:
    reached = {vertex.index}
    for other in reversed(dag.by_index):
        if other.index in reached:
            reached.update(producer.index for producer in dag.producers(other).values())
    return [dag.by_index[index] for index in sorted(reached - {vertex.index})]


def _lacking_input(dag: DagHistory, vertex: VertexHistory) -> int:
    running = {attempt.task for attempt in vertex if attempt.state == "RUNNING"}
    return sum(
        any(
            source not in producer.winners
            for edge, producer in dag.producers(vertex).items()
            if producer.state != "SUCCEEDED"
            for read in dag.routes[edge].routes[task].reads
            for source in range(read.first_source, read.end_source)
        )
        for task in running
    )
