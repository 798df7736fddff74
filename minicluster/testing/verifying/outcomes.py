"""What one run of a job did, as its attempts recorded it."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from minicluster.api.counters import DAG_COUNTER, TASK_COUNTER
from minicluster.api.dag import DAG, Edge, Vertex
from minicluster.api.edges import Broadcast, ScatterGather
from minicluster.api.layout import lay_out
from minicluster.api.recording import NOTES, Opened, Placed, Written, recording_path
from minicluster.api.sources import ListSource
from minicluster.testing.verifying.suspects import suspects

if TYPE_CHECKING:
    from minicluster.client.result import Result

Record = tuple[tuple[str, ...], tuple[Any, ...]]  # Its columns, and its frozen values.

MORE_TASKS = 3
_ENGINES_COUNTERS = (TASK_COUNTER, DAG_COUNTER, "FileSystemCounter", "org.apache.")


class VertexRun:
    def __init__(self, dag: DagRun, given: Vertex) -> None:
        self._dag = dag
        self.given = given
        self.name = given.name
        self.dag_name = dag.given.name
        self.history = dag.result.vertices[given.name]
        self.tasks = self.history.parallelism or 0
        self.edges_in = dag.layout.in_edges[given]
        self.edges_out = [edge for edge in dag.given.edges if given in edge.source.members]
        groups = [group for group in dag.given.groups.values() if given in group.members]
        self.sinks = [*given.sinks, *(name for group in groups for name in group.sinks)]

    def _files(self, suffix: str = "") -> Iterable[Path]:
        """Of the attempt that counts for each task: the successful one, or else the last."""
        chosen: dict[int, Path] = {}
        for attempt in sorted(self.history.attempts, key=lambda a: a.state == "SUCCEEDED"):
            place = attempt.vertex, attempt.task, attempt.number, attempt.container or ""
            if (path := Path(recording_path(self._dag.folder, *place) + suffix)).exists():
                chosen[attempt.task] = path
        return chosen.values()

    def written(self) -> Iterator[Written]:
        for path in self._files():
            with path.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)

    def records(self, output: str) -> Counter[Record]:
        written = (each for each in self.written() if each.output == output)
        return Counter((each.columns, row) for each in written for row in each.rows)

    @cached_property
    def _notes_by_task(self) -> list[list[Opened | Placed]]:
        return [pickle.loads(path.read_bytes()) for path in self._files(NOTES)]

    @property
    def opened_by_task(self) -> list[list[Opened]]:
        return [[n for n in notes if isinstance(n, Opened)] for notes in self._notes_by_task]

    @cached_property
    def opened(self) -> list[Opened]:
        return sorted({each for opened in self.opened_by_task for each in opened})

    @cached_property
    def split_keys(self) -> dict[str, tuple[Placed, Placed]]:
        """For each output whose partitioner gave one key two answers, such a pair."""
        placed = (n for notes in self._notes_by_task for n in notes if isinstance(n, Placed))
        first: dict[tuple[str, Any, int], Placed] = {}
        found: dict[str, tuple[Placed, Placed]] = {}
        for each in sorted(placed, key=lambda each: not each.is_real_count):
            earlier = first.setdefault((each.output, each.key, each.partitions), each)
            if earlier.partition != each.partition:
                found.setdefault(each.output, (earlier, each))
        return found

    @property
    def producers(self) -> list[tuple[VertexRun, Edge]]:
        vertices = self._dag.vertices
        return [(vertices[m.name], edge) for edge in self.edges_in for m in edge.source.members]

    @property
    def counters(self) -> dict[str, int]:
        """The job's own."""
        return {
            f"{group}.{name}": value
            for group, values in self.history.counters.items()
            if not group.startswith(_ENGINES_COUNTERS)
            for name, value in values.items()
        }

    @property
    def code(self) -> list[object]:
        """Its processor, and the functions that run as it writes."""
        return [self.given.processor, *self.plugins("combiner"), *self.plugins("partitioner")]

    @property
    def ports(self) -> list[object]:
        """The Inputs and Outputs that the job may have brought."""
        ports: list[object] = [getattr(each, "input", None) for each in self.given.sources.values()]
        ports += [getattr(each, "output", None) for each in self.given.sinks.values()]
        ports += [edge.kind.input() for edge in self.edges_in]
        return ports + [edge.kind.output() for edge in self.edges_out]

    def plugins(self, role: str, edges: Iterable[Edge] = ()) -> list[Any]:
        given = (getattr(edge.kind._shuffle, role) for edge in edges or self.edges_out)
        return [getattr(plugin, "function", plugin) for plugin in given if plugin is not None]

    @property
    def reads_only_lists(self) -> bool:
        sources = self.given.sources.values()
        return bool(sources) and all(type(source) is ListSource for source in sources)

    @property
    def only_broadcasts(self) -> bool:
        kinds = {type(edge.kind) for edge in self.edges_out}
        return kinds == {Broadcast} and not self.sinks

    @property
    def has_a_free_task_count(self) -> bool:
        """Whether the engine chose it, and no other vertex depends on the choice."""
        given, layout = self.given, self._dag.layout
        return (
            layout.parallelism[given] is None
            and layout.managers[given] is None
            and all(
                type(source).__module__ == ListSource.__module__
                for source in given.sources.values()
            )
            and not any(map(_ties_task_counts, [*self.edges_in, *self.edges_out]))
            and all(edge.destination.manager is None for edge in self.edges_out)
        )

    @cached_property
    def conditions(self) -> set[str]:
        """Those that could change what it does."""
        read = self.history.counters[TASK_COUNTER]
        records = read["INPUT_RECORDS_PROCESSED"] + read["REDUCE_INPUT_GROUPS"]
        combiners, is_free = self.plugins("combiner"), self.has_a_free_task_count
        has_its_own = getattr(self.given.processor, "runs_a_combiner", False)
        suits = {
            "partitioner": self.split_keys,
            "combiner-never": has_its_own or combiners,
            "combiner-many": has_its_own or any(map(callable, combiners)),
            "one-task": is_free and self.reads_only_lists and self.tasks > 1,
            "more-tasks": is_free and self.tasks < MORE_TASKS <= records,
            "value-order-reversed": self.edges_in,
            "value-order-shuffled": self.edges_in,
            "spills": self.edges_out,
            "small-batches": self.edges_in or self.given.sources,
            # What has crossed a concurrent edge cannot be taken back.
            "retry": not self._dag.is_concurrent,
            "fresh-interpreter": True,
            "later": suspects(self.code, "clock"),
            "other-host": suspects(self.code, "host"),
            "bare-environment": True,
        }
        return {name for name, suited in suits.items() if suited and self.tasks}


def _ties_task_counts(edge: Edge) -> bool:
    return type(edge.kind) not in (ScatterGather, Broadcast)


class DagRun:
    def __init__(self, given: DAG, result: Result, folder: str) -> None:
        self.given = given
        self.result = result
        self.folder = folder
        self.layout = lay_out(given)
        self.is_concurrent = any(edge.kind.concurrent for edge in given.edges)
        # A recovered master does not bring a job's own vertex managers back.
        self.survives_its_master = all(v.manager is None for v in given.vertices.values())
        self.vertices = {v.name: VertexRun(self, v) for v in self.layout.parallelism}


@dataclass
class Outcome:
    dags: list[DagRun] = field(default_factory=list)
    error: Exception | None = None  # What ended the job, if it did not succeed.
    seconds: float = 0

    @property
    def vertices(self) -> list[VertexRun]:
        return [vertex for dag in self.dags for vertex in dag.vertices.values()]

    @property
    def code(self) -> list[object]:
        return code_of(self.vertices)


def code_of(vertices: Iterable[VertexRun]) -> list[object]:
    return [each for vertex in vertices for each in vertex.code]
