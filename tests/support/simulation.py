"""DAGs in the simulated cluster, on tasks whose every output tells what it was made from."""

import pickle
import random
import zlib
from collections import Counter

import minicluster as mc
from am.backends.simulated.clock import Clock
from am.backends.simulated.cluster import SimulatedCluster
from am.backends.simulated.container import FetchFailure
from minicluster.api.config import Config
from minicluster.api.connectors import OutputCommitter, Sink
from minicluster.api.loading import Deferred
from minicluster.api.ports import Output
from minicluster.client.plan import compile_plan
from minicluster.journal.history import dag_histories
from minicluster.rpc import journal_pb2 as pb
from minicluster.rpc.resource_manager_pb2 import Resources


class ListingCommitter(OutputCommitter):
    idempotent = True

    def commit(self, ctx, outputs):
        return pickle.dumps([tuple(output) for output in outputs])


def listing_sink():
    return Sink(Output(), Deferred("support.simulation:ListingCommitter"))


# No processor is ever called here, and this one pickles as a name.
NOTHING = print


def plan_of(dag):
    return compile_plan(dag, Config(), staging=None).plan


class Lineage:
    """The task model. An output's value depends on the values it read, and perhaps on chance."""

    def __init__(self, rng):
        self.rng = rng
        self.seconds = lambda attempt: 1.0
        self.fails = lambda attempt: False
        self.output_bytes = 1000
        self.random_vertices = set()
        self.reads = {}  # By (dag, vertex, task, number): the value read of each (vertex, task).
        self.values = {}
        self.stored = {}  # The outputs that exist, and their nodes.
        self.down = set()
        self.cut = set()

    def lose_node(self, node):
        self.down.add(node)
        self.stored = {key: place for key, place in self.stored.items() if place != node}

    def fetch(self, reader, output):
        if output.node in self.down or frozenset((reader.node, output.node)) in self.cut:
            return FetchFailure(damaged=False)
        return None if pickle.loads(output.payload) in self.stored else FetchFailure(damaged=True)

    def work(self, attempt):
        id = attempt.assignment.id
        ended = pb.AttemptEnded(id=id, state=pb.SUCCEEDED, run_seconds=self.seconds(attempt))
        if self.fails(attempt):
            ended.state, ended.cause, ended.diagnostics = pb.FAILED, pb.APPLICATION_ERROR, "Boom"
            return ended
        key = attempt.assignment.dag, id.vertex, id.task, id.number
        producers = [pickle.loads(o.payload) for o in attempt.fetched.values() if o.payload]
        reads = self.reads[key] = {p[1:3]: self.values[p] for p in producers}
        chance = self.rng.random() if attempt.spec.name in self.random_vertices else 0
        value = zlib.crc32(repr((key[:3], sorted(reads.items()), chance)).encode())
        self.values[key], self.stored[key] = value, attempt.node
        for output in attempt.spec.outputs:
            ended.outputs.add(
                payload=pickle.dumps(key),
                digest=b"%d" % value,
                size_bytes=self.output_bytes,
                partition_bytes=[self.output_bytes // (output.partitions or 1)] * output.partitions,
            )
        return ended


class Simulation:
    def __init__(self, nodes=3, vcores=1, conf=None, *, racks=1, rng=None, latency=lambda: 0.001):
        self.clock = Clock()
        self.tasks = Lineage(rng or random.Random(0))
        self.cluster = SimulatedCluster(
            self.clock,
            {f"node-{n}": f"rack-{n % racks}" for n in range(nodes)},
            Resources(memory_mb=2048 * vcores, vcores=vcores),
            Config.check(conf),
            self.tasks,
            latency,
            launch_seconds=0.01,
        )

    def submit(self, dag: mc.DAG):
        return self.cluster.submit(plan_of(dag))

    def run_until(self, condition, limit_s=3600, each_step=lambda: None):
        deadline = self.clock.now + limit_s
        while not condition():
            outcome = self.cluster.outcome
            assert outcome is None, outcome.diagnostics
            assert self.clock.step() and self.clock.now < deadline, "The simulation is stuck."
            each_step()

    def run_for(self, seconds):
        reached = []
        self.clock.after(seconds, reached.append, True)
        self.run_until(lambda: reached, seconds + 1)

    def finish(self, number):
        self.run_until(lambda: number in self.cluster.finished_dags)
        return self.history(number)

    def run(self, dag):
        return self.finish(self.submit(dag))

    def history(self, number):
        return dag_histories(self.cluster.journal)[number]

    def lose_node(self, node):
        self.tasks.lose_node(node)
        self.cluster.lose_node(node)

    def restore_node(self, node):
        self.tasks.down.discard(node)
        self.cluster.restore_node(node)


def endings(history, vertex):
    """How many of the vertex's attempts ended in each way."""
    return Counter(a.cause or a.state for a in history.vertices[vertex].attempts)
