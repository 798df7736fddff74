"""Check that two texts have the same distinct lines: `joinvalidate LHS RHS [N]`. If not, exit 1."""

from collections.abc import Generator

import minicluster as mc
from minicluster.examples.sort import copy
from minicluster.examples.sortmergejoin import match


def compare(ctx: mc.Context) -> None:
    lines = match(ctx.input("lhsfile"), ctx.input("rhsfile"))
    missing = sum(not in_both for _, in_both in lines)
    ctx.counter("JOIN_VALIDATE", "MISSING_KEY_EXISTS").increment(missing)


def build(lhs: str, rhs: str, n: int = 1) -> Generator[mc.DAG, mc.Result, None]:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of comparing tasks, so it cannot be {n}.")
    dag = mc.DAG("JoinValidate")
    judge = dag.vertex("joinvalidate", compare, n)
    for name, src in ("lhsfile", lhs), ("rhsfile", rhs):
        dag.edge(dag.vertex(name, copy, sources={"inputFile": mc.TextSource(src)}), judge)
    result = yield dag
    if missing := result.counters["JOIN_VALIDATE"]["MISSING_KEY_EXISTS"]:
        raise mc.MiniClusterError(f"{lhs} and {rhs} differ. Lines in only one of them: {missing}.")
