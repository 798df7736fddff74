"""Copy a DAG for one trial: its sinks sent elsewhere, and the trial's conditions in its config."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from minicluster import faults
from minicluster.api.config import Config, Key, master, testing
from minicluster.api.connectors import Sink, Source
from minicluster.api.counters import TASK_COUNTER
from minicluster.api.dag import DAG, Vertex
from minicluster.api.loading import Deferred
from minicluster.api.sinks import CollectSink, TextSink
from minicluster.testing.verifying.conditions import Trial, vertices_of
from minicluster.testing.verifying.outcomes import MORE_TASKS, DagRun, VertexRun

_SETTINGS: dict[str, tuple[Key[Any], object]] = {
    "combiner-never": (testing.COMBINER, "never"),
    "combiner-many": (testing.COMBINER, "many"),
    "value-order-reversed": (testing.VALUE_ORDER, "reversed"),
    "value-order-shuffled": (testing.VALUE_ORDER, "shuffled"),
    "small-batches": (testing.SMALL_BATCHES, True),
    "later": (testing.CLOCK_SHIFT_S, 400 * 86_400 + 3_661),  # Every field of a datetime changes.
    "other-host": (testing.NODE_AS_HOST, True),
    "bare-environment": (testing.BARE_ENVIRONMENT, True),
}
# An interpreter takes long to start, and a job that iterates has the same vertex in each round.
_ROUNDS_IN_FRESH_INTERPRETERS = 2
_RECORD_OVERHEAD_BYTES = 24
_ATTEMPTS_FOR_FAULTS = 8
_DISCARDING = Sink(Deferred("task_runtime.probe.recorder:DiscardingOutput"))


def can_be_redirected(sink: Sink) -> bool:
    return type(sink) is CollectSink or type(sink).resolve is TextSink.resolve


class Rewriter:
    """One serves all DAGs of a run, since a later DAG may read an earlier one's output."""

    def __init__(
        self, trial: Trial, scratch: str, client_conf: Config, fetch: Callable[[str], str]
    ) -> None:
        self.trial = trial
        self._scratch = scratch
        self._client_conf = client_conf
        self._fetch = fetch
        self._moved: dict[str, str] = {}
        self._rounds: Counter[str] = Counter()
        self._unused_faults = trial.faults

    def rewrite(self, dag: DAG, recording: str, clean: DagRun | None) -> DAG:
        vertices = {
            name: self._vary(vertex, dag, recording, clean.vertices.get(name) if clean else None)
            for name, vertex in dag.vertices.items()
        }
        shipped = [self._moved_path(path) for path in dag.shipped]
        twin = _with_sinks(dag, vertices, self._redirect)
        twin.shipped = shipped
        if self.trial.faults:
            # With early commits, lost output fails a DAG by design.
            twin.conf = dag.conf | Config({master.COMMIT_ON_DAG_SUCCESS.name: True})
        return twin

    def rehearsal(self, twin: DAG) -> DAG:
        """The same tasks, whose output goes nowhere."""
        return _with_sinks(twin, twin.vertices, lambda sink: _DISCARDING)

    def take_faults(self, twin: DAG, clean: DagRun | None) -> list[faults.Fault]:
        """Each goes to the first DAG that has its vertex. Retries go to all."""
        own = [fault for fault in self._unused_faults if vertices_of(fault) <= set(twin.vertices)]
        self._unused_faults = [fault for fault in self._unused_faults if fault not in own]
        for name, vertex in clean.vertices.items() if clean else ():
            if name in twin.vertices and self._applies("retry", vertex):
                own += [faults.FailAttempt(name, task, at="end") for task in range(vertex.tasks)]
        return [dataclasses.replace(fault, optional=True) for fault in own]

    def _applies(self, condition: str, clean: VertexRun) -> bool:
        return self.trial.has(condition, clean.name) and condition in clean.conditions

    def _vary(self, given: Vertex, dag: DAG, recording: str, clean: VertexRun | None) -> Vertex:
        sources = {name: self._follow(source) for name, source in given.sources.items()}
        vertex = dataclasses.replace(given, sources=sources, vcores=None, env=dict(given.env))
        settings: dict[Key[Any], object] = {
            testing.RECORDING: recording,
            testing.SEED: self.trial.seed,
            master.TASK_VCORES: 1,
        }
        self._rounds[given.name] += 1
        if self.trial.is_in_one_container:
            settings[testing.KEPT_CODE] = recording
        if clean:
            settings.update(pair for name, pair in _SETTINGS.items() if self._applies(name, clean))
            settings |= self._vary_tasks(vertex, clean)
            if self._applies("partitioner", clean):
                is_split = any(first.is_real_count for first, _ in clean.split_keys.values())
                settings[testing.PARTITIONER] = "again" if is_split else "other-count"
                settings[testing.COMBINER] = "never"  # Or a task would write each key only once.
            if self._applies("spills", clean):
                settings[testing.BUFFER_BYTES] = _room_for_an_eighth(clean)
            is_early = self._rounds[given.name] <= _ROUNDS_IN_FRESH_INTERPRETERS
            if self._applies("fresh-interpreter", clean) and is_early:
                settings[master.CONTAINER_LAUNCH] = "spawn"
                vertex.env.setdefault("PYTHONHASHSEED", "random")
        if self.trial.faults or self.trial.has("retry"):
            allowed = (self._client_conf | dag.conf | given.conf)[master.MAX_FAILED_ATTEMPTS]
            settings[master.MAX_FAILED_ATTEMPTS] = allowed + _ATTEMPTS_FOR_FAULTS
            settings[master.MAX_ATTEMPTS] = 0
        vertex.conf = given.conf | Config({key.name: value for key, value in settings.items()})
        return vertex

    def _vary_tasks(self, vertex: Vertex, clean: VertexRun) -> dict[Key[Any], object]:
        """Otherwise as many as in the clean run, which had another number of slots."""
        if self._applies("more-tasks", clean):
            vertex.parallelism = MORE_TASKS
        elif self._applies("one-task", clean):
            vertex.parallelism = 1
        elif vertex.parallelism is None and vertex.sources and clean.tasks:
            follows = any(edge.kind.movement == "ONE_TO_ONE" for edge in clean.edges_in)
            if clean.reads_only_lists and not follows and not vertex.manager:
                vertex.parallelism = clean.tasks
            else:
                return {master.SPLIT_COUNT: clean.tasks}
        return {}

    def _redirect(self, sink: Sink) -> Sink:
        if not can_be_redirected(sink):
            return _DISCARDING
        if isinstance(sink, CollectSink):
            return sink
        moved: Any = copy.copy(sink)
        elsewhere = os.path.join(self._scratch, f"sink-{len(self._moved)}")
        moved.path = self._moved.setdefault(_absolute(moved.path), elsewhere)
        return moved  # type: ignore[no-any-return]

    def _follow(self, source: Source) -> Source:
        paths = getattr(source, "paths", [])
        followed = [self._moved_path(path) for path in paths]
        if followed == list(paths):
            return source
        moved = copy.copy(source)
        moved.paths = followed  # type: ignore[attr-defined]
        return moved

    def _moved_path(self, path: str) -> str:
        for real, elsewhere in self._moved.items():
            if f"{_absolute(path)}/".startswith(f"{real}/"):
                return elsewhere + _absolute(path).removeprefix(real)
        return self._fetch(path) if str(path).startswith("hdfs:") else path


