"""Inputs and DAGs of other shapes than the peers' workloads, each beside its rivals."""

from __future__ import annotations

from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa

from benchmarks import datasets, rivals
from benchmarks.jobs import join, pagerank, small, wordcount
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Run


def _count_words(data: Path, rival: rivals.Rival) -> pa.Table:
    files = sorted((data / "input").iterdir())
    return rival.map_reduce(partial(_count_share, files), range(rivals.SLOTS), _ranked)


def _ranked(parts: list[Counter[str]]) -> pa.Table:
    counts, *others = parts
    for other in others:
        counts.update(other)
    return pa.table(list(zip(*counts.most_common(), strict=True)), ["word", "count"])


def _count_share(files: list[Path], slot: int) -> Counter[str]:
    """A share of the files or, if there is only one, of its lines."""
    if len(files) > 1:
        texts = [path.read_text() for path in files[slot :: rivals.SLOTS]]
        lines = list(chain.from_iterable(map(str.splitlines, texts)))
    else:
        lines = files[0].read_text().splitlines()[slot :: rivals.SLOTS]
    return Counter(chain.from_iterable(map(wordcount.tokenize, lines)))


def _all_to_all(run: Run) -> Figures:
    """At scale 1, each of 1,000 tasks sends 1,000 records to 1,000 others."""
    n = max(1, round(1000 * run.scale**0.5))
    job = rivals.Shuffle(partial(small.numbered_pairs, n, n), n, small.add_up, n)
    figures, answers = rivals.compare(
        run,
        partial(small.sums_by_key, run.client, n, n, n, n),
        lambda rival: [pair for part in rival.shuffle(job) for pair in part.items()],
    )
    expected = [(key, sum(range(key, n * n, n))) for key in range(n)]
    if any(sorted(sums) != expected for sums in answers):
        raise BenchmarkFailed("Our sums or a rival's are wrong.")
    return figures


BENCHMARKS = [
    Benchmark("all-to-all", _all_to_all, rivals.METRICS, has_peers=False),
    *(
        Benchmark(name, partial(rivals.compare_on_files, job, solve), rivals.METRICS, data, False)
        for name, job, solve, data in [
            ("small-files", wordcount.by_rows, _count_words, datasets.WORDS_IN_SMALL_FILES),
            ("one-file", wordcount.by_rows, _count_words, datasets.WORDS_IN_ONE_FILE),
            ("broadcast-join", join.by_broadcast, join.by_hand, datasets.JOIN),
            ("pagerank", pagerank.build, pagerank.by_hand, datasets.LINKS),
        ]
    ),
]
