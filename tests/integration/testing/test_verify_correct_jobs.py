"""`verify` flags no correct job. VERIFY_SEEDS=20 tries every example with that many seeds."""

import datetime as dt
import itertools
import os
import random
import socket
import statistics
import tempfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import gallery

import minicluster as mc
from minicluster.cli.targets import example_names, load_target
from minicluster.testing import Caution, verify
from minicluster.testing.verifying.conditions import SKIPPABLE

SEEDS = int(os.environ.get("VERIFY_SEEDS", 0))
# New interpreters take most of the time, and no seed changes what they do.
SLOW = ["fresh-interpreter"]

EXAMPLES = [
    ("wordcount", "a.txt", "out", 2),
    ("orderedwordcount", "a.txt", "out", 2),
    ("sort", "a.txt", "out", 3),
    ("dedup", "ordered"),
    ("dedup", "unordered"),
    ("simplesession", ["a.txt", "b.txt"], ["out", "out2"], 2),
    ("hashjoin", "a.txt", "b.txt", 2, "out"),
    ("hashjoin", "a.txt", "b.txt", 2, "out", "doBroadcast"),
    ("sortmergejoin", "a.txt", "b.txt", 2, "out"),
    ("joindatagen", "out", 2000, "out2", 1000, "out3", 2),
    ("joinvalidate", "a.txt", "a.txt", 2),
    ("cartesianproduct", "-partitioned", "a.txt", "b.txt", "b.txt", "out"),
    ("cartesianproduct", "-unpartitioned", "a.txt", "b.txt", "b.txt", "out"),
    ("pagerank", "a.txt", "out", 2, 2),
]
# The others wait for the long run.
IN_EVERY_RUN = [("sort", "a.txt", "out", 3), ("pagerank", "a.txt", "out", 2, 1)]

pytestmark = pytest.mark.filterwarnings("error::minicluster.testing.Caution")


def skipped(seed):
    return [] if SEEDS and seed == 0 else SLOW


@pytest.fixture(autouse=True)
def _texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("\n".join(gallery.LINES * 2))
    Path("b.txt").write_text("\n".join(gallery.LINES[::3]))


def test_every_example_is_listed_here():
    assert {name for name, *_ in EXAMPLES} == set(example_names())


@pytest.mark.parametrize("seed", range(SEEDS or 1))
@pytest.mark.parametrize("example", EXAMPLES if SEEDS else IN_EVERY_RUN, ids=lambda e: e[0])
def test_an_example_passes_and_leaves_no_output(example, seed):
    name, *arguments = example
    report = verify(load_target(name), *arguments, seed=seed, skip=skipped(seed))
    assert len(report.tried) >= 7
    assert sorted(os.listdir()) == ["a.txt", "b.txt"]


@dataclass
class Summary:
    amounts: set
    spread: float


def hard_to_compare():
    """Its floats round differently, cancel, and hide in text and objects. Its order is owed."""

    def emit(ctx):
        dice = random.Random(ctx.task_index)
        for n in range(20):
            amount = dice.random() * 1000
            ctx.output("fold").write_all([(n % 3, amount), ("nil", amount), ("nil", -amount)])
            ctx.output("latest").write_row({"shop": n % 3, "day": n + 20 * ctx.task_index})
            ctx.output("twin").write(n)

    def fold(ctx):
        for key, values in ctx.input():
            values = list(values)
            ctx.output().write(key, {"sum": sum(values), "nan": float("nan")})
            ctx.output().write(key, Summary(set(values), statistics.pstdev(values)))
            ctx.output().write(key, f"squares add up to {sum(v * v for v in values)}")
            ctx.counter("job", "values").increment(len(values))

    def latest(ctx):
        ctx.output().write_all((shop, next(days)) for shop, days in ctx.input())

    def in_order(ctx):
        ctx.output().write(ctx.task_index, [key for key, _ in ctx.input()])

    dag = mc.DAG("hard")
    source = dag.vertex("emit", emit, 2)
    for name, processor, kind in (
        ("fold", fold, mc.ScatterGather()),
        ("latest", latest, mc.ScatterGather(sort_by="day", descending="day")),
        ("twin", in_order, mc.OneToOne()),
    ):
        dag.edge(source, dag.vertex(name, processor, 2, sinks={"out": mc.CollectSink()}), kind)
    return dag


@pytest.mark.parametrize("seed", range(SEEDS or 1))
def test_rounding_and_promised_order_are_no_difference(seed):
    report = verify(hard_to_compare, seed=seed, skip=skipped(seed))
    assert any(line.startswith("value-order-shuffled") for line in report.tried)


