"""Sort Parquet by its first column, or text by line: `sort IN OUT [N]`.

The N parts of OUT, read in name order, are sorted as a whole.
"""

import minicluster as mc
from minicluster.fs import filesystem
from minicluster.fs.inputs import InputPath, list_files


def copy(ctx: mc.Context) -> None:
    """The edge does all the work."""
    out = ctx.output()
    for batch in ctx.input().batches():
        out.write_batch(batch)


def is_parquet(src: str) -> bool:
    for first in list_files([InputPath.locate(src)]):
        with filesystem(first.path).open(first.path) as file:
            return file.read(4) == b"PAR1"
    return False


def build(src: str, dst: str, n: int = 1) -> mc.DAG:
    if n < 1:
        raise mc.InvalidDAG(f"N is the number of sorting tasks, so it cannot be {n}.")
    parquet = is_parquet(src)
    source = mc.ParquetSource(src) if parquet else mc.TextSource(src)
    sink = mc.ParquetSink(dst) if parquet else mc.TextSink(dst)
    dag = mc.DAG("Sort")
    read = dag.vertex("Reader", copy, sources={"Input": source})
    write = dag.vertex("Sorter", copy, n, sinks={"Output": sink})
    dag.edge(read, write, mc.ScatterGather(partitioner=mc.RangePartitioner()))
    return dag
