"""What the SIGKILL of a node or of a master costs."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from typing import Any

import minicluster as mc
from benchmarks.jobs import small
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Metric, Run
from minicluster.client.resource_manager import ResourceManagerClient
from minicluster.launch.node import Node
from minicluster.rpc.resource_manager_pb2 import ApplicationReport

MAPS, REDUCERS, RECORDS_PER_MAP, KEYS = 40, 8, 8, 8
TASK_SECONDS = 0.25
KILL_AFTER_SECONDS = 3
SLOTS = 2


def recover(run: Run) -> Figures:
    """In a shuffle whose tasks sleep, a node is killed and restarted, as a peer's worker is."""
    small.sums_by_key(run.client, 2, 2, 50, 10)
    unfaulted, _ = _time_job(run, lambda: None)
    victim = _node_without_master(run)

    def kill_and_restart() -> None:
        os.kill(victim.pid, signal.SIGKILL)
        victim.restart()

    faulted, result = _time_job(run, kill_and_restart)
    extra = faulted - unfaulted
    return {"extra_s": extra, "beyond_redoing_s": extra - _lost_seconds(result) / SLOTS}


def reschedule(run: Run) -> Figures:
    """From the SIGKILL of a node until the task that it was running runs on the other."""
    victim = _node_without_master(run)
    dag = mc.DAG("held")
    dag.vertex("held", _hold_first_attempt, 1, hints=[victim.id], sinks={"out": mc.CollectSink()})
    return {"node_s": _time_retry(run, dag, victim.pid)}


def failover(run: Run) -> Figures:
    """From the SIGKILL of a master until a task runs under the next."""
    dag = mc.DAG("held")
    dag.vertex("held", _hold_first_attempt, 1, sinks={"out": mc.CollectSink()})
    return {"master_s": _time_retry(run, dag, _application(run).master_pid)}


def _time_retry(run: Run, dag: mc.DAG, victim: int) -> float:
    handle = run.client.submit(dag)
    while not handle.status().vertices["held"].running:
        time.sleep(0.01)
    killed_at = time.time()
    os.kill(victim, signal.SIGKILL)
    [(began_at, _)] = handle.wait().collected("out")
    return float(began_at - killed_at)


def _hold_first_attempt(ctx: Any) -> None:
    if ctx.attempt == 0:
        time.sleep(60)
        raise mc.FatalError("This attempt was never killed.")
    ctx.output().write(time.time())


def _time_job(run: Run, fault: Callable[[], None]) -> tuple[float, mc.Result]:
    began = time.monotonic()
    dag = small.sums_dag(MAPS, REDUCERS, RECORDS_PER_MAP, KEYS, TASK_SECONDS)
    handle = run.client.submit(dag)
    time.sleep(KILL_AFTER_SECONDS)
    fault()
    result = handle.wait()
    sums = sorted(result.collected("out"))
    seconds = time.monotonic() - began
    if sums != [(key, sum(range(key, MAPS * RECORDS_PER_MAP, KEYS))) for key in range(KEYS)]:
        raise BenchmarkFailed(f"Wrong answer: {sums}")
    return seconds, result


def _lost_seconds(result: mc.Result) -> float:
    """The work that went with the node. A consumer that was waiting for input had done none."""
    spans = [
        attempt.ended_at - attempt.started_at
        for attempt in result.attempts("emit")
        if attempt.cause == "NODE_FAILED" and attempt.started_at and attempt.ended_at
    ]
    if not spans:
        raise BenchmarkFailed("No work was lost with the node.")
    return sum(spans)


def _application(run: Run) -> ApplicationReport:
    with ResourceManagerClient(run.cluster.address) as manager:
        return manager.applications()[-1]


def _node_without_master(run: Run) -> Node:
    master_node = _application(run).master_node
    return next(node for node in run.cluster.nodes if node.id != master_node)


BENCHMARKS = [
    Benchmark("recover", recover, [Metric("extra_s"), Metric("beyond_redoing_s")]),
    Benchmark("reschedule", reschedule, [Metric("node_s")], has_peers=False),
    Benchmark("failover", failover, [Metric("master_s")], has_peers=False),
]
