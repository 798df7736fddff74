"""Pair words: `cartesianproduct -partitioned|-unpartitioned IN1 IN2 IN3 OUT`.

Each word of IN1 that is also in IN3 is paired with each distinct word of IN2 that its task sees.
"""

from typing import Literal

import minicluster as mc


def tokenize(ctx: mc.Context) -> None:
    ctx.output().write_all((word, 1) for line in ctx.input() for word in line.split())


def pair(ctx: mc.Context) -> None:
    rights = sorted({word for word, _ in ctx.input("Vertex2")})
    allowed = {word for word, _ in ctx.input("Vertex3")}
    for left, _ in ctx.input("Vertex1"):
        if left in allowed:
            ctx.output().write_all((left, right) for right in rights)


def by_first_character(word: str, partitions: int) -> int:
    return ord(word[0]) % partitions


def build(
    mode: Literal["-partitioned", "-unpartitioned"], src1: str, src2: str, src3: str, dst: str
) -> mc.DAG:
    product = mc.CartesianProduct()
    if mode == "-partitioned":
        product = mc.CartesianProduct(partitions=2, partitioner=by_first_character)
    dag = mc.DAG("CartesianProduct")
    pairs = dag.vertex("Vertex4", pair, sinks={"Output": mc.TextSink(dst)})
    for number, src, kind in (1, src1, product), (2, src2, product), (3, src3, mc.Broadcast()):
        words = dag.vertex(f"Vertex{number}", tokenize, sources={"Input": mc.TextSource(src)})
        dag.edge(words, pairs, kind)
    return dag
