"""Several DAGs in one application: `simplesession IN1,IN2... OUT1,OUT2... [N]`.

Each is an ordered word count, and reuses the containers of the one before.
"""

from collections.abc import Generator

import minicluster as mc
from minicluster.examples import orderedwordcount


def build(inputs: list[str], outputs: list[str], n: int = 1) -> Generator[mc.DAG, mc.Result, None]:
    if not inputs or len(inputs) != len(outputs):
        raise mc.InvalidDAG(
            f"Give as many outputs as inputs, not {len(outputs)} for {len(inputs)}."
        )
    for number, (src, dst) in enumerate(zip(inputs, outputs, strict=True)):
        dag = orderedwordcount.build(src, dst, n)
        dag.name = f"DAG-Iteration-{number}"
        yield dag
