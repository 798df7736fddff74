"""DAGs whose results show which attempts were consumed, as in Tez's fault tolerance tests.

An attempt's value is its number, plus one, plus the values on all its inputs. It travels in the
output's payload, and is kept in a counter.
"""

import time
from pathlib import Path
from typing import NamedTuple

import minicluster as mc


class Reject(NamedTuple):
    """These tasks refuse versions up to `version` of these inputs, from attempt `attempt` on."""

    vertex: str
    tasks: tuple
    inputs: tuple
    attempt: int = 0
    version: int = 0
    then_exit: bool = False
    once_read_by: tuple = ()  # Tasks of the vertex that must have had the old version first.


class ValueOutput(mc.Output):
    def write(self, key, value=None):
        self._value = key

    def close(self):
        return mc.OutputReport(payload=b"%d" % self._value, size_bytes=1, records=1)


class ValueInput(mc.Input):
    def __init__(self, rejections, folder):
        self._rejections, self._folder = rejections, Path(folder)

    def open(self, ctx):
        self._ctx = ctx
        self._sources = sorted({source for read in ctx.reads for source in read.sources})
        self._present = {}

    def __iter__(self):
        task = self._ctx.task
        rules = [
            rule
            for rule in self._rejections
            if rule.vertex == task.vertex
            and task.task_index in rule.tasks
            and task.attempt >= rule.attempt
        ]
        while True:
            self._hear()
            if len(self._present) == len(self._sources) and not any(map(self._refuses, rules)):
                self._mark(task.task_index).touch()
                return iter([int(output.payload) for output in self._present.values()])

    def _hear(self):
        for output in self._ctx.feed.poll(0.5):
            if output.retracted:
                self._present.pop(output.source, None)
            else:
                self._present[output.source] = output

    def _refuses(self, rule):
        listed = [self._present[self._sources[index]] for index in rule.inputs]
        refused = [output for output in listed if output.attempt <= rule.version]
        if refused and self._ctx.task.attempt == rule.attempt:
            while not all(self._mark(task).exists() for task in rule.once_read_by):
                time.sleep(0.005)
            for output in refused:
                self._ctx.feed.report_error(output, "Rejected by the test.", damaged=True)
            if rule.then_exit:
                raise RuntimeError("Exits after rejecting.")
        return bool(refused)

    def _mark(self, task):
        return self._folder / f"{self._ctx.task.vertex}.{task} has read"


def carrying_values(kind, rejections, folder):
    """`kind`, with its routing kept and its ports replaced."""
    kind.input, kind.output = lambda: ValueInput(rejections, folder), ValueOutput
    kind.preload = ()
    return kind


def adding(inputs, outputs):
    def add(ctx):
        value = ctx.attempt + 1 + sum(sum(ctx.input(name)) for name in inputs)
        ctx.counter("scheme", "value").increment(value)
        for name in outputs:
            ctx.output(name).write(value)

    return add


def values(result, vertex):
    """Of each task's successful attempt."""
    attempts = result.attempts(vertex)
    return [a.counters["scheme"]["value"] for a in attempts if a.state == "SUCCEEDED"]


def attempt_counts(result, vertex):
    tasks = [attempt.task for attempt in result.attempts(vertex)]
    return [tasks.count(task) for task in range(result.vertices[vertex].parallelism)]
