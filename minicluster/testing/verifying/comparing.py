"""Find whether a run differs from the clean one, and at which vertex the difference begins."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from minicluster.api.errors import Refused
from minicluster.testing.verifying.conditions import Trial
from minicluster.testing.verifying.outcomes import DagRun, Outcome, Record, VertexRun
from minicluster.testing.verifying.records import Tolerance, largest_float, masked, unmatched

# A job may well count its tasks, its batches, its partial groups or the misses of a cache.
_CHANGE_COUNTERS = {"more-tasks", "one-task", "small-batches", "partitioner", "one-container-twice"}
_COUNTERS = "its counters"
_FLOAT32_ROUNDING = 1e-5
_NOISE_SHARE, _MOST_NOISE = 1e-12, 1e-8


class Mismatch(NamedTuple):
    vertex: VertexRun | None  # In the varied run. None if the job failed outside any vertex.
    what: str  # Such as "sink 'counts'".
    missing: list[Record] = []  # noqa: RUF012
    extra: list[Record] = []  # noqa: RUF012
    total: int = 0  # Records in the clean run.
    error: Exception | None = None
    reaches: str = ""  # The sink or counter that it spoils, if that is further on.
    is_within_rounding: bool = False

    @property
    def is_in_counters(self) -> bool:
        return self.what == _COUNTERS


class Comparer:
    def __init__(
        self, clean: Outcome, may_differ: Collection[str], relative: float, began_at: float
    ) -> None:
        self.clean = clean
        self._may_differ = may_differ
        self._relative = relative
        self._began_at = began_at
        sinks = [name for vertex in clean.vertices for name in vertex.sinks]
        counters = [name for vertex in clean.vertices for name in vertex.counters]
        for given in may_differ if clean.error is None else ():
            # With a dot, it may be a counter that only another run will have.
            if "." not in given and not any(_is_within(name, given) for name in sinks + counters):
                known = ", ".join(dict.fromkeys(sinks + counters)) or "none"
                raise Refused(
                    f"{given!r} may differ, but is no sink or counter. There are {known}."
                )

    def mismatch(self, trial: Trial, varied: Outcome) -> Mismatch | None:
        with_counters = _CHANGE_COUNTERS.isdisjoint({*trial.names} - {*trial.reference.names})
        for clean, other in zip(self.clean.dags, varied.dags, strict=False):
            if clean.result.state != other.result.state:
                return failure(varied, other)
            if list(clean.vertices) != list(other.vertices):
                break
            if clean.result.state == "SUCCEEDED":
                for found in self._in_results(clean, other, with_counters):
                    return self._origin(found, clean)
        if varied.error:
            return failure(varied, None)
        runs = [[list(dag.vertices) for dag in run.dags] for run in (self.clean, varied)]
        if runs[0] != runs[1]:
            ours, theirs = ([(("DAGs",), (len(run),))] for run in runs)
            return Mismatch(None, "the DAGs that the job yields", [*ours], [*theirs], 1)
        return None

    def _in_results(self, clean: DagRun, varied: DagRun, with_counters: bool) -> Iterator[Mismatch]:
        for name, vertex in varied.vertices.items():
            same = clean.vertices[name]
            for sink in [sink for sink in vertex.sinks if sink not in self._may_differ]:
                columns = [
                    c.removeprefix(f"{sink}.") for c in self._may_differ if _is_within(c, sink)
                ]
                ours, theirs = (masked(run.records(sink), columns) for run in (same, vertex))
                yield from self._between(ours, theirs, vertex, f"sink {sink!r}")
            if with_counters:
                ours, theirs = self._counters(same), self._counters(vertex)
                yield from self._between(ours, theirs, vertex, _COUNTERS)

    def _origin(self, found: Mismatch, clean: DagRun) -> Mismatch:
        """Follow edges upstream for as long as their content differs too."""
        assert found.vertex
        for vertex, edge in found.vertex.producers:
            same = clean.vertices[vertex.name]
            ours, theirs = (run.records(edge.output_name) for run in (same, vertex))
            what = f"its edge to {edge.destination.name!r}"
            for earlier in self._between(ours, theirs, vertex, what):
                spoiled = "the counters" if found.is_in_counters else found.what
                reaches = found.reaches or f"{spoiled} of vertex {found.vertex.name!r}"
                return self._origin(earlier._replace(reaches=reaches), clean)
        return found

    def _counters(self, vertex: VertexRun) -> Counter[Record]:
        return Counter(
            (("counter", "value"), (name, value))
            for name, value in vertex.counters.items()
            if value and not any(_is_within(name, given) for given in self._may_differ)
        )

    def _between(
        self, ours: Counter[Record], theirs: Counter[Record], vertex: VertexRun, what: str
    ) -> Iterator[Mismatch]:
        if dict.__eq__(ours, theirs):  # Counter's own comparison loops in Python.
            return
        clock = self._began_at, time.time()
        tolerance = Tolerance(self._relative, min(self._noise, _MOST_NOISE), clock)
        missing, extra = unmatched(ours, theirs, tolerance)
        if missing or extra:
            loose = Tolerance(_FLOAT32_ROUNDING, self._noise, clock)
            is_close = not any(unmatched(Counter(missing), Counter(extra), loose))
            yield Mismatch(vertex, what, missing, extra, ours.total(), is_within_rounding=is_close)

    @cached_property
    def _noise(self) -> float:
        """What may be left where the job's largest floats cancel."""
        written = (each for vertex in self.clean.vertices for each in vertex.written())
        return largest_float(row for each in written for row in each.rows) * _NOISE_SHARE


def failure(outcome: Outcome, dag: DagRun | None) -> Mismatch:
    failed = [v for v in (dag.vertices.values() if dag else ()) if v.history.state == "FAILED"]
    error = outcome.error
    if error is None and dag:  # The job caught it.
        error = RuntimeError(dag.result.diagnostics or "It succeeds, and failed in the clean run.")
    return Mismatch(next(iter(failed), None), "", error=error)


def _is_within(name: str, outer: str) -> bool:
    return f"{name}.".startswith(f"{outer}.")
