"""Small DAGs, and ways to look at the processes that run them."""

import time

import psutil

import minicluster as mc


def one_vertex(processor, tasks=1, *, conf=None, **options):
    dag = mc.DAG("one", conf=conf)
    dag.vertex("only", processor, tasks, sinks={"out": mc.CollectSink()}, **options)
    return dag


def sums(maps=2, reducers=2, records=50, conf=None):
    """Sums 0, 1, 2... by their last digit. `expected_sums` is its result."""

    def emit(ctx):
        first = ctx.task_index * records
        ctx.output().write_all((n % 10, n) for n in range(first, first + records))

    def add(ctx):
        ctx.output().write_all((key, sum(values)) for key, values in ctx.input())

    dag = mc.DAG("sums", conf=conf)
    adder = dag.vertex("add", add, reducers, sinks={"out": mc.CollectSink()})
    dag.edge(dag.vertex("emit", emit, maps), adder)
    return dag


def expected_sums(maps=2, records=50):
    return {digit: sum(range(digit, maps * records, 10)) for digit in range(10)}


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "The state was never reached."
        time.sleep(0.01)
    return value


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE and process.is_running()
    except psutil.NoSuchProcess:
        return False


def is_gone(process):
    return not is_running(process)
