"""Keep one record per key: `dedup ordered|unordered`. It shows what a sorted edge saves.

Set `dedup.emit.first.only` to false to keep each key's last value instead of its first.
"""

from collections import deque
from typing import Any, Literal

import minicluster as mc

FIRST_ONLY = "dedup.emit.first.only"


def source(ctx: mc.Context) -> None:
    ctx.output().write_all((key, 10 * key) for key in (1, 1, 2, 3, 3, 3))


def ordered(ctx: mc.Context) -> None:
    """Each key comes once, with all its values, so nothing has to be remembered."""
    first_only, out = keeps_first(ctx.conf), ctx.output()
    distinct = ctx.counter("Dedup", "DistinctKeys")
    for key, values in ctx.input():
        out.write(key, next(values) if first_only else deque(values, maxlen=1).pop())
        distinct.increment()


def unordered(ctx: mc.Context) -> None:
    """A key may come again at any time, so every key stays in memory."""
    first_only, out = keeps_first(ctx.conf), ctx.output()
    skipped = ctx.counter("Dedup", "DuplicatesSkipped")
    seen: set[Any] = set()
    last: dict[Any, Any] = {}
    for key, value in ctx.input():
        if key in seen:
            skipped.increment()
        elif first_only:
            out.write(key, value)
        seen.add(key)
        if not first_only:
            last[key] = value
    out.write_all(last.items())
    ctx.counter("Dedup", "DistinctKeys").increment(len(seen))


def keeps_first(conf: mc.Config) -> bool:
    # From the command line it comes as text.
    given = str(conf.get(FIRST_ONLY, True)).lower()
    if given not in ("true", "false"):
        raise mc.FatalError(f"{FIRST_ONLY} is true or false, not {conf[FIRST_ONLY]!r}.")
    return given == "true"


def build(mode: Literal["ordered", "unordered"]) -> mc.DAG:
    dag = mc.DAG("Dedup")
    records = dag.vertex("Source", source, 1)
    processor = {"ordered": ordered, "unordered": unordered}[mode]
    dedup = dag.vertex("Dedup", processor, 1, sinks={"Output": mc.CollectSink()})
    dag.edge(records, dedup, mc.ScatterGather(ordered=mode == "ordered"))
    return dag
