"""Tez's cases for errors in plugins: the DAG fails with a traceback, and the session goes on."""

import pytest
from support.jobs import one_vertex

import minicluster as mc

ONCE = {"tez.am.task.max.failed.attempts": 1}


class Faulty:
    def __init__(self, hook, error=RuntimeError):
        self.hook, self.error = hook, error

    def reach(self, hook):
        if hook == self.hook:
            raise self.error(f"Boom in {hook}")


class Processor(Faulty, mc.Processor):
    def initialize(self, ctx):
        self.reach("processor.initialize")

    def handle_events(self, ctx, events):
        self.reach("processor.handle_events")

    def run(self, ctx):
        self.reach("processor.run")
        list(ctx.input())
        ctx.output().write(1, 1)
        if ctx.vertex == "v1":
            ctx.send_event("hello", vertex="v2")

    def close(self, ctx):
        self.reach("processor.close")


class Input(Faulty, mc.Input):
    def open(self, ctx):
        self.reach("input.open")

    def __iter__(self):
        self.reach("input.__iter__")
        yield 1
        self.reach("input.next")

    def close(self):
        self.reach("input.close")


class Output(Faulty, mc.Output):
    def open(self, ctx):
        self.reach("output.open")

    def write(self, key, value=None):
        self.reach("output.write")

    def close(self):
        self.reach("output.close")


class Initializer(Faulty, mc.InputInitializer):
    def initialize(self, ctx):
        self.reach("initializer.initialize")
        assert ctx.wait_for_events("v0") == ["hello"]
        self.reach("initializer.event")
        return [mc.Split("all")]


class Manager(Faulty, mc.VertexManager):
    def __setstate__(self, state):
        vars(self).update(state)
        self.reach("manager.load")

    def on_start(self, ctx):
        self.reach("manager.on_start")
        ctx.send_event(0, "hello")

    def on_event(self, ctx, event):
        self.reach("manager.on_event")

    def on_source_task_completed(self, ctx, vertex, task, output_bytes):
        self.reach("manager.on_source_task_completed")
        ctx.schedule([0])


class Router(Faulty, mc.EdgeManager):
    def initialize(self, ctx):
        self.reach("edge.initialize")

    def partitions(self, destination_tasks):
        self.reach("edge.partitions")
        return 1

    def reads(self, task, shape):
        self.reach("edge.reads")
        return [mc.Read(range(1), range(1))]


class Committer(Faulty, mc.OutputCommitter):
    def setup(self, ctx):
        self.reach("committer.setup")

    def commit(self, ctx, outputs):
        self.reach("committer.commit")

    def abort(self, ctx):
        if self.hook == "output.write":
            raise RuntimeError("Boom in committer.abort")


def build(*fault):
    dag = mc.DAG("faulty", ONCE)
    dag.vertex("v0", lambda ctx: ctx.send_event("hello", vertex="v1", source="in"), 1)
    source, sink = mc.Source(Input(*fault), Initializer(*fault)), Output(*fault)
    v1 = dag.vertex("v1", Processor(*fault), 1, sources={"in": source})
    sinks = {"out": mc.Sink(sink, Committer(*fault))}
    v2 = dag.vertex("v2", Processor(*fault), 1, sinks=sinks, manager=Manager(*fault))
    dag.edge(v1, v2, mc.CustomEdge(Router(*fault)))
    return dag


# Each hook, and the cause that its vertex, or else the DAG, is given.
HOOKS = {
    "OWN_TASK_FAILURE": "processor.initialize processor.run processor.close "  # E1
    "processor.handle_events input.open input.__iter__ input.next input.close "  # E2
    "output.open output.write output.close",
    "AM_USERCODE_FAILURE": "manager.load manager.on_start manager.on_event "  # E3
    "manager.on_source_task_completed edge.initialize edge.partitions edge.reads",
    "ROOT_INPUT_INIT_FAILURE": "initializer.initialize initializer.event",  # E4
    "INIT_FAILURE": "committer.setup",
    "COMMIT_FAILURE": "committer.commit",
}
CAUSES = {hook: cause for cause, hooks in HOOKS.items() for hook in hooks.split()}
ODD_ERRORS = [
    ("processor.run", mc.FatalError),
    ("processor.run", SystemExit),
    ("manager.on_start", KeyboardInterrupt),
    ("initializer.initialize", SystemExit),
    ("committer.commit", SystemExit),
]


def fails(client, dag):
    """The result of a DAG that must fail, and leave the session as good as before."""
    result = client.submit(dag).wait()
    assert result.state == "FAILED"
    assert client.run(one_vertex(lambda ctx: None)).app_id == result.app_id
    return result


