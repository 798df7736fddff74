"""Keep the lines of STREAM that are in HASH: `hashjoin STREAM HASH N OUT [doBroadcast]`.

Each joiner holds its share of HASH in memory, or with `doBroadcast` all of it.
"""

from typing import Literal

import minicluster as mc
from minicluster.examples.sort import copy


def join(ctx: mc.Context) -> None:
    wanted = {line for line, _ in ctx.input("hashSide")}
    ctx.output().write_all(pair for pair in ctx.input("streamingSide") if pair[0] in wanted)


def build(
    stream: str, hashed: str, n: int, dst: str, broadcast: Literal["doBroadcast"] | None = None
) -> mc.DAG:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of joining tasks, so it cannot be {n}.")
    dag = mc.DAG("HashJoin")
    large = dag.vertex("streamingSide", copy, sources={"inputFile": mc.TextSource(stream)})
    small = dag.vertex("hashSide", copy, sources={"inputFile": mc.TextSource(hashed)})
    joiner = dag.vertex("joiner", join, n, sinks={"joinOutput": mc.TextSink(dst)})
    dag.edge(large, joiner, mc.ScatterGather(ordered=False))
    dag.edge(small, joiner, mc.Broadcast() if broadcast else mc.ScatterGather(ordered=False))
    return dag
