"""Sources, sinks, edges and managers made of nothing but the public contracts."""

import json
import threading

import pytest
from support.jobs import one_vertex

import minicluster as mc


class Decades(mc.InputInitializer):
    """A split per ten numbers: all ten of them, or only those that a vertex asks for."""

    def __init__(self, pruner=None):
        self.pruner = pruner

    def initialize(self, ctx):
        wanted = ctx.wait_for_events(self.pruner) if self.pruner else range(10)
        return [mc.Split(range(10 * n, 10 * n + 10), size_bytes=80) for n in wanted]


class Numbers(mc.Input):
    def open(self, ctx):
        self.ctx = ctx

    def __iter__(self):
        for numbers in self.ctx.splits:
            self.ctx.counters.add("INPUT_RECORDS_PROCESSED", len(numbers))
            yield from numbers


class Total(mc.Output):
    total = 0

    def write(self, key, value=None):
        self.total += key

    def close(self):
        return mc.OutputReport(str(self.total).encode())


class Ledger(mc.OutputCommitter):
    def __init__(self, path):
        self.path = path

    def note(self, what):
        with open(self.path, "a") as file:
            print(what, file=file)

    def setup(self, ctx):
        self.note("setup")

    def commit(self, ctx, outputs):
        self.note("commit")
        return json.dumps([(o.task, o.attempt, int(o.payload)) for o in outputs]).encode()

    def abort(self, ctx):
        self.note("abort")


class TotalSink(mc.Sink):
    def __init__(self, path):
        super().__init__(Total(), Ledger(path))

    def decode(self, result):
        return json.loads(result)


def summing(tmp_path, processor, tasks=None, pruner=None):
    dag = mc.DAG("own")
    sources = {"numbers": mc.Source(Numbers(), Decades(pruner))}
    dag.vertex(
        "sum", processor, tasks, sources=sources, sinks={"total": TotalSink(tmp_path / "log")}
    )
    return dag


def copy(ctx):
    for number in ctx.input():
        ctx.output().write(number)


def test_an_own_source_and_sink_commit_only_the_winning_attempts(each_mode, tmp_path):
    def second_try(ctx):
        copy(ctx)
        assert ctx.attempt >= ctx.task_index

    result = each_mode.run(summing(tmp_path, second_try, 2))
    assert result.collected("total") == [[0, 0, sum(range(50))], [1, 1, sum(range(50, 100))]]
    assert result.counters["TaskCounter"]["INPUT_RECORDS_PROCESSED"] == 100
    assert (tmp_path / "log").read_text().split() == ["setup", "commit"]


def test_an_own_sink_is_aborted_when_the_dag_fails(each_mode, tmp_path):
    with pytest.raises(mc.DAGFailed, match="ZeroDivisionError"):
        each_mode.run(summing(tmp_path, lambda ctx: 1 / 0, 1))
    assert (tmp_path / "log").read_text().split() == ["setup", "abort"]


@pytest.mark.parametrize("decades", [[7, 2], []])
def test_events_of_winning_attempts_prune_splits(each_mode, tmp_path, decades):
    def prune(ctx):
        ctx.send_event(
            decades[ctx.task_index] if ctx.attempt else 9, vertex="sum", source="numbers"
        )
        assert ctx.attempt

    dag = summing(tmp_path, copy, pruner="prune")
    dag.vertex("prune", prune, len(decades))
    totals = [total for _, _, total in each_mode.run(dag).collected("total")]
    assert totals == [100 * decade + 45 for decade in decades]


def test_an_initializer_hears_of_a_vertex_that_is_given_no_tasks_late(each_mode, tmp_path):
    class NoneAfterAll(mc.VertexManager):
        def on_source_task_completed(self, ctx, vertex, task, output_bytes):
            ctx.set_parallelism(0)

    dag = summing(tmp_path, copy, 1, pruner="prune")
    first = dag.vertex("first", lambda ctx: None, 1)
    dag.edge(first, dag.vertex("prune", copy, manager=NoneAfterAll()))
    assert each_mode.run(dag).collected("total") == [[0, 0, 0]]


