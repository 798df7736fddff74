"""Run a source or a sink in this process, through the same contracts that the cluster uses."""

import pickle
from types import SimpleNamespace

import cloudpickle

from minicluster.api.config import Config
from minicluster.api.connectors import CommitContext, InitializerContext, SubmitContext, TaskOutput
from minicluster.api.counters import Counters, TaskCounters
from minicluster.api.ports import SinkContext, SourceContext
from minicluster.fs import blobs


def shipped(plugin):
    return pickle.loads(cloudpickle.dumps(plugin))


class _Run:
    def __init__(self, connector, staging, conf):
        self.conf = Config.check(conf)
        self.staging = str(staging)
        self.resolved = connector.resolve(
            SubmitContext(
                self.conf, lambda data: blobs.stage(data, self.staging), cloudpickle.dumps
            )
        )
        self.counted = {}
        self.heartbeats = 0

    @property
    def counters(self):
        return Counters(self.counted)["TaskCounter"]

    def _port(self, vertex="v", task=0):
        info = SimpleNamespace(
            container=SimpleNamespace(staging_dir=self.staging),
            conf=self.conf,
            dag=1,
            vertex=vertex,
            task_index=task,
            keep_alive=self._keep_alive,
        )
        return info, "port", TaskCounters(self.counted), 64 * 2**20

    def _keep_alive(self):
        self.heartbeats += 1


class SourceRun(_Run):
    def __init__(self, source, parallelism=None, *, staging="", conf=None, slots=2):
        super().__init__(source, staging, conf)
        ctx = InitializerContext("v", "port", self.conf, parallelism, slots, None)
        self.splits = shipped(self.resolved.initializer).initialize(ctx)

    def open(self, splits=None):
        """The input of a task that is given `splits`, by default all of them."""
        port = shipped(self.resolved.input)
        payloads = [split.payload for split in (self.splits if splits is None else splits)]
        port.open(SourceContext(*self._port(), shipped(payloads)))
        return port

    def rows(self):
        """Everything, read by one task per split."""
        return [row for split in self.splits for row in self.open([split])]

    def batch_rows(self):
        batches = [batch for split in self.splits for batch in self.open([split]).batches()]
        for batch in batches:
            batch.validate(full=True)
        return [row for batch in batches for row in batch.to_pylist()]


class SinkRun(_Run):
    def __init__(self, sink, staging, *, conf=None):
        super().__init__(sink, staging, conf)
        self.winners = []
        self.master(1).setup()

    def master(self, epoch):
        """The committer's methods, as the master of this epoch calls them."""
        committer = shipped(self.resolved.committer)
        ctx = CommitContext("app", 1, epoch, "port", self.conf, self.staging)
        return SimpleNamespace(
            setup=lambda: committer.setup(ctx),
            commit=lambda: committer.commit(ctx, self.winners),
            abort=lambda: committer.abort(ctx),
        )

    def open(self, task=0, member=None):
        port = shipped(self.resolved.output)
        port.open(SinkContext(*self._port(member or "v", task), member is not None))
        return port

    def task(self, write, member=None):
        """Run the next task to success. `write` is given its output."""
        index = sum(winner.vertex == (member or "v") for winner in self.winners)
        port = self.open(index, member)
        write(port)
        report = port.close()
        self.winners.append(TaskOutput(member or "v", index, 0, report.payload if report else b""))
        return self

    def commit(self):
        return self.master(1).commit()
