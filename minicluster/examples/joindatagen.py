"""Make two texts to join, and their join: `joindatagen OUT1 SIZE1 OUT2 SIZE2 EXPECTED TASKS`.

Sizes are in bytes. At most a fifth of the larger text's lines are also in the smaller.
"""

import random
import string
from fractions import Fraction

import minicluster as mc

OVERLAP = Fraction(1, 5)


class Generate(mc.Processor):
    def __init__(self, large_bytes: int, small_bytes: int) -> None:
        self.large_bytes = large_bytes
        share = Fraction(small_bytes, large_bytes)
        self.common_every = int(1 / min(share, OVERLAP))
        self.extra_every = int(1 / (share - OVERLAP)) if share > OVERLAP else 0

    def run(self, ctx: mc.Context) -> None:
        large, small, expected = map(ctx.output, ("streamoutput", "hashoutput", "expectedoutput"))
        letters = random.Random(ctx.task_index)  # Seeded, so that a retry writes the same.

        def key(alphabet: str, number: int) -> str:
            return f"{''.join(letters.choices(alphabet, k=13))}_{ctx.task_index}_{number}"

        number = written = 0
        while written * ctx.parallelism < self.large_bytes:
            line = key(string.ascii_lowercase, number)
            large.write(line)
            if number % self.common_every == 0:
                small.write(line)
                expected.write(line)
            if self.extra_every and number % self.extra_every == 0:
                small.write(key(string.ascii_uppercase, number))
            number, written = number + 1, written + len(line)


def build(out1: str, size1: int, out2: str, size2: int, expected: str, tasks: int) -> mc.DAG:
    if min(size1, size2, tasks) < 1:
        raise mc.InvalidDAG("SIZE1, SIZE2 and TASKS must each be at least 1.")
    large, small = (out1, out2) if size1 >= size2 else (out2, out1)
    paths = {"streamoutput": large, "hashoutput": small, "expectedoutput": expected}
    sinks = {name: mc.TextSink(path) for name, path in paths.items()}
    dag = mc.DAG("JoinDataGen")
    dag.vertex("datagen", Generate(max(size1, size2), min(size1, size2)), tasks, sinks=sinks)
    return dag
