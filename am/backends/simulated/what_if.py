"""`minicluster simulate`: put a workload on modelled hardware, and run the master over it."""

from __future__ import annotations

import gc
import pickle
import random
from collections import Counter
from typing import NamedTuple

from am.backends.simulated import workload
from am.backends.simulated.clock import Clock
from am.backends.simulated.cluster import SimulatedCluster
from am.backends.simulated.hardware import Hardware, Speeds
from am.backends.simulated.timing import CompleteInputsContainer, CompleteInputsWire, TimedTasks
from am.backends.simulated.workload import Job, TaskLoad
from am.plugins import edges
from minicluster.api.config import Config, master
from minicluster.api.counters import SEPARATOR, Counters
from minicluster.api.errors import MiniClusterError, Refused
from minicluster.journal.history import dag_histories
from minicluster.rpc.plan_pb2 import Blob, DagPlan, EdgePlan
from minicluster.rpc.resource_manager_pb2 import Resources

_MIB = 2**20
_MBIT = 1e6 / 8
_MESSAGE_S = 0.0002
_LAUNCH_S = 0.02
_REPAIR_S = 30.0
_EDGE_MANAGERS = {
    EdgePlan.BROADCAST: edges.BroadcastManager,
    EdgePlan.ONE_TO_ONE: edges.OneToOneManager,
}


class Prediction(NamedTuple):
    makespan_s: float
    network_bytes: int
    cross_rack_bytes: int
    counters: Counters


def simulate(
    *,
    conf: Config,
    history_dir: str | None,
    dag: int | None,
    nodes: int | None,
    racks: int,
    vcores: int | None,
    disk_mib: float,
    link_mbit: float,
    rack_mbit: float | None,
    latency_ms: float,
    maps: int,
    reducers: int,
    block_mib: float,
    replication: int,
    remote_share: float,
    shuffle_share: float,
    task_s: float,
    node_failures: int,
    task_failures: float,
    seed: int,
) -> Prediction:
    """The arguments are the command's options."""
    rng = random.Random(seed)
    count = nodes or 10
    if racks > count:
        raise Refused(f"{count} nodes cannot fill {racks} racks. Lower --racks.")
    layout = {f"node-{n}": f"rack-{n % racks}" for n in range(count)}
    placements = workload.replicas(layout, replication, rng)
    if history_dir is None:
        size = block_mib * _MIB
        block = TaskLoad(task_s, size, output_bytes=[size * shuffle_share])
        jobs = [workload.map_reduce(maps, reducers, block, remote_share, placements)]
    else:
        recording = workload.read_recording(history_dir, dag)
        vcores = vcores or recording.vcores
        if nodes is None:
            jobs, layout = recording.jobs, recording.racks
        else:
            jobs = [workload.placed_anew(job, placements) for job in recording.jobs]
    rack_link = (rack_mbit or float("inf")) * _MBIT
    speeds = Speeds(disk_mib * _MIB, link_mbit * _MBIT, rack_link, latency_ms / 1000)
    experiment = _Experiment(layout, vcores or 2, speeds, conf, task_failures, rng)
    # Its millions of objects all live to the end, so collecting would only take time.
    gc.disable()
    try:
        return experiment.run(jobs, node_failures)
    finally:
        gc.enable()


class _Experiment:
    def __init__(
        self,
        racks: dict[str, str],
        vcores: int,
        speeds: Speeds,
        conf: Config,
        task_failures: float,
        rng: random.Random,
    ) -> None:
        self._rng = rng
        self._clock = Clock()
        self._hardware = Hardware(racks, speeds)
        self._tasks = TimedTasks(self._clock, self._hardware, task_failures, rng)
        self._cluster = SimulatedCluster(
            self._clock,
            racks,
            Resources(memory_mb=vcores, vcores=vcores),
            conf | Config({master.SESSION_TIMEOUT_S.name: -1}),
            self._tasks,
            lambda: _MESSAGE_S,
            _LAUNCH_S,
            CompleteInputsWire,
            CompleteInputsContainer,
        )

    def run(self, jobs: list[Job], node_failures: int) -> Prediction:
        cluster, tasks = self._cluster, self._tasks
        total = sum(len(loads) for job in jobs for loads in job.vertices.values())
        # A node fails when so many attempts have begun.
        failures = sorted((self._rng.randint(1, total) for _ in range(node_failures)), reverse=True)
        for job in jobs:
            tasks.begin(job)
            number = cluster.submit(_plan(job))
            while number not in cluster.finished_dags:
                if cluster.outcome is not None or not self._clock.step():
                    raise MiniClusterError(f"The simulation stopped early. {cluster.outcome or ''}")
                if failures and failures[-1] <= tasks.started:
                    failures.pop()
                    self._fail_a_node()
        totals: Counter[str] = Counter()
        for history in dag_histories(cluster.journal).values():
            if history.state != "SUCCEEDED":
                raise MiniClusterError(f"The simulated job failed.\n{history.diagnostics}")
            for group, values in history.counters.items():
                totals.update({group + SEPARATOR + name: n for name, n in values.items()})
        moved = round(self._hardware.network_bytes), round(self._hardware.cross_rack_bytes)
        return Prediction(self._clock.now, *moved, Counters(totals))

    def _fail_a_node(self) -> None:
        lost = self._tasks.lost_nodes
        if alive := [node for node in self._cluster.nodes if node not in lost]:
            node = self._rng.choice(alive)
            lost.add(node)
            self._cluster.lose_node(node)
            self._clock.after(_REPAIR_S, lost.remove, node)
            self._clock.after(_REPAIR_S, self._cluster.restore_node, node)


def _plan(job: Job) -> DagPlan:
    plan = DagPlan(name="simulated")
    for name, loads in job.vertices.items():
        size = Resources(memory_mb=1, vcores=1)
        vertex = plan.vertices.add(name=name, parallelism=len(loads), resources=size)
        for load in loads if any(load.hosts for load in loads) else ():
            vertex.hints.add(nodes=load.hosts)
    for index, (source, destination, movement) in enumerate(job.edges):
        manager = _EDGE_MANAGERS.get(movement, edges.ScatterGatherManager)()
        plan.edges.add(
            source=source,
            destination=destination,
            movement=movement if movement in _EDGE_MANAGERS else EdgePlan.SCATTER_GATHER,
            manager=Blob(inline=pickle.dumps(manager)),
        )
        plan.vertices[destination].inputs.add(edges=[index])
    return plan
