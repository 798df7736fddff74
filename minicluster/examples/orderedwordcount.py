"""Count words, then sort them by count: `orderedwordcount IN OUT [N]`. The commonest come last."""

import minicluster as mc
from minicluster.examples.wordcount import tokenize


def total(ctx: mc.Context) -> None:
    # With the count as the key, the next edge does the sorting.
    ctx.output().write_all((sum(counts), word) for word, counts in ctx.input())


def write_in_order(ctx: mc.Context) -> None:
    ctx.output().write_all((word, count) for count, words in ctx.input() for word in words)


def build(src: str, dst: str, n: int = 1) -> mc.DAG:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of summing tasks, so it cannot be {n}.")
    dag = mc.DAG("OrderedWordCount")
    words = dag.vertex("Tokenizer", tokenize, sources={"Input": mc.TextSource(src)})
    sums = dag.vertex("Summation", total, n)
    ordered = dag.vertex("Sorter", write_in_order, 1, sinks={"Output": mc.TextSink(dst)})
    dag.edge(words, sums, mc.ScatterGather(combiner="sum"))
    dag.edge(sums, ordered, mc.ScatterGather())
    return dag
