"""Jobs that read no files and hand their results to the client."""

from __future__ import annotations

from functools import partial
from typing import Any

import minicluster as mc


def nodes_reached(client: mc.Client, nodes: list[str]) -> list[str]:
    """Run one task on each of these nodes."""
    dag = mc.DAG("nodes")
    dag.vertex("where", _write_node, len(nodes), hints=nodes, sinks={"out": mc.CollectSink()})
    return [node for node, _ in client.run(dag).collected("out")]


def task_indices(client: mc.Client, tasks: int) -> list[int]:
    dag = mc.DAG("tasks")
    dag.vertex("index", _write_index, tasks, sinks={"out": mc.CollectSink()})
    return [index for index, _ in client.run(dag).collected("out")]


def sums_by_key(
    client: mc.Client, maps: int, reducers: int, records_per_map: int, keys: int
) -> list[tuple[int, int]]:
    dag = mc.DAG("sums")
    emit = dag.vertex("emit", partial(_emit, records_per_map, keys), maps)
    add = dag.vertex("add", _add, reducers, sinks={"out": mc.CollectSink()})
    dag.edge(emit, add, mc.ScatterGather(ordered=False))
    return list(client.run(dag).collected("out"))


def _write_node(ctx: Any) -> None:
    ctx.output().write(ctx.node)


def _write_index(ctx: Any) -> None:
    ctx.output().write(ctx.task_index)


def _emit(records: int, keys: int, ctx: Any) -> None:
    first = ctx.task_index * records
    ctx.output().write_all([(i % keys, i) for i in range(first, first + records)])


def _add(ctx: Any) -> None:
    sums: dict[int, int] = {}
    for key, value in ctx.input():
        sums[key] = sums.get(key, 0) + value
    ctx.output().write_all(sums.items())