def test_with_no_fault_the_dag_succeeds(each_mode):
    assert each_mode.run(build(None)).state == "SUCCEEDED"


@pytest.mark.parametrize(("hook", "error"), [(hook, RuntimeError) for hook in CAUSES] + ODD_ERRORS)
def test_an_error_in_any_hook_fails_the_dag_with_its_traceback(each_mode, hook, error):
    result = fails(each_mode, build(hook, error))
    assert f"{error.__name__}: Boom in {hook}" in result.diagnostics
    assert 'test_diagnostics.py", line' in result.diagnostics
    assert CAUSES[hook] in (result.cause, *(vertex.cause for vertex in result.vertices.values()))
    assert ("Boom in committer.abort" in result.diagnostics) == (hook == "output.write")


def boom(*arguments):
    raise RuntimeError("Boom")


@pytest.mark.parametrize(
    "kind",
    [
        mc.ScatterGather(partitioner=boom),
        mc.ScatterGather(combiner=boom),
        mc.CartesianProduct(2, filter=boom),
    ],
    ids=["partitioner", "combiner", "filter"],
)
def test_an_error_in_an_edges_function_fails_the_dag(each_mode, kind):
    dag = mc.DAG("faulty", ONCE)
    end = dag.vertex("end", lambda ctx: None)
    for name in "ab":
        dag.edge(dag.vertex(name, lambda ctx: ctx.output().write_all([(1, 1)] * 2), 1), end, kind)
    assert "in boom" in fails(each_mode, dag).diagnostics


@pytest.mark.parametrize(("tasks", "each"), [(1, 1300), (2, 700)])
def test_e5_too_many_counters_in_a_task_or_in_all(each_mode, tasks, each):
    def count(ctx):
        for number in range(each):
            ctx.counter("many", f"{ctx.task_index} {number}").increment()

    assert "Too many counters" in fails(each_mode, one_vertex(count, tasks)).diagnostics


class SchedulesOnlyTheFirst(mc.VertexManager):
    def on_start(self, ctx):
        ctx.schedule([0])


class WaitsForAnEvent(SchedulesOnlyTheFirst):
    def on_event(self, ctx, event):
        ctx.schedule([1])


def held_back(manager, consume=None):
    dag = mc.DAG("held", {"minicluster.am.vertex-manager.stall-timeout.secs": 0.1})
    producer = dag.vertex(
        "held", lambda ctx: ctx.output().write(ctx.task_index), 2, manager=manager
    )
    consumer = dag.vertex("reader", consume or (lambda ctx: list(ctx.input())), 1)
    dag.edge(producer, consumer, mc.Broadcast())
    return dag


@pytest.mark.parametrize("manager", [mc.VertexManager, SchedulesOnlyTheFirst, WaitsForAnEvent])
def test_a_manager_that_never_schedules_fails_the_dag_although_consumers_wait(each_mode, manager):
    diagnostics = fails(each_mode, held_back(manager())).diagnostics
    assert f"{manager.__name__} has not scheduled" in diagnostics


def test_a_waiting_consumer_may_still_send_the_event_that_a_manager_needs(client):
    def ask_then_read(ctx):
        ctx.send_event("more", vertex="held")
        ctx.counter("job", "read").increment(len(list(ctx.input())))

    dag = held_back(WaitsForAnEvent(), ask_then_read)
    dag.conf = mc.Config()
    assert client.run(dag).counters["job"]["read"] == 2


def test_an_initializer_that_waits_for_its_own_consumer_fails_the_dag(each_mode):
    dag = mc.DAG("knot")
    first = dag.vertex("first", boom, sources={"in": mc.Source(Input(None), Initializer(None))})
    dag.edge(first, dag.vertex("v0", boom, 1))
    assert "waits for vertex 'v0'" in fails(each_mode, dag).diagnostics


class Misbehaves(mc.VertexManager):
    def __init__(self, act):
        self.act = act

    def on_start(self, ctx):
        self.act(ctx)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda ctx: ctx.schedule([2]), "has 2 tasks: no task 2"),
        (lambda ctx: ctx.schedule(1), "list or range of task indices"),
        (lambda ctx: ctx.set_parallelism(-3), "0 to 1,000,000 tasks"),
        (lambda ctx: (ctx.schedule([0]), ctx.set_parallelism(3)), "before the first schedule"),
    ],
)
def test_a_misused_context_says_what_is_wrong(act, message):
    with mc.Client.local(network=False) as local:
        assert message in fails(local, one_vertex(boom, 2, manager=Misbehaves(act))).diagnostics
