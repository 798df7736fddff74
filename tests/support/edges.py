"""Run both ends of an edge in this process, on real files, and a plain reference for its order."""

import datetime as dt
import math
import pickle
from decimal import Decimal
from fractions import Fraction

import cloudpickle
import numpy as np
from support.shuffle import Feed, Output, Task

from minicluster.api.config import Config
from minicluster.api.counters import Counters, TaskCounters
from minicluster.api.hosting import ContainerContext
from minicluster.api.ports import EdgeInputContext, EdgeOutputContext, Read


class Edge:
    """`produce` runs a source task; `input` opens a destination task's end."""

    def __init__(self, folder, kind, partitions=1, *, memory=1 << 28, conf=None, producers=1):
        self.kind, self.partitions, self.memory = kind, partitions, memory
        self.work_dir = folder / "work"
        self.work_dir.mkdir()
        folders = str(self.work_dir), str(folder), "", ""
        container = ContainerContext("c", "app", 1, "node-0", 512, 1, *folders, "", {}, "", b"")
        self._task = lambda index: Task(
            container, Config.check(conf), task_index=index, parallelism=producers
        )
        self.reports = []
        self._written, self._read = {}, {}

    @property
    def output_counters(self):
        return Counters(self._written)["TaskCounter"]

    @property
    def input_counters(self):
        return Counters(self._read)["TaskCounter"]

    def output(self, attempt=0):
        task = self._task(len(self.reports))
        task.attempt = attempt
        output = _as_in_a_task(self.kind.output())
        counters = TaskCounters(self._written)
        output.open(EdgeOutputContext(task, "out", counters, self.memory, 0, self.partitions))
        return output

    def produce(self, *writes):
        """Each of `writes` is a pair, a dict row, a batch or table, or a function of the output."""
        output = self.output()
        for item in writes:
            if callable(item):
                item(output)
            elif isinstance(item, tuple):
                output.write(*item)
            elif isinstance(item, dict):
                output.write_row(item)
            else:
                output.write_batch(item)
        self.reports.append(output.close())
        return self

    def input(self, partitions=None, sources=None):
        """By default, of a task that reads everything."""
        if isinstance(partitions, int):
            partitions = range(partitions, partitions + 1)
        partitions = range(self.partitions) if partitions is None else partitions
        count = len(self.reports)
        feed = Feed([Output(i, 0, "node-0", r.payload) for i, r in enumerate(self.reports)])
        reads = [Read(sources or range(count), partitions)] if partitions else []
        common = self._task(0), "in", TaskCounters(self._read), self.memory
        port = _as_in_a_task(self.kind.input())
        port.open(EdgeInputContext(*common, reads, count, self.partitions, feed))
        return port

    def _consume(self, partitions, read):
        port = self.input(partitions)
        try:
            return read(port)
        finally:
            port.close()

    def groups(self, partitions=None):
        return self._consume(partitions, lambda port: [(k, list(values)) for k, values in port])

    def pairs(self, partitions=None):
        return self._consume(partitions, list)

    def table(self, partitions=None):
        return self._consume(partitions, lambda port: port.table())


def _as_in_a_task(plugin):
    return pickle.loads(cloudpickle.dumps(plugin))


def rank(key):
    """Compares as keys are promised to, by Python's own comparisons."""
    if key is None:
        return (0,)
    if isinstance(key, np.generic):
        return rank(key.item())
    if isinstance(key, int | float | Decimal):
        if key != key:
            return (2,)
        return (1, float(key) if key in (math.inf, -math.inf) else Fraction(key))
    if isinstance(key, tuple):
        return (8, tuple(map(rank, key)))
    if isinstance(key, dt.datetime):
        offset = key.utcoffset()
        since = key.replace(tzinfo=None) - dt.datetime(1970, 1, 1)  # In range for pandas too.
        return (6, since) if offset is None else (7, since - offset)
    return (3 if isinstance(key, str) else 4 if isinstance(key, bytes) else 5, key)


def grouped(pairs, descending=False):
    """[(first key, values)] in key order, as a dict would group them if NaNs were equal."""
    groups = {}
    for key, value in pairs:
        groups.setdefault(rank(key), (key, []))[1].append(value)
    return [groups[place] for place in sorted(groups, reverse=descending)]
