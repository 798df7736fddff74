"""Jobs of several stages, on real processes, under random faults and random signals.

FAULT_RUNS=300 runs more. A seed fixes the job and the faults, but not the timing.
"""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter

import psutil
import pytest
from support.jobs import is_running
from support.yarn import processes_of

import minicluster as mc
from minicluster import faults
from minicluster.launch.layout import StateDir

FIRST, RUNS = int(os.environ.get("FIRST_FAULT_RUN", "0")), int(os.environ.get("FAULT_RUNS", "10"))
NODES = 4
RECORDS, KEYS = 2000, 97
CONF = {
    "yarn.nm.liveness-monitor.expiry-interval-ms": 1000,
    "yarn.am.liveness-monitor.expiry-interval-ms": 500,
    "tez.task.timeout-ms": 500,
    "tez.am.max.app.attempts": 20,
    "tez.am.task.max.failed.attempts": 20,
}


def emit(ctx):
    """Its token differs from run to run, so a mix of versions shows."""
    token = ctx.task_index, os.urandom(4).hex()
    numbers = range(ctx.task_index, RECORDS, ctx.parallelism)
    ctx.output().write_all((n % KEYS, (n, token)) for n in numbers)
    ctx.counter("job", "emitted").increment(len(numbers))


def weigh(ctx):
    ctx.output().write_all((key, key + 1) for key in range(KEYS))


def add(ctx):
    weights = dict(ctx.input("weigh"))
    for key, values in ctx.input("emit"):
        numbers, tokens = zip(*values, strict=True)
        ctx.output().write(sum(numbers) * weights[key], (key, set(tokens)))


def relay(ctx):
    time.sleep(0.02)
    ctx.output().write_all(ctx.input())


def write(ctx):
    for total, values in ctx.input():
        for key, tokens in values:
            ctx.output("totals").write(total, key)
            ctx.output("tokens").write_all(tokens)


def build(tasks, out, conf):
    dag = mc.DAG("stages", conf=conf)
    vertex = {f: dag.vertex(f.__name__, f, tasks[f.__name__]) for f in (emit, weigh, add, relay)}
    sinks = {"totals": mc.TextSink(out), "tokens": mc.CollectSink()}
    last = dag.vertex("write", write, tasks["write"], sinks=sinks)
    dag.edge(vertex[emit], vertex[add])
    dag.edge(vertex[weigh], vertex[add], mc.Broadcast())
    dag.edge(vertex[add], vertex[relay], mc.OneToOne())
    dag.edge(vertex[relay], last, mc.ScatterGather(partitioner=mc.RangePartitioner()))
    return dag


def random_faults(rng, tasks):
    def task(vertices=tuple(tasks)):
        vertex = rng.choice(vertices)
        return vertex, rng.randrange(tasks[vertex])

    def after():
        vertex, index = task()
        return vertex, index + 1

    def node():
        return rng.choice([f"node-{rng.randrange(NODES)}", task()])

    def seconds():
        return rng.choice([0.05, 0.5, 1.3])

    producers, moments = ("emit", "weigh", "add", "relay"), ("start", "end")
    passing = [
        lambda: faults.PauseNode(node(), seconds(), after()),
        lambda: faults.KillAM(after()),
        lambda: faults.RestartRM(after()),
        lambda: faults.LoseOutput(*task(producers), optional=True),
        lambda: faults.CorruptOutput(*task(producers), rng.randint(1, 2), optional=True),
        lambda: faults.KillContainer(*task(), at=rng.choice(moments), optional=True),
        lambda: faults.FailAttempt(*task(), rng.randint(1, 2), rng.choice(moments), optional=True),
        lambda: faults.SlowAttempt(*task(), 0.2, optional=True),
    ]
    lasting = [
        lambda: faults.KillNode(node(), after()),
        lambda: faults.FillDisk(node(), after()),
        lambda: faults.PauseNode(node(), 1000, after()),
        lambda: faults.CutLink(*(f"node-{n}" for n in rng.sample(range(NODES), 2)), 1000, after()),
    ]
    kinds = rng.choices(passing, k=rng.randint(1, 5)) + rng.choices(lasting, k=rng.randint(0, 2))
    return [make() for make in kinds]


def strike_at_random(rng, cluster, done, seen, blows):
    """Unlike faults, these come in the middle of whatever is going on."""
    for _ in range(rng.randint(0, 4)):
        if done.wait(rng.uniform(0, 0.3)):
            return
        # The victim may not exist, or a fault may kill a node while it restarts.
        with contextlib.suppress(psutil.NoSuchProcess, IndexError, mc.Refused):
            processes = processes_of(cluster.address)
            seen += processes
            name = rng.choice(["mc-container", "mc-master", "mc-rm", "node"])
            if name == "node":
                victim = rng.choice(cluster.nodes)
                blows.append(f"restart {victim.id}")
                victim.restart()
            else:
                number = rng.choice([signal.SIGKILL] * 3 + [signal.SIGSTOP] * (name != "mc-rm"))
                rng.choice([p for p in processes if p.name() == name]).send_signal(number)
                blows.append(f"{number.name} {name}")


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + RUNS))
def test_the_output_is_exact_and_nothing_is_left(seed, tmp_path):
    rng = random.Random(seed)
    middle = rng.randint(1, 4)
    tasks = {"emit": rng.randint(2, 8), "weigh": 1, "add": middle, "relay": middle, "write": 2}
    conf = {"tez.am.speculation.enabled": rng.random() < 0.3}
    conf["tez.am.soonest.retry.after.no.speculate"] = 25
    injected = random_faults(rng, tasks)
    done, seen, blows = threading.Event(), [], []
    print(tasks, conf, *injected, sep="\n")
    with mc.MiniCluster(NODES, vcores=rng.randint(1, 2), conf=CONF) as cluster:
        handle = cluster.client().submit(build(tasks, tmp_path / "out", conf), faults=injected)
        striker = threading.Thread(target=strike_at_random, args=(rng, cluster, done, seen, blows))
        striker.start()
        try:
            result = handle.wait(60)
        finally:
            done.set()
            striker.join()
            print(handle.app_id, *blows, sep="\n")
        cluster.heal()
        with contextlib.suppress(psutil.NoSuchProcess):
            seen += processes_of(cluster.address)

    assert result.state == "SUCCEEDED", result.diagnostics
    totals = sorted((sum(range(key, RECORDS, KEYS)) * (key + 1), key) for key in range(KEYS))
    written = "".join(part.read_text() for part in sorted((tmp_path / "out").glob("part-*")))
    assert written == "".join(f"{total}\t{key}\n" for total, key in totals)
    versions = Counter(producer for producer, _ in set(result.collected("tokens")))
    assert versions == dict.fromkeys(range(tasks["emit"]), 1)
    assert result.counters["job"]["emitted"] == RECORDS
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert list(filter(is_running, seen)) == []
    assert not (StateDir().runs / result.app_id.split("_")[1]).exists()
