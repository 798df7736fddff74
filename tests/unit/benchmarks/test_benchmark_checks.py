from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import datasets
from benchmarks.engines import OURS
from benchmarks.model import Benchmark, BenchmarkFailed, Metric
from benchmarks.report import contenders, summarize


def counted(data):
    words = Counter(w for path in (data / "input").iterdir() for w in path.read_text().split())
    return pa.Table.from_pylist([{"word": w, "count": n} for w, n in words.most_common()])


def ordered(data):
    return pq.read_table(data / "input").sort_by("key")


def joined(data):
    rows = pq.read_table(data / "fact").join(pq.read_table(data / "dim"), "key", join_type="inner")
    sums = rows.group_by("category").aggregate([("amount", "sum")])
    return pa.table({"category": sums["category"], "total": sums["amount_sum"]})


@pytest.mark.parametrize(
    ("dataset", "solve"),
    [(datasets.WORDS, counted), (datasets.SORT, ordered), (datasets.JOIN, joined)],
    ids=["words", "sort", "join"],
)
def test_a_check_accepts_the_right_output_only(tmp_path, dataset, solve):
    dataset.generate(tmp_path, 0.0002)
    right = solve(tmp_path)
    out = tmp_path / "out"
    out.mkdir()
    pq.write_table(right, out / "part-00000.parquet")
    dataset.check(tmp_path, out)

    mismatched = right.set_column(0, right.field(0), right.column(0)[::-1])
    wrong = [right[1:], pa.concat_tables([right[:1], right]), mismatched]
    if dataset is not datasets.JOIN:
        wrong.append(right[::-1])
    for table in wrong:
        pq.write_table(table, out / "part-00000.parquet")
        with pytest.raises(BenchmarkFailed):
            dataset.check(tmp_path, out)


def test_a_ratio_is_to_the_best_peers_median_and_above_one_when_ahead():
    benchmark = Benchmark("b", dict, [Metric("s"), Metric("per_s", higher_is_better=True)])
    seconds = {OURS: [1, 9, 2], "fast": [4, 3, 50], "slow": [8, 8, 1]}
    figures = {engine: [{"s": s, "per_s": 1 / s} for s in runs] for engine, runs in seconds.items()}
    assert [(row.best_peer, row.ratio) for row in summarize(benchmark, figures)] == [
        ("fast", 2)
    ] * 2


def test_a_peer_contends_while_it_is_near_the_best_in_any_figure():
    benchmark = Benchmark("b", dict, [Metric("first"), Metric("warm")])
    seconds = {OURS: (1, 1), "best": (4, 4), "warm": (20, 5), "behind": (7, 7)}
    figures = {engine: [{"first": a, "warm": b}] for engine, (a, b) in seconds.items()}
    assert contenders(benchmark, figures) == {OURS, "best", "warm"}
