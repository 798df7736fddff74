"""One seed's random DAGs, faults and message delays, with the invariants that must survive them."""

import pickle
import random
from collections import Counter

from support.simulation import NOTHING, Simulation, listing_sink

import minicluster as mc
from am.core import recovery
from am.core.application import Application
from am.core.outbox import Outbox
from minicluster.rpc import journal_pb2 as pb
from minicluster.rpc.resource_manager_pb2 import NodeReport
from minicluster.rpc.session_pb2 import FromClient


def random_dag(rng):
    dag = mc.DAG("random")
    vertices = []
    for index in range(rng.randint(1, 5)):
        parents = rng.sample(vertices, min(len(vertices), rng.choice([0, 1, 1, 1, 2])))
        kinds = [rng.choice([mc.ScatterGather] * 3 + [mc.Broadcast]) for _ in parents]
        tasks = rng.choice([0, 1, 2, 2, 3, 3, 5, 8, 70 if rng.random() < 0.1 else 4])
        if parents and rng.random() < 0.25:
            kinds[0], tasks = mc.OneToOne, None
        elif mc.ScatterGather in kinds and rng.random() < 0.2:
            tasks = None
        hinted = tasks and rng.random() < 0.2
        vertex = dag.vertex(
            f"v{index}",
            NOTHING,
            tasks,
            sinks={f"out{index}": listing_sink()} if rng.random() < 0.6 else None,
            memory_mb=rng.choice([1024, 1024, 2048]),
            hints=[[f"node-{rng.randrange(4)}"] for _ in range(tasks)] if hinted else None,
        )
        if kinds == [mc.ScatterGather] * 2 and rng.random() < 0.5:
            dag.edge(dag.group(f"group{index}", *parents), vertex)
        else:
            for parent, kind in zip(parents, kinds, strict=True):
                dag.edge(parent, vertex, kind(concurrent=rng.random() < 0.1))
        vertices.append(vertex)
    return dag


def random_conf(rng):
    choices = {
        "tez.am.task.max.failed.attempts": [2, 4, 100, 100],
        "tez.vertex.failures.maxpercent": [0, 0, 0, 50],
        "tez.am.speculation.enabled": [False, True],
        "tez.am.soonest.retry.after.speculate": [100],
        "tez.am.container.reuse.enabled": [True, True, False],
        "tez.am.container.reuse.non-local-fallback.enabled": [False, True],
        "tez.am.commit-all-outputs-on-dag-success": [True, True, True, False],
        "tez.am.vertex.max-task-concurrency": [-1, -1, -1, 2],
        "tez.am.maxtaskfailures.per.node": [2, 10],
        "tez.shuffle-vertex-manager.min-src-fraction": [0, 0.25, 1],
        "tez.shuffle-vertex-manager.enable.auto-parallel": [False, True],
        "tez.shuffle-vertex-manager.desired-task-input-size": [1500, 2**30],
        "tez.fair-shuffle-vertex-manager.enable.auto-parallel": ["none"] * 4 + ["fair_parallelism"],
        "minicluster.auto-parallel.max-tasks": [6],
        "tez.session.am.dag.submit.timeout.secs": [-1],
        "tez.am.dag.scheduler.class": [
            "DAGSchedulerNaturalOrder",
            "DAGSchedulerNaturalOrderControlled",
        ],
    }
    return {key: rng.choice(values) for key, values in choices.items()}


def state_of(application):
    """All that a replay must rebuild."""
    run = application.run
    return list(application.unfinished), run and (
        run.state,
        [sink.commit for sink in run.sinks],
        [(edge.outputs[:], edge.digests[:], edge.routes, repr(edge.totals)) for edge in run.edges],
        [(vertex.state, vertex.succeeded, sorted(vertex.stranded)) for vertex in run.vertices],
        [
            (task.state, [(a.state, a.cause, a.node) for a in task.attempts])
            for vertex in run.vertices
            for task in vertex.tasks
        ],
    )


