"""Build a DAG from a mapper and any number of reducers, all plain Python functions."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import minicluster as mc
from minicluster.api.arguments import PathArgument
from minicluster.api.edges import Combiner

Pairs = Iterable[tuple[Any, Any]] | None


def mapreduce(
    mapper: Callable[[Any], Pairs],
    *reducers: Callable[[Any, Iterator[Any]], Pairs],
    input: mc.Source | PathArgument | Sequence[PathArgument],
    output: mc.Sink | PathArgument | None = None,
    combiner: Combiner | Sequence[Combiner] = None,
    parallelism: int | Sequence[int | None] | None = None,
    name: str = "mapreduce",
    conf: Mapping[str, Any] | None = None,
) -> mc.DAG:
    """`mapper(record)` and each `reducer(key, values)` yield pairs, which the next step gets.

    Paths are read and written as text. With no `output`, the pairs are in `result.collected()`.
    `combiner` is for the first reducer and `parallelism` for all, unless given as a list with an
    entry for each.
    """
    for function in (mapper, *reducers):
        if not callable(function):
            raise mc.InvalidDAG(f"A mapper or reducer is a function, not {function!r}.")
    if not isinstance(combiner, list | tuple):
        combiner = [combiner, *[None] * (len(reducers) - 1)] if combiner or reducers else []  # type: ignore[list-item]
    if not isinstance(parallelism, Sequence):
        parallelism = [parallelism] * len(reducers)
    for option, given in ("combiner", combiner), ("parallelism", parallelism):
        if len(given) != len(reducers):
            raise mc.InvalidDAG(
                f"{option} needs one entry for each of the {len(reducers)} reducers, not {given!r}."
            )
    if isinstance(output, str | os.PathLike):
        output = mc.TextSink(output)

    dag = mc.DAG(name, conf)
    sources = {"input": input if isinstance(input, mc.Source) else mc.TextSource(input)}
    sinks = {"output": mc.CollectSink() if output is None else output}
    last = dag.vertex(
        "map", partial(_map, mapper), sources=sources, sinks=None if reducers else sinks
    )
    for step, (reducer, fold, tasks) in enumerate(
        zip(reducers, combiner, parallelism, strict=True), 1
    ):
        vertex = dag.vertex(
            "reduce" if step == 1 else f"reduce-{step}",
            partial(_reduce, reducer),
            tasks,
            sinks=sinks if step == len(reducers) else None,
        )
        if inspect.isgeneratorfunction(fold):
            fold = partial(_combine, fold)
        dag.edge(last, vertex, mc.ScatterGather(combiner=fold))
        last = vertex
    return dag


def _map(mapper: Callable[[Any], Pairs], ctx: mc.Context) -> None:
    _write(ctx, mapper, map(mapper, ctx.input()))


def _reduce(reducer: Callable[[Any, Iterator[Any]], Pairs], ctx: mc.Context) -> None:
    _write(ctx, reducer, (reducer(key, values) for key, values in ctx.input()))


def _write(ctx: mc.Context, function: object, results: Iterable[Pairs]) -> None:
    write = ctx.output().write
    for pairs in results:
        for pair in pairs or ():
            # Unpacking alone would take a word of two letters for a pair.
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise mc.FatalError(
                    f"{getattr(function, '__name__', function)} must yield (key, value) pairs, or "
                    f"return a list of them, but it gave {pair!r:.200}."
                )
            write(*pair)


def _combine(reducer: Callable[..., Pairs], key: Any, values: Iterator[Any]) -> Any:
    """Lets a reducer serve as a combiner."""
    match list(reducer(key, values) or ()):
        case [(same, value)] if same == key:
            return value
        case pairs:
            raise mc.FatalError(
                f"A combiner must yield one pair, with the key it was given. For {key!r:.80} it "
                f"gave {pairs!r:.200}."
            )
