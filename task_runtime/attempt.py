"""Run one attempt: open its inputs and outputs, call the processor, and close them.

Putting its end into words is the job of `outcome`.
"""

from __future__ import annotations

import contextlib
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from minicluster.api.counters import TASK_COUNTER, TaskCounters
from minicluster.api.errors import FatalError
from minicluster.api.hosting import ContainerContext
from minicluster.api.ports import (
    EdgeInputContext,
    EdgeOutputContext,
    QueuedInput,
    Read,
    SinkContext,
    SourceContext,
)
from minicluster.api.registry import Registry
from minicluster.fs import blobs, hdfs
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.umbilical_pb2 import Assignment
from task_runtime.context import TaskContext
from task_runtime.feed import InputFeed
from task_runtime.outcome import Outcome
from task_runtime.umbilical import Reports
from task_runtime.vertex_code import VertexCode

_MIB = 2**20


class Attempt:
    def __init__(
        self,
        assignment: Assignment,
        code: VertexCode,
        container: ContainerContext,
        registry: Registry,
        reports: Reports,
    ) -> None:
        self.id = assignment.id
        self.code = code
        self._assignment = assignment
        self._reports = reports
        self.ctx = TaskContext(container, code, self.id, registry, reports)
        self.outcome = Outcome(assignment, self.ctx)
        self.feeds = [
            InputFeed(self.id, index, reports, self._on_wait) for index in range(code.edge_inputs)
        ]
        self._edge_inputs = [QueuedInput(_reads(route), {}) for route in assignment.routes]
        self.successors: Callable[[], Iterable[Attempt]] = tuple  # Waiting in this container.
        self.waits_for_input = False
        self._wait_began = self._waited_seconds = 0.0
        self._events_lock = threading.Lock()
        self._events: list[bytes] = []
        self._handle_events: Callable[..., None] | None = None
        self._event_error: BaseException | None = None

    def _on_wait(self, waiting: bool) -> None:
        self.waits_for_input = waiting
        if waiting:
            self._wait_began = time.perf_counter()
        else:
            self._waited_seconds += time.perf_counter() - self._wait_began

    def cancel(self) -> None:
        self.ctx.cancelled = True
        for feed in self.feeds:
            feed.cancel()

    def deliver_event(self, payload: bytes) -> None:
        """From the umbilical's thread, so that a processor can wait for an event in `run`."""
        with self._events_lock:
            try:
                self._events.append(payload)
                self._pass_on_events()
            except Exception as error:
                self._event_error = error
                raise

    def _pass_on_events(self) -> None:
        if self._handle_events and self._events:
            events, self._events = [pickle.loads(payload) for payload in self._events], []
            self._handle_events(self.ctx, events)

    def run(self) -> journal.AttemptEnded:
        ctx = self.ctx
        began, began_at = time.perf_counter(), time.time()
        hdfs.use_in_container(
            ctx.container, ctx.conf, TaskCounters(ctx.counters).add, ctx.keep_alive
        )
        unclosed_outputs: list[Any] = []
        cause = journal.APPLICATION_ERROR
        try:
            self._suffer_faults(at_end=False)
            self._open_ports(unclosed_outputs)
            self._process()
            self._close_inputs()
            cause = journal.OUTPUT_WRITE_ERROR
            while unclosed_outputs:
                self.outcome.add_output(unclosed_outputs[0].close())
                del unclosed_outputs[0]
            self._suffer_faults(at_end=True)
            ended = self.outcome.success()
        except BaseException as error:
            ended = self.outcome.raised(error, cause if isinstance(error, OSError) else None)
            self._clean_up(unclosed_outputs)
        ended.run_seconds = time.perf_counter() - began
        ended.began_at, ended.input_wait_seconds = began_at, self._waited_seconds
        return ended

    def _suffer_faults(self, *, at_end: bool) -> None:
        if armed := self._assignment.faults:
            from task_runtime.sabotage import Sabotage

            Sabotage(armed, self.ctx, self.id, self._reports).strike(at_end=at_end)

    def _open_ports(self, opened_outputs: list[Any]) -> None:
        ctx, code, assignment = self.ctx, self.code, self._assignment
        # The other half is for the interpreter, and for the processor's own data.
        memory = ctx.container.memory_mb * _MIB // 2 // code.buffering_ports
        for (name, pickled), given in zip(code.sources, assignment.splits, strict=True):
            source = self._new_port(pickled)
            splits = pickle.loads(blobs.fetch(given.splits))
            source.open(SourceContext(ctx, name, self._counters("INPUT", name), memory, splits))
            ctx.inputs[name] = source
        for index, ((spec, pickled), feed) in enumerate(zip(code.inputs, self.feeds, strict=True)):
            reads, handed_over = self._edge_inputs[index]
            common = ctx, spec.name, self._counters("INPUT", spec.name), memory
            routed = reads, spec.source_tasks, spec.partitions, feed
            edge = self._new_port(pickled)
            edge.open(EdgeInputContext(*common, *routed, partial(self._queued, index), handed_over))
            ctx.inputs[spec.name] = edge
        for written, pickled in code.outputs:
            common = ctx, written.name, self._counters("OUTPUT", written.name), memory
            output = self._new_port(pickled)
            if written.HasField("edge"):
                output.open(EdgeOutputContext(*common, written.edge, written.partitions))
            else:
                output.open(SinkContext(*common, written.shared))
            ctx.outputs[written.name] = output
            opened_outputs.append(output)

    def _queued(self, input: int) -> Iterator[QueuedInput]:
        for attempt in self.successors():
            # A fault has to strike before its attempt reads.
            if attempt.code is not self.code or attempt._assignment.faults:
                return
            yield attempt._edge_inputs[input]

    def _new_port(self, pickled: bytes) -> Any:
        return pickle.loads(pickled)

    def _new_processor(self) -> Any:
        return self.code.new_processor()

    def _counters(self, direction: str, name: str) -> TaskCounters:
        ctx = self.ctx
        if not self.code.counts_per_port:
            return TaskCounters(ctx.counters)
        return TaskCounters(ctx.counters, f"{TASK_COUNTER}_{ctx.vertex}_{direction}_{name}")

    def _process(self) -> None:
        ctx, processor = self.ctx, self._new_processor()
        if not hasattr(processor, "run"):
            _check_ran(processor(ctx))
            return
        if initialize := getattr(processor, "initialize", None):
            initialize(ctx)
        with self._events_lock:
            self._handle_events = getattr(processor, "handle_events", None)
            self._pass_on_events()
        close = getattr(processor, "close", lambda ctx: None)
        try:
            _check_ran(processor.run(ctx))
        finally:
            with self._events_lock:
                self._handle_events = None
            close(ctx)
        if self._event_error:
            raise self._event_error

    def _close_inputs(self) -> None:
        while self.ctx.inputs:
            self.ctx.inputs.popitem()[1].close()

    def _clean_up(self, unclosed_outputs: list[Any]) -> None:
        """What fails here would only hide the first error."""
        while self.ctx.inputs:
            with contextlib.suppress(Exception):
                self._close_inputs()
        for output in unclosed_outputs:
            with contextlib.suppress(Exception):
                output.abort()


def _reads(route: journal.Route) -> list[Read]:
    return [
        Read(range(r.first_source, r.end_source), range(r.first_partition, r.end_partition))
        for r in route.reads
    ]


def _check_ran(returned: object) -> None:
    if isinstance(returned, GeneratorType | CoroutineType | AsyncGeneratorType):
        raise FatalError(
            "The processor is a generator or coroutine, so calling it ran none of its code. "
            "Make it a plain function that writes to ctx.output()."
        )
