"""Keep each line that is in both inputs, once: `sortmergejoin IN1 IN2 N OUT`.

Both sides arrive sorted, so neither has to fit in memory. N is the most joining tasks.
"""

import heapq
import itertools
from collections.abc import Iterator

import minicluster as mc
from minicluster.examples.sort import copy


def match(left: mc.Input, right: mc.Input) -> Iterator[tuple[str, bool]]:
    """Each line of two ordered inputs, and whether both have it."""
    merged = heapq.merge((line for line, _ in left), (line for line, _ in right))
    return ((line, len(list(copies)) == 2) for line, copies in itertools.groupby(merged))


def join(ctx: mc.Context) -> None:
    out = ctx.output()
    for line, in_both in match(ctx.input("input1"), ctx.input("input2")):
        if in_both:
            out.write(line)


def build(src1: str, src2: str, n: int, dst: str) -> mc.DAG:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of joining tasks, so it cannot be {n}.")
    dag = mc.DAG("SortMergeJoin")
    shrink = {"tez.shuffle-vertex-manager.enable.auto-parallel": True}
    joiner = dag.vertex("joiner", join, n, sinks={"joinOutput": mc.TextSink(dst)}, conf=shrink)
    for name, src in ("input1", src1), ("input2", src2):
        dag.edge(dag.vertex(name, copy, sources={"inputFile": mc.TextSource(src)}), joiner)
    return dag