class InReport(mc.Output):
    """An edge with no files: the record travels in the output's report."""

    def write(self, key, value=None):
        self.text = key

    def close(self):
        return mc.OutputReport(self.text.encode())


class FromReports(mc.Input):
    def open(self, ctx):
        self.ctx = ctx

    def __iter__(self):
        missing = {source for read in self.ctx.reads for source in read.sources}
        while missing:
            for output in self.ctx.feed.poll():
                if output.source in missing and not output.retracted:
                    missing.remove(output.source)
                    yield output.payload.decode()


class UpToMine(mc.EdgeManager):
    def reads(self, task, shape):
        return [mc.Read(range(task + 1), range(1))]


def test_a_custom_edge_brings_its_own_transport(each_mode):
    dag = one_vertex(lambda ctx: ctx.output().write("".join(sorted(ctx.input()))), 3)
    letters = dag.vertex("letters", lambda ctx: ctx.output().write("abc"[ctx.task_index]), 3)
    dag.edge(letters, "only", mc.CustomEdge(UpToMine(), input=FromReports(), output=InReport()))
    assert [text for text, _ in each_mode.run(dag).collected()] == ["a", "ab", "abc"]


class Barrier(mc.VertexManager):
    """Runs one task, and answers its event."""

    def on_start(self, ctx):
        ctx.set_parallelism(1)
        ctx.send_event(0, "early")
        ctx.schedule([0])

    def on_event(self, ctx, event):
        ctx.send_event(0, f"{event} back")


class Listener(mc.Processor):
    def initialize(self, ctx):
        self.heard, self.answered = [], threading.Event()

    def handle_events(self, ctx, events):
        self.heard += events
        if "hello back" in events:
            self.answered.set()

    def run(self, ctx):
        ctx.send_event("hello")
        self.answered.wait()
        ctx.output().write_all((event, None) for event in self.heard)


def test_a_processor_and_its_manager_exchange_events(each_mode):
    result = each_mode.run(one_vertex(Listener, None, manager=Barrier()))
    assert [event for event, _ in result.collected()] == ["early", "hello back"]


class OnePerProducer(mc.VertexManager):
    """Decides only after its producers have written their partitions."""

    seen = 0

    def on_source_task_completed(self, ctx, vertex, task, output_bytes):
        self.seen += output_bytes > 0
        if self.seen == sum(ctx.sources.values()):
            ctx.set_parallelism(self.seen)
            ctx.schedule(range(ctx.parallelism))


class StartsWithThree(mc.ShuffleVertexManager):
    def on_start(self, ctx):
        ctx.set_parallelism(3)
        super().on_start(ctx)


@pytest.mark.parametrize(
    ("manager", "given", "tasks"),
    [
        (OnePerProducer(), None, 3),
        (OnePerProducer(), 8, 3),
        (OnePerProducer(), 2, 3),
        (StartsWithThree(), None, 3),
        (mc.InputReadyVertexManager(), 2, 2),
        (mc.ImmediateStartVertexManager(), 2, 2),
        (mc.FairShuffleVertexManager(), 2, 1),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, mc.VertexManager) else value,
)
def test_with_any_manager_each_key_reaches_one_task(each_mode, manager, given, tasks):
    def add(ctx):
        ctx.output().write_all((key, sum(values)) for key, values in ctx.input())

    dag = one_vertex(add, given, manager=manager)
    ones = dag.vertex("ones", lambda ctx: ctx.output().write_all((n, 1) for n in range(50)), 3)
    dag.edge(ones, "only")
    result = each_mode.run(dag)
    assert sorted(result.collected()) == [(n, 3) for n in range(50)]
    assert result.vertices["only"].parallelism == tasks
