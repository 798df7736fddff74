"""Rank pages, a DAG per round in one session: `pagerank IN OUT [N] [ROUNDS] [TOLERANCE]`.

Each line of IN is a page, then pages that it links to. Each line of OUT is a page, TAB, its rank.
It stops after ROUNDS, or once a round moves the ranks by less than TOLERANCE in all.
"""

import math
import tempfile
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import minicluster as mc
from minicluster.fs.outputs import Destination

DAMPING = 0.85


def parse(ctx: mc.Context) -> None:
    for page, *links in filter(None, map(str.split, ctx.input())):
        ctx.output().write(page, links)
        ctx.output().write_all((link, []) for link in links)


def gather_links(ctx: mc.Context) -> None:
    """Ranks start at 1 and keep that mean. They are scaled to a sum of 1 at the end."""
    pages = dead_ends = 0
    for page, lists in ctx.input():
        links = sorted({link for links in lists for link in links})
        ctx.output("pages").write_row({"page": page, "rank": 1.0, "links": links})
        pages, dead_ends = pages + 1, dead_ends + (not links)
    ctx.output("totals").write_all([("pages", pages), ("stuck", dead_ends)])


def spread(ctx: mc.Context) -> None:
    out = ctx.output()
    for row in ctx.input():
        out.write(row["page"], row)
        out.write_all((link, row["rank"] / len(row["links"])) for link in row["links"])


def update(base: float, ctx: mc.Context) -> None:
    moved = stuck = 0.0
    for _, values in ctx.input():
        rank = base
        for value in values:
            if isinstance(value, dict):
                row = value
            else:
                rank += DAMPING * value
        ctx.output("pages").write_row(row | {"rank": rank})
        moved += abs(rank - row["rank"])
        stuck += 0 if row["links"] else rank
    ctx.output("totals").write_all([("moved", moved), ("stuck", stuck)])


def publish(pages: float, ctx: mc.Context) -> None:
    ctx.output().write_all((row["page"], row["rank"] / pages) for row in ctx.input())


def total(result: mc.Result, name: str) -> float:
    return math.fsum(value for key, value in result.collected("totals") if key == name)


def build(
    src: str, dst: str, n: int = 2, rounds: int = 100, tolerance: float = 1e-6
) -> Generator[mc.DAG, mc.Result, None]:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of ranking tasks, so it cannot be {n}.")
    Destination.locate(dst, False).check()  # Now, and not only after the last round.

    def step(name: str, source: mc.Source, send: Any, add: Callable[..., None], to: str) -> mc.DAG:
        dag = mc.DAG(name)
        sinks = {"pages": mc.JsonLinesSink(to, overwrite=True), "totals": mc.CollectSink()}
        senders = dag.vertex("Send", send, sources={"Input": source})
        dag.edge(senders, dag.vertex("Add", add, n, sinks=sinks))
        return dag

    with tempfile.TemporaryDirectory(prefix="pagerank-") as scratch:
        now, after = f"{scratch}/a", f"{scratch}/b"
        result = yield step("Links", mc.TextSource(src), parse, gather_links, now)
        pages = total(result, "pages")
        for number in range(rounds if pages else 0):
            # The rank of pages with no links is shared among all.
            add = partial(update, 1 - DAMPING + DAMPING * total(result, "stuck") / pages)
            result = yield step(f"Round-{number}", mc.JsonLinesSource(now), spread, add, after)
            now, after = after, now
            if total(result, "moved") < tolerance * pages:
                break
        dag = mc.DAG("Ranks")
        sources, sinks = {"Input": mc.JsonLinesSource(now)}, {"Output": mc.TextSink(dst)}
        dag.vertex("Publish", partial(publish, pages), sources=sources, sinks=sinks)
        yield dag