def _with_sinks(dag: DAG, vertices: dict[str, Vertex], replace: Callable[[Sink], Sink]) -> DAG:
    """A copy that has these vertices, and each sink replaced."""

    def changed(owner: Any, **fields: Any) -> Any:
        sinks = {name: replace(sink) for name, sink in owner.sinks.items()}
        return dataclasses.replace(owner, sinks=sinks, **fields)

    twin = copy.copy(dag)
    twin.vertices = {name: changed(vertex) for name, vertex in vertices.items()}
    twin.groups = {
        name: changed(group, members=tuple(twin.vertices[m.name] for m in group.members))
        for name, group in dag.groups.items()
    }
    owners: dict[str, Any] = twin.vertices | twin.groups
    twin.edges = [
        dataclasses.replace(e, source=owners[e.source.name], destination=owners[e.destination.name])
        for e in dag.edges
    ]
    return twin


def _absolute(path: str) -> str:
    text = str(path)
    return text.rstrip("/") if "://" in text else os.path.realpath(os.path.expanduser(text))


def _room_for_an_eighth(clean: VertexRun) -> int:
    """Of what a task writes to an edge. An output sorts a quarter of its memory at once."""
    counters = clean.history.counters[TASK_COUNTER]
    weight = counters["OUTPUT_BYTES"] + _RECORD_OVERHEAD_BYTES * counters["OUTPUT_RECORDS"]
    return max(1, weight // (clean.tasks * len(clean.edges_out)) // 2)
