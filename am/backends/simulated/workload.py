"""What a simulated job consists of: made up from a few numbers, or read from a real history."""

from __future__ import annotations

import random
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from am.backends.simulated.hardware import FILE_SERVER
from minicluster.api.errors import Refused
from minicluster.journal.file import read_journal
from minicluster.journal.history import DagHistory
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.plan_pb2 import EdgePlan


class TaskLoad(NamedTuple):
    seconds: float  # Its work, besides reading.
    input_bytes: float = 0
    hosts: Sequence[str] = ()
    output_bytes: Sequence[float] = ()  # By out-edge of its vertex.


class EdgeLoad(NamedTuple):
    source: int
    destination: int
    movement: EdgePlan.Movement


class Job(NamedTuple):
    vertices: dict[str, list[TaskLoad]]
    edges: list[EdgeLoad]


class Recording(NamedTuple):
    """An application's DAGs, and the cluster that it ran on."""

    jobs: list[Job]
    racks: dict[str, str]
    vcores: int


def replicas(racks: Mapping[str, str], copies: int, rng: random.Random) -> Iterator[list[str]]:
    """As in HDFS: first copies spread evenly, the second on another rack, the third beside it."""
    members: dict[str, list[str]] = {}
    for node, rack in racks.items():
        members.setdefault(rack, []).append(node)
    nodes = list(racks)
    while True:
        for first in rng.sample(nodes, len(nodes)):
            hosts = [first]
            while len(hosts) < min(copies, len(nodes)):
                mates = members[racks[hosts[-1]]]
                node = rng.choice(mates if len(hosts) == 2 and len(mates) > 2 else nodes)
                same_rack = len(hosts) == 1 and len(members) > 1 and node in members[racks[first]]
                if node not in hosts and not same_rack:
                    hosts.append(node)
            yield hosts


def map_reduce(
    maps: int,
    reducers: int,
    block: TaskLoad,
    remote_share: float,
    placements: Iterator[list[str]],
) -> Job:
    def hosts(task: int) -> Sequence[str]:
        remote = round((task + 1) * remote_share) > round(task * remote_share)
        return [FILE_SERVER] if remote else next(placements)

    mappers = [block._replace(hosts=hosts(task)) for task in range(maps)]
    if not reducers:
        return Job({"map": mappers}, [])
    vertices = {"map": mappers, "reduce": [TaskLoad(block.seconds)] * reducers}
    return Job(vertices, [EdgeLoad(0, 1, EdgePlan.SCATTER_GATHER)])


def placed_anew(job: Job, placements: Iterator[list[str]]) -> Job:
    """For another cluster than the one that it ran on."""
    vertices = {
        name: [task._replace(hosts=next(placements)) if task.hosts else task for task in tasks]
        for name, tasks in job.vertices.items()
    }
    return job._replace(vertices=vertices)


def read_recording(history_dir: str, dag: int | None) -> Recording:
    by_dag: dict[int, list[journal.Record]] = {}
    racks, busy, most_busy = {}, Counter[str](), 1
    nodes_of: dict[str, str] = {}
    for record in map(journal.Record.FromString, read_journal(history_dir).records):
        by_dag.setdefault(record.dag, []).append(record)
        if record.HasField("node_changed") and record.node_changed.rack:
            racks[record.node_changed.node] = record.node_changed.rack
        elif record.HasField("container_changed"):
            change = record.container_changed
            if change.change == change.ALLOCATED:
                nodes_of[change.container] = change.node
                busy[change.node] += 1
                most_busy = max(most_busy, busy[change.node])
            elif change.change != change.LAUNCHED and change.container in nodes_of:
                busy[nodes_of.pop(change.container)] -= 1
    wanted = [records for number, records in by_dag.items() if number and dag in (None, number)]
    if not (jobs := [job for job in map(_job_of, wanted) if job]):
        which = f"DAG {dag}" if dag else "DAG"
        raise Refused(f"The application has no {which} that succeeded. See `minicluster history`.")
    return Recording(jobs, dict(sorted(racks.items())), most_busy)


def _job_of(records: list[journal.Record]) -> Job | None:
    history = DagHistory()
    splits: dict[int, Sequence[journal.SourceSplits]] = {}
    written: dict[tuple[int, int], list[int]] = {}
    for record in records:
        history.apply(record)
        if record.HasField("vertex_configured"):
            splits[record.vertex_configured.vertex] = record.vertex_configured.sources
        elif (ended := record.attempt_ended).state == journal.SUCCEEDED:
            written[ended.id.vertex, ended.id.task] = [o.size_bytes for o in ended.outputs]
    if history.state != "SUCCEEDED":
        return None
    plan = records[0].dag_submitted.plan
    edges = [EdgeLoad(edge.source, edge.destination, edge.movement) for edge in plan.edges]
    vertices = {}
    finished_at: list[float] = []
    for index, vertex in enumerate(history.vertices.values()):
        # Time spent waiting for producers is no work.
        sources = history.producers(vertex).values()
        inputs_at = max((finished_at[source.index] for source in sources), default=0)
        winners = {a.task: a for a in vertex.attempts if a.state == "SUCCEEDED"}
        finished_at.append(max((a.ended_at or 0 for a in winners.values()), default=inputs_at))
        tasks, far = [], []
        for task in range(vertex.parallelism or 0):
            own = [source.tasks[task] for source in splits[index]]
            attempt, seconds = winners.get(task), 0.0
            if attempt and attempt.started_at and attempt.ended_at:
                began = attempt.started_at if attempt.ended_at < inputs_at else inputs_at
                seconds = attempt.ended_at - max(attempt.started_at, began)
                far += [task] * (attempt.locality in ("RACK_LOCAL", "OTHER_LOCAL"))
            hosts = [host for source in own for host in source.hosts]
            size = sum(source.size_bytes for source in own)
            tasks.append(TaskLoad(seconds, size, hosts, written.get((index, task), ())))
        vertices[vertex.name] = _without_transfer_times(tasks, set(far))
    return Job(vertices, edges)


def _without_transfer_times(tasks: list[TaskLoad], far: set[int]) -> list[TaskLoad]:
    """A task that read over the network gets the pace of those that did not."""
    paces = [
        t.seconds / t.input_bytes for n, t in enumerate(tasks) if n not in far and t.input_bytes
    ]
    if not paces:
        return tasks
    pace = statistics.mean(paces)
    return [
        t._replace(seconds=pace * t.input_bytes) if n in far else t for n, t in enumerate(tasks)
    ]
