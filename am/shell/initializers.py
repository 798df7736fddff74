"""Run the input initializers of a DAG, and turn their splits into what each task is given."""

from __future__ import annotations

import operator
import pickle
from collections import defaultdict
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import cloudpickle

from am.core.dag import DagRun
from am.core.model import Vertex
from am.plugins import grouping
from am.shell.plugins import Loop, load_plugin
from minicluster.api.connectors import InitializerContext, Split
from minicluster.api.errors import AttemptCancelled
from minicluster.api.tracebacks import explain
from minicluster.fs import blobs
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.plan_pb2 import SourcePlan

_NAMED_SPLITS = 3
_INLINE_BYTES_PER_VERTEX = 16 * 2**20


class _Waiter(NamedTuple):
    vertex: str
    source: str
    sender: Vertex
    events: Future[list[Any]]


class Initializers:
    def __init__(self, run: DagRun, loop: Loop, blob_folder: str) -> None:
        self._run = run
        self._loop = loop
        self._blob_folder = blob_folder
        self._splits: dict[tuple[Vertex, str], list[Split]] = {}
        self._unfinished: set[tuple[Vertex, str]] = set()
        self._waiters: defaultdict[Vertex, list[_Waiter]] = defaultdict(list)  # By sender.
        self._waiting = 0
        self.newly_split: list[Vertex] = []  # The planner takes them.

    @property
    def at_work(self) -> bool:
        return len(self._unfinished) > self._waiting

    @property
    def waiters(self) -> list[_Waiter]:
        return [waiter for waiters in self._waiters.values() for waiter in waiters]

    def start(self, vertex: Vertex) -> None:
        for source in _initialized_sources(vertex):
            key = vertex, source.name
            self._unfinished.add(key)
            context = InitializerContext(
                vertex.name,
                source.name,
                vertex.conf,
                vertex.plan.parallelism if vertex.plan.parallelism >= 0 else None,
                self._slots(vertex),
                partial(self._wait_for_events, vertex.name, source.name),
            )
            self._loop.run_aside(
                partial(_initialize, source, context),
                partial(self._done, key),
                partial(self._failed, key),
            )

    def _slots(self, vertex: Vertex) -> int:
        return max(1, self._run.scheduler.nodes.slots(vertex.size))

    def _done(self, key: tuple[Vertex, str], splits: list[Split]) -> None:
        self._unfinished.remove(key)
        self._splits[key] = splits
        self.newly_split.append(key[0])

    def _failed(self, key: tuple[Vertex, str], error: BaseException) -> None:
        vertex, name = key
        why = f"{explain(error)}\n\nSource {name!r} of vertex {vertex.name!r} could not be split."
        self._run.fail(journal.ROOT_INPUT_INIT_FAILURE, why, vertex)

    def finished(self, vertex: Vertex) -> bool:
        return not any((vertex, source.name) in self._unfinished for source in vertex.plan.sources)

    def count_tasks(self, vertex: Vertex) -> int:
        """-1 if the vertex has no initializer."""
        counts = (
            grouping.count_tasks(self._splits[vertex, s.name], vertex.conf, self._slots(vertex))
            for s in _initialized_sources(vertex)
        )
        return max(counts, default=-1)

    def divide(self, vertex: Vertex, tasks: int) -> list[journal.SourceSplits]:
        divided = []
        packer = blobs.Packer(
            _INLINE_BYTES_PER_VERTEX, partial(blobs.stage, folder=self._blob_folder)
        )
        for source in vertex.plan.sources:
            splits = self._splits.pop((vertex, source.name), [])
            if splits and not tasks:
                raise ValueError(f"Source {source.name!r} has data, but no task would read it.")
            groups = grouping.divide(splits, tasks)
            divided.append(journal.SourceSplits(tasks=[self._encode(g, packer) for g in groups]))
        return divided

    def _encode(self, group: list[Split], packer: blobs.Packer) -> journal.TaskSplits:
        names = [str(split.payload)[:300] for split in group[:_NAMED_SPLITS]]
        if len(group) > _NAMED_SPLITS:
            names.append(f"and {len(group) - _NAMED_SPLITS} more")
        pickled = cloudpickle.dumps([split.payload for split in group])
        return journal.TaskSplits(
            splits=packer.pack(pickled),
            description=", ".join(names).encode(errors="backslashreplace").decode(),
            hosts=grouping.nearest_hosts(group),
            size_bytes=sum(split.size_bytes for split in group),
        )

    def _wait_for_events(self, vertex: str, source: str, sender: str) -> list[Any]:
        """Runs on the initializer's thread."""
        senders = self._run.vertex_named
        if sender not in senders:
            raise ValueError(f"The DAG has no vertex {sender!r}, only {', '.join(senders)}.")
        waiter = _Waiter(vertex, source, senders[sender], Future())
        self._loop.post(self._add_waiter, waiter)
        return [pickle.loads(payload) for payload in waiter.events.result()]

    def _add_waiter(self, waiter: _Waiter) -> None:
        self._waiters[waiter.sender].append(waiter)
        self._waiting += 1
        self.wake_waiters()

    def wake_waiters(self) -> None:
        is_over = self._run.state != journal.RUNNING
        for sender in [s for s in self._waiters if is_over or s.state == journal.SUCCEEDED]:
            sent = self._events_of(sender)
            for waiter in self._waiters.pop(sender):
                self._waiting -= 1
                if is_over:
                    waiter.events.set_exception(AttemptCancelled())
                else:
                    waiter.events.set_result(sent[waiter.vertex, waiter.source])

    def _events_of(self, sender: Vertex) -> defaultdict[tuple[str, str], list[bytes]]:
        """What its winning attempts sent, by vertex and source, in task order."""
        run, sent = self._run, defaultdict(list)
        own = (event for event in run.events if event.id.vertex == sender.index)
        for event in sorted(own, key=lambda event: event.id.task):
            if run.attempt(event.id).state == journal.SUCCEEDED:
                sent[event.vertex, event.source].append(event.payload)
        return sent


def _initialized_sources(vertex: Vertex) -> list[SourcePlan]:
    return [source for source in vertex.plan.sources if source.initializer.WhichOneof("place")]


def _initialize(source: SourcePlan, context: InitializerContext) -> list[Split]:
    splits = list(load_plugin(source.initializer).initialize(context))
    for split in splits:
        if not isinstance(split, Split):
            raise TypeError(f"An initializer returns Split objects, not {type(split).__name__}.")
        if isinstance(split.hosts, str) or operator.index(split.size_bytes) < 0:
            raise ValueError(f"A Split takes a size from 0 and a tuple of hosts: {split!r:.200}")
    return splits
