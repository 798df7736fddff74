"""Jobs that read no files and hand their results to the client."""

from __future__ import annotations

import time
from collections.abc import Iterable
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
    return list(client.run(sums_dag(maps, reducers, records_per_map, keys)).collected("out"))


def sums_dag(
    maps: int, reducers: int, records_per_map: int, keys: int, task_seconds: float = 0
) -> mc.DAG:
    dag = mc.DAG("sums")
    emit = dag.vertex("emit", partial(_emit, records_per_map, keys, task_seconds), maps)
    add = dag.vertex("add", partial(_add, task_seconds), reducers, sinks={"out": mc.CollectSink()})
    dag.edge(emit, add, mc.ScatterGather(ordered=False))
    return dag


def numbered_pairs(records: int, keys: int, task: int) -> list[tuple[int, int]]:
    return [(i % keys, i) for i in range(task * records, (task + 1) * records)]


def add_up(pairs: Iterable[tuple[Any, int]]) -> dict[Any, int]:
    sums: dict[Any, int] = {}
    for key, value in pairs:
        sums[key] = sums.get(key, 0) + value
    return sums


def _write_node(ctx: Any) -> None:
    ctx.output().write(ctx.node)


def _write_index(ctx: Any) -> None:
    ctx.output().write(ctx.task_index)


def _emit(records: int, keys: int, seconds: float, ctx: Any) -> None:
    if seconds:
        time.sleep(seconds)
    ctx.output().write_all(numbered_pairs(records, keys, ctx.task_index))


def _add(seconds: float, ctx: Any) -> None:
    sums = add_up(ctx.input())
    if seconds:  # After reading, so that it cannot overlap with the producers.
        time.sleep(seconds)
    ctx.output().write_all(sums.items())
