"""The production planner and core with no cluster: a test says which task ends, and when."""

import pickle

from support.simulation import NOTHING, plan_of

import minicluster as mc
from am.core import attempts
from am.core.application import Application
from am.core.outbox import Outbox
from am.shell.initializers import Initializers
from am.shell.planner import Planner
from minicluster.api.loading import Deferred
from minicluster.rpc import journal_pb2 as pb
from task_runtime.outcome import round_sizes

MIB = 2**20


class Late(mc.VertexManager):
    """Keeps its vertex from being configured, until an event says how many tasks it has."""

    def on_event(self, ctx, tasks):
        ctx.set_parallelism(tasks)
        ctx.schedule(range(tasks))


def into_x(tasks, sources, conf=None, late=(), **options):
    """A DAG of edges into X. `sources` maps each name to its task count and kind of edge.

    A `late` source is submitted with X's count, as one-to-one edges require, and resized later.
    """
    dag = mc.DAG("managed", conf)
    x = dag.vertex("X", NOTHING, tasks, **options)
    for name, (count, kind) in sources.items():
        if name in late:
            source = dag.vertex(name, NOTHING, tasks, manager=Deferred("support.managed:Late"))
        else:
            source = dag.vertex(name, NOTHING, count)
        dag.edge(source, x, kind)
    return dag


class Driven:
    def __init__(self, dag):
        # It never ends, so the master always has something to wait for.
        dag.vertex("bystander", NOTHING, 1)
        application = Application(mc.Config(), Outbox(0))
        application.submit(1, plan_of(dag))
        application.settle()
        self.run = application.run
        self.vertices = {vertex.name: vertex for vertex in self.run.vertices}
        self._planner = Planner(self.run, Initializers(self.run, None, ""))
        self._planner.advance()

    def configure(self, name, tasks):
        self.run.event_sent(pb.EventSent(vertex=name, payload=pickle.dumps(tasks)))
        self._planner.advance()

    def complete(self, name, index, size=None, *, partitions=(), records=0):
        """Completing a task again takes its first success back."""
        run, vertex = self.run, self.vertices[name]
        task = vertex.tasks[index]
        if task.winner:
            attempts.stop(run, task.winner, pb.KILLED, pb.NODE_FAILED)
        attempt = task.attempts[-1]
        run.scheduler.dequeue(attempt)
        attempts.start(run, attempt, pb.AttemptStarted(id=attempt.id, node=f"{name}.{index}"))
        rounded = round_sizes(partitions, vertex.conf["tez.runtime.report.partition.stats"])
        report = pb.OutputReport(size_bytes=size, partition_bytes=rounded, records=records)
        ended = pb.AttemptEnded(id=attempt.id, state=pb.SUCCEEDED, outputs=[report])
        attempts.end(run, attempt, ended)
        self._planner.advance()

    @property
    def failure(self):
        records = self.run.out.records
        return "".join(record.dag_terminating.diagnostics for record in records)

    @property
    def parallelism(self):
        """X's, or None until it is final."""
        x = self.vertices["X"]
        return len(x.tasks) if x.configured else None

    @property
    def released(self):
        """X's tasks, in the order of their release."""
        releases = (record.tasks_released for record in self.run.out.records)
        return [t for one in releases if one.vertex == self.vertices["X"].index for t in one.tasks]

    def edge(self, source):
        return self.vertices[source].out_edges[0]

    def inputs(self, source, task):
        """The (source task, partition) pairs that a task of X reads: Tez's physical inputs."""
        return [
            (producer, partition)
            for first, end, first_partition, end_partition in self.edge(source).routes[task]
            for producer in range(first, end)
            for partition in range(first_partition, end_partition)
        ]
