"""Go far past one limit, under caps on memory and CPU time: `past_limits.py NAME`.

It prints the refusal. Every process of its cluster inherits the caps. Most inputs have no end, so
a limit that is checked too late meets a cap, or the caller's timeout, instead.
"""

import gzip
import itertools
import os
import resource
import sys

MEMORY_BYTES = 3 * 2**29
CPU_S = 30
for cap, most in (resource.RLIMIT_DATA, MEMORY_BYTES), (resource.RLIMIT_CPU, CPU_S):
    resource.setrlimit(cap, (most, most))

import minicluster as mc  # noqa: E402
from minicluster.hadoop import streaming  # noqa: E402


def run(dag):
    with mc.MiniCluster(nodes=1, vcores=1) as cluster:
        cluster.client({"tez.am.task.max.failed.attempts": 1}).run(dag)


def run_one(processor, **options):
    dag = mc.DAG("one")
    dag.vertex("only", processor, 1, **options)
    run(dag)


def read(source):
    run_one(lambda ctx: sum(1 for _ in ctx.input()), sources={"in": source})


def packed(name, start, piece):
    """2 GiB, once it is unpacked."""
    member = gzip.compress(piece * (2**26 // len(piece)), 1)
    with open(name, "wb") as file:
        file.writelines([gzip.compress(start), *[member] * 2**5])
    return name


def the_cap_itself():
    try:
        bytearray(MEMORY_BYTES)
    except MemoryError:
        raise mc.Refused("The cap holds.") from None


def vertices():
    dag = mc.DAG("endless")
    for number in itertools.count():
        dag.vertex(str(number), print, 1)


def edges():
    dag = mc.DAG("dense")
    for number in itertools.count():
        earlier, latest = list(dag.vertices.values()), dag.vertex(str(number), print, 1)
        for vertex in earlier:
            dag.edge(vertex, latest)


def tasks():
    class Many(mc.VertexManager):
        def on_start(self, ctx):
            ctx.set_parallelism(2**31 - 1)

    run_one(print, manager=Many())


def plan():
    run_one(print, conf={"bulk": "x" * 2**26})


def event():
    run_one(lambda ctx: ctx.send_event(bytes(2**27)))


def report():
    class Wordy(mc.Output):
        def close(self):
            return mc.OutputReport(bytes(2**27))

    run_one(lambda ctx: None, sinks={"out": mc.Sink(Wordy())})


def line():
    with open("sparse", "wb") as file:
        file.truncate(2**40)
    read(mc.TextSource("sparse"))


def csv_field():
    read(mc.CsvSource(packed("open.csv.gz", b'a,b\n1,"', b"never closed\n")))


def json_line():
    read(mc.JsonLinesSource(packed("long.jsonl.gz", b'{"a": "', b"x")))


def scripts_line():
    with open("in", "w") as file:
        file.write("a")
    run(
        streaming.build(
            "-fs", "local", "-input", "in", "-output", "out", "-mapper", "cat /dev/zero"
        )
    )


def record():
    def write(ctx):
        value = b"x" * 2**28
        while True:
            ctx.output().write(1, value)

    dag = mc.DAG("large")
    dag.edge(dag.vertex("write", write, 1, memory_mb=128), dag.vertex("read", print, 1))
    run(dag)


def counters():
    run_one(lambda ctx: [ctx.counter("g", str(n)).increment() for n in itertools.count()])


def counter_groups():
    run_one(lambda ctx: [ctx.counter(str(n), "c").increment() for n in itertools.count()])


def logs():
    def babble(ctx):
        while True:
            os.write(1, b"x" * 1023 + b"\n")

    run_one(babble)


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]]()
    except mc.MiniClusterError as error:
        print(error)