class Chaos:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        slowest_s = rng.choice([0.001, 0.05, 1.0])
        self.conf = random_conf(rng)
        self.sim = Simulation(
            rng.randint(1, 4),
            rng.randint(1, 2),
            self.conf,
            racks=2,
            rng=rng,
            latency=lambda: slowest_s * rng.random() ** 4,
        )
        self.cluster, self.tasks = self.sim.cluster, self.sim.tasks
        self.faulty = True
        self.killed_dags = set()
        task_s, failure_rate = rng.choice([0.001, 1.0]), rng.choice([0, 0.05, 0.3])
        self.tasks.seconds = lambda _: task_s * rng.choice([1] * 15 + [30]) * rng.random()
        self.tasks.fails = lambda _: self.faulty and rng.random() < failure_rate
        self.tasks.random_vertices = {f"v{n}" for n in range(5) if rng.random() < 0.4}
        self.fault_rate = rng.choice([0.003, 0.02, 0.06])
        self.steps = 0

    def run(self):
        sim, cluster = self.sim, self.cluster
        numbers = {sim.submit(random_dag(self.rng)) for _ in range(self.rng.randint(1, 2))}
        sim.run_until(
            lambda: self.steps > 1500 or cluster.finished_dags == numbers,
            10**6,
            self._step_with_faults,
        )
        self._heal()
        sim.run_until(lambda: cluster.finished_dags == numbers, 10**4, self._check_step)
        for number in numbers:
            self._check_result(number)
        sim.run_for(30)
        assert not cluster.containers, "A container was leaked."
        assert not self.application.scheduler.pool.containers, "The master remembers a container."
        return [sim.history(number) for number in sorted(numbers)]

    @property
    def application(self):
        return self.cluster.process.master.application

    def _step_with_faults(self):
        self._check_step()
        self.steps += 1
        if self.rng.random() < self.fault_rate:
            faults = [self._kill_container, self._toggle_node, self._damage_output] * 3
            faults += [self._cut_link, self._kill_master, self._tear_journal] * 2
            self.rng.choice([*faults, self._kill_dag])()

    def _kill_container(self):
        if self.cluster.containers:
            self.cluster.kill_container(self.rng.choice(list(self.cluster.containers)))

    def _toggle_node(self):
        node = self.rng.choice(list(self.cluster.nodes.values()))
        if node.state == NodeReport.RUNNING:
            self.sim.lose_node(node.id)
            self.sim.clock.after(self.rng.uniform(0, 20), self._restore, node.id)
        else:
            self._restore(node.id)

    def _restore(self, node):
        if node in self.tasks.down:
            self.sim.restore_node(node)

    def _damage_output(self):
        if self.tasks.stored:
            del self.tasks.stored[self.rng.choice(list(self.tasks.stored))]

    def _cut_link(self):
        if len(self.cluster.nodes) > 1:
            link = frozenset(self.rng.sample(list(self.cluster.nodes), 2))
            self.tasks.cut.add(link)
            self.sim.clock.after(self.rng.uniform(0, 5), self.tasks.cut.discard, link)

    def _kill_master(self):
        self.cluster.kill_master()

    def _tear_journal(self):
        self.cluster.process.tear = self.rng.random(), self.cluster.kill_master

    def _kill_dag(self):
        number = self.rng.randint(1, 2)
        self.killed_dags.add(number)
        self.cluster.ask(FromClient(kill_dag=number))

    def _heal(self):
        self.faulty = False
        self.cluster.process.tear = None
        self.tasks.cut.clear()
        for node in sorted(self.tasks.down):
            self._restore(node)

    def _check_step(self):
        application = self.application
        for vertex in application.run.vertices if application.run else ():
            winners = [
                [a for a in task.attempts if a.state == pb.SUCCEEDED] for task in vertex.tasks
            ]
            assert all(len(won) <= 1 for won in winners), "A task has two successful attempts."
            assert sum(map(len, winners)) == vertex.succeeded, "A vertex miscounts its tasks."
        if self.rng.random() < 0.01 and not application.out.records:
            replayed = Application(application.conf, Outbox(0))
            recovery.replay(replayed, map(pb.Record.FromString, self.cluster.journal))
            assert state_of(replayed) == state_of(application), "A replay gives another state."

    def _check_result(self, number):
        history = self.sim.history(number)
        records = [r for r in map(pb.Record.FromString, self.cluster.journal) if r.dag == number]
        commits = [r.commit_finished for r in records if r.HasField("commit_finished")]
        assert len({commit.sink for commit in commits}) == len(commits), "A sink committed twice."
        assert sum(r.HasField("dag_finished") for r in records) == 1, "A DAG ended twice."
        for vertex in history.vertices.values():
            assert not vertex.status().running, "The history shows an attempt that never ended."
        if history.state != "SUCCEEDED":
            self._check_excuse(number, history, commits)
            return
        vertices = list(history.vertices.values())
        winners = {
            (index, a.task): (number, index, a.task, a.number)
            for index, vertex in enumerate(vertices)
            for a in vertex.attempts
            if a.state == "SUCCEEDED"
        }
        if not self.conf["tez.vertex.failures.maxpercent"]:
            assert len(winners) == sum(v.parallelism for v in vertices), "A task never succeeded."
        for winner in winners.values():
            for producer, value in self.tasks.reads[winner].items():
                assert value == self.tasks.values.get(winners.get(producer)), "Versions are mixed."
        plan = records[0].dag_submitted.plan
        assert len(commits) == len(plan.sinks), "A sink was not committed."
        for commit in commits:
            committed = [pickle.loads(row[3]) for row in pickle.loads(commit.result.inline)]
            writers = plan.sinks[commit.sink].vertices
            expected = [winner for winner in winners.values() if winner[1] in writers]
            assert Counter(committed) == Counter(expected), "Not just the winners were committed."

    def _check_excuse(self, number, history, commits):
        """Only what the faults can justify may keep a DAG from succeeding."""
        commits_early = not self.conf["tez.am.commit-all-outputs-on-dag-success"]
        assert commits_early or not commits, "A DAG that did not succeed committed."
        if history.state == "KILLED":
            assert number in self.killed_dags
        elif "has to run again, but its output has been committed" in history.diagnostics:
            assert commits_early
        else:
            failures = Counter(
                (vertex.name, attempt.task)
                for vertex in history.vertices.values()
                for attempt in vertex.attempts
                if attempt.state == "FAILED"
            )
            worst = max(failures.values(), default=0)
            assert worst >= self.conf["tez.am.task.max.failed.attempts"], history.diagnostics
