"""Count the words of a text: `wordcount IN OUT [N]`. Each line of OUT is a word, TAB, its count."""

import minicluster as mc


def tokenize(ctx: mc.Context) -> None:
    # Imported here, so that only tasks wait for it.
    import pyarrow as pa
    import pyarrow.compute as pc

    out = ctx.output()
    for lines in ctx.input().batches():
        words = pc.list_flatten(pc.utf8_split_whitespace(lines["line"]))
        counts = pa.RecordBatch.from_struct_array(pc.value_counts(words))
        # Unlike str.split, Arrow finds an empty word at either end of a line.
        is_word = pc.cast(pc.binary_length(counts["values"]), pa.bool_())
        out.write_batch(counts.filter(is_word))


def total(ctx: mc.Context) -> None:
    ctx.output().write_all((word, sum(counts)) for word, counts in ctx.input())


def build(src: str, dst: str, n: int = 1) -> mc.DAG:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of summing tasks, so it cannot be {n}.")
    dag = mc.DAG("WordCount")
    words = dag.vertex("Tokenizer", tokenize, sources={"Input": mc.TextSource(src)})
    sums = dag.vertex("Summation", total, n, sinks={"Output": mc.TextSink(dst)})
    dag.edge(words, sums, mc.ScatterGather(combiner="sum"))
    return dag
