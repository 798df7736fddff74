"""The `ctx` of a processor, which is also the TaskInfo of its inputs and outputs."""

from __future__ import annotations

import os
import time
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, TypeVar

from minicluster.api.counters import SEPARATOR, Counter, check_limits, check_name
from minicluster.api.errors import AttemptCancelled, FatalError
from minicluster.api.events import encode_event
from minicluster.api.hosting import ContainerContext
from minicluster.api.ports import Input, Output
from minicluster.api.registry import Registry
from minicluster.rpc.journal_pb2 import AttemptId, EventSent
from minicluster.rpc.umbilical_pb2 import Progress
from task_runtime.umbilical import Reports
from task_runtime.vertex_code import VertexCode

Port = TypeVar("Port", Input, Output)

_PROGRESS_INTERVAL_S = 0.05


class TaskContext:
    def __init__(
        self,
        container: ContainerContext,
        code: VertexCode,
        id: AttemptId,
        registry: Registry,
        reports: Reports,
    ) -> None:
        spec = code.spec
        self.container = container
        self.conf = code.conf
        self.registry = registry
        self.app_id = container.app_id
        self.dag = spec.dag
        self.vertex = spec.name
        self.vertex_index = id.vertex
        self.parallelism = spec.parallelism
        self.task_index = id.task
        self.attempt = id.number
        self.node = container.node
        self.work_dir = container.work_dir
        self.inputs: dict[str, Input] = {}
        self.outputs: dict[str, Output] = {}
        self.counters: dict[str, int] = {}
        self.cancelled = False
        self.signs_of_life = 0
        self._code = code
        self._id = id
        self._reports = reports
        self._next_progress_report = 0.0

    @property
    def env(self) -> Mapping[str, str]:
        return ChainMap(dict(self._code.spec.env), os.environ)

    @property
    def out_edges(self) -> list[int]:
        return [output.edge for output in self._code.spec.outputs if output.HasField("edge")]

    def input(self, name: str | None = None) -> Input:
        return self._port(self.inputs, name, "input")

    def output(self, name: str | None = None) -> Output:
        return self._port(self.outputs, name, "output")

    def _port(self, ports: dict[str, Port], name: str | None, kind: str) -> Port:
        if name in ports:
            return ports[name]
        if name is None and len(ports) == 1:
            return next(iter(ports.values()))
        if not ports:
            cure = "a source or an edge into it" if kind == "input" else "a sink or an edge from it"
            raise FatalError(f"Vertex {self.vertex!r} has no {kind}. Add {cure}.")
        problem = f"several {kind}s" if name is None else f"no {kind} {name!r}"
        names = ", ".join(map(repr, ports))
        raise FatalError(f"Vertex {self.vertex!r} has {problem}. Name one of {names}.")

    def counter(self, group: str, name: str) -> Counter:
        key = f"{group}{SEPARATOR}{name}"
        if key not in self.counters:
            if SEPARATOR in str(group):
                raise ValueError(f"A counter group cannot hold a TAB: {group!r}.")
            if why := check_name(key):
                raise FatalError(why)
            self.counters[key] = 0
            if why := check_limits(self.counters, self.conf):
                raise FatalError(why)
        return Counter(self.counters, key)

    def keep_alive(self) -> None:
        self.signs_of_life += 1
        if self.cancelled:
            raise AttemptCancelled

    def progress(self, fraction: float) -> None:
        if not 0 <= fraction <= 1:
            raise ValueError(f"Progress is a fraction from 0 to 1, not {fraction!r}.")
        self.keep_alive()
        if (now := time.monotonic()) >= self._next_progress_report:
            self._next_progress_report = now + _PROGRESS_INTERVAL_S
            self._reports.add(progress=[Progress(id=self._id, fraction=fraction)])

    def send_event(
        self, event: Any, *, vertex: str | None = None, source: str | None = None
    ) -> None:
        payload = encode_event(event)
        vertex = vertex or self.vertex
        receiver = f"{vertex}\t{source}" if source else vertex
        if receiver not in self._code.event_receivers:
            missing = f"source {source!r} on a vertex" if source else "vertex"
            raise FatalError(f"The event has nowhere to go: the DAG has no {missing} {vertex!r}.")
        sent = EventSent(id=self._id, vertex=vertex, source=source, payload=payload)
        self._reports.add(events=[sent])