def looks_suspicious():
    """It has state, a clock, a host name, files and partitioners with moods. None shows."""
    turns, places, cache = itertools.count(), {}, Path(tempfile.mkdtemp(dir="."), "rate").absolute()

    def rate():
        if not cache.exists():
            cache.with_suffix(f".{os.getpid()}").write_text("2")
            cache.with_suffix(f".{os.getpid()}").replace(cache)
        return int(cache.read_text())

    def remembered(shop, n):
        if (shop, n) not in places:
            places[shop, n] = zlib.crc32(shop.encode()) % n
        return places[shop, n]

    def read(ctx):
        deadline = dt.datetime.now(dt.UTC) + dt.timedelta(hours=1)
        for shop, amount in ctx.input():
            assert dt.datetime.now(dt.UTC) < deadline
            ctx.output().write(shop, amount * rate())
        print(socket.gethostname(), time.time(), time.strftime("%Y"), dt.date.today())

    def fold(ctx):
        for shop, amounts in ctx.input():
            ctx.output().write(shop, (sum(amounts) * rate(), ctx.task_index))

    dag = mc.DAG("suspicious")
    first = dag.vertex("read", read, 2, sources={"in": mc.ListSource(gallery.SALES)})
    parts = dag.vertex("parts", gallery.add, 2)
    last = dag.vertex("fold", fold, 2, sinks={"out": mc.CollectSink()})
    dag.edge(first, parts, mc.ScatterGather(partitioner=lambda shop, n: next(turns) % n))
    dag.edge(parts, last, mc.ScatterGather(partitioner=remembered))
    return dag


@pytest.mark.parametrize("seed", range(SEEDS or 1))
def test_state_that_never_reaches_the_result_is_no_difference(seed):
    tried = verify(looks_suspicious, seed=seed, skip=skipped(seed)).tried
    names = {line.partition(":")[0] for line in tried}
    assert names >= {"partitioner", "one-container-twice", "later", "other-host"}


def test_the_user_can_say_that_any_value_may_win():
    only = ["value-order-reversed"]
    assert verify(gallery.first_value, only=only, may_differ=["out.value"]).tried
    with pytest.raises(AssertionError):
        verify(gallery.first_value, only=only, may_differ=["out.key"])


def test_real_output_is_never_touched():
    class Ledger(mc.Output):
        def open(self, ctx):
            Path(real, "opened").touch()

    def build():
        dag = mc.DAG("in-place")
        sinks = {"text": mc.TextSink(real, overwrite=True), "own": mc.Sink(Ledger())}
        dag.vertex("copy", copy, 1, sources={"in": mc.TextSource(real)}, sinks=sinks)
        return dag

    def copy(ctx):
        for line in ctx.input():
            ctx.output("text").write(line.upper())
            ctx.output("own").book(line)

    real = Path("data").absolute()
    real.mkdir()
    Path(real, "part-00000").write_text("precious")
    with pytest.warns(Caution, match="Sink 'own' cannot be redirected"):
        verify(build, runs=1, skip=SLOW)
    assert {file.name: file.read_text() for file in real.iterdir()} == {"part-00000": "precious"}


def test_a_risk_that_may_be_meant_is_a_caution(monkeypatch):
    def by_task(ctx):
        ctx.output().write(ctx.task_index, (len(list(ctx.input())), os.environ.get("REGION")))

    def build():
        dag = mc.DAG("parts")
        sources, sinks = {"in": mc.TextSource("a.txt")}, {"out": mc.TextSink("out")}
        dag.vertex("read", by_task, sources=sources, sinks=sinks)
        return dag

    monkeypatch.setenv("REGION", "north")
    with pytest.warns(Caution):
        splits, variable = verify(build, runs=0, skip=SLOW).cautions
    assert "more-tasks@read" in splits
    assert 'os.environ.get("REGION")' in variable


def test_counting_the_misses_of_the_registry_is_a_caution():
    def cached(ctx):
        ctx.registry.get_or_create("model", lambda: ctx.counter("job", "loads").increment())

    others = [name for name in SKIPPABLE if name not in ("one-container", "one-container-twice")]
    with pytest.warns(Caution, match="only measures the run"):
        verify(gallery.one_step, "loads", [], cached, 2, runs=0, skip=others)


def test_a_job_on_the_dfs_reads_it_and_leaves_it_alone(cluster):
    cluster.dfs.put("a.txt", "/in/a.txt")
    job = load_target("wordcount"), "hdfs:///in/*.txt", "hdfs:///out"
    assert verify(*job, only=["local"], dfs=cluster.dfs).tried
    assert [entry.name for entry in cluster.dfs.ls("/")] == ["in"]
    with pytest.raises(mc.Refused, match=r"dfs=cluster\.dfs"):
        verify(*job)
