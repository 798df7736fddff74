"""Every kind of edge, group and schedule gives the same records and counters in every mode."""

import itertools

import pyarrow as pa
import pytest

import minicluster as mc

SCHEDULERS = ["DAGSchedulerNaturalOrder", "DAGSchedulerNaturalOrderControlled"]


def emit(ctx):
    """Keys 0 to 5, each with the task that wrote it."""
    ctx.output().write_all((key, f"{ctx.vertex}{ctx.task_index}") for key in range(6))


def emit_batch(ctx):
    names = [f"{ctx.vertex}{ctx.task_index}"] * 6
    ctx.output().write_batch(pa.table({"key": range(6), "value": names}))


def read_rows(ctx):
    pairs = [
        (key, one)
        for key, value in ctx.input()
        for one in ([value] if isinstance(value, str) else value)
    ]
    ctx.counter("job", "read").increment(len(pairs))
    ctx.output().write(ctx.task_index, pairs)


def read_batches(ctx):
    pairs = [tuple(row.values()) for b in ctx.input().batches() for row in b.to_pylist()]
    ctx.counter("job", "read").increment(len(pairs))
    ctx.output().write(ctx.task_index, pairs)


def collecting(dag, processor, tasks=None, **options):
    return dag.vertex("end", processor, tasks, sinks={"out": mc.CollectSink()}, **options)


class Crossed(mc.EdgeManager):
    """Each task reads the odd keys of the other's twin."""

    def partitions(self, destination_tasks):
        return 2

    def reads(self, task, shape):
        return [mc.Read(range(1 - task, 2 - task), range(1, 2))]


def parity(key, n):
    return key % n


def of(sources, keys):
    return [(key, f"a{source}") for source in sources for key in keys]


EVEN, ODD, ALL = range(0, 6, 2), range(1, 6, 2), range(6)
KINDS = {
    "ordered": (
        lambda **o: mc.ScatterGather(partitioner=parity, **o),
        [sorted(of([0, 1], EVEN)), sorted(of([0, 1], ODD))],
    ),
    "unordered": (
        lambda **o: mc.ScatterGather(False, partitioner=parity, **o),
        [of([0, 1], EVEN), of([0, 1], ODD)],
    ),
    "broadcast": (mc.Broadcast, [of([0, 1], ALL)] * 2),
    "one-to-one": (mc.OneToOne, [of([0], ALL), of([1], ALL)]),
    "custom": (
        lambda **o: mc.CustomEdge(Crossed(), partitioner=parity, **o),
        [of([1], ODD), of([0], ODD)],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("write", "read", "scheduler", "options"),
    [
        (emit, read_rows, SCHEDULERS[0], {}),
        (emit_batch, read_batches, SCHEDULERS[1], {}),
        (emit, read_batches, SCHEDULERS[0], {"concurrent": True, "persistence": "EPHEMERAL"}),
    ],
    ids=["rows", "batches", "concurrent"],
)
def test_each_kind_routes_its_records(each_mode, kind, write, read, scheduler, options):
    make, expected = KINDS[kind]
    dag = mc.DAG(kind, {"tez.am.dag.scheduler.class": scheduler})
    dag.edge(dag.vertex("a", write, 2), collecting(dag, read, 2), make(**options))
    result = each_mode.run(dag)
    assert result.collected() == list(enumerate(expected))
    assert result.counters["job"] == {"read": sum(map(len, expected))}


@pytest.mark.parametrize(
    ("kind", "tasks", "expected"),
    [
        (mc.ScatterGather(), 1, [[(k, v) for k in ALL for v in ("a0", "a1", "b0", "b1")]]),
        (mc.Broadcast(), 1, [[(k, v) for v in ("a0", "a1", "b0", "b1") for k in ALL]]),
        (mc.OneToOne(), None, [[(k, f"{v}{t}") for v in "ab" for k in ALL] for t in range(2)]),
    ],
    ids=["merged by key", "concatenated", "one-to-one"],
)
def test_a_group_is_one_input(each_mode, kind, tasks, expected):
    dag = mc.DAG("group")
    group = dag.group("both", dag.vertex("a", emit, 2), dag.vertex("b", emit_batch, 2))
    dag.edge(group, collecting(dag, read_rows, tasks), kind)
    assert each_mode.run(dag).collected() == list(enumerate(expected))


def test_a_group_shares_a_collecting_sink(each_mode):
    dag = mc.DAG("shared")
    members = dag.vertex("a", emit, 2), dag.vertex("b", emit, 1)
    dag.group("both", *members, sinks={"out": mc.CollectSink()})
    assert each_mode.run(dag).collected() == [(k, v) for v in ("a0", "a1", "b0") for k in ALL]


def test_a_vertex_has_many_inputs_and_outputs(each_mode):
    inputs, outputs = ["x", "y", "sorted", "twin", "everyone"], ["out", "left", "right"]

    def middle(ctx):
        for name in inputs:
            count = len(list(ctx.input(name)))
            for output in outputs:
                ctx.output(output).write(name, count)

    def add(ctx):
        for name, counts in ctx.input():
            ctx.counter(ctx.vertex, name).increment(sum(counts))

    dag = mc.DAG("many")
    sources = {"x": mc.ListSource(range(7)), "y": mc.ListSource(range(1))}
    hub = dag.vertex("hub", middle, 2, sources=sources, sinks={"out": mc.CollectSink()})
    dag.edge(dag.vertex("a", emit, 3), hub, name="sorted")
    dag.edge(dag.vertex("twin", emit, 2), hub, mc.OneToOne())
    dag.edge(dag.vertex("everyone", emit, 2), hub, mc.Broadcast())
    dag.edge(hub, dag.vertex("left", add, 2))
    dag.edge(hub, dag.vertex("right", add), mc.ScatterGather(combiner="sum"))
    result = each_mode.run(dag)
    expected = {"x": 7, "y": 1, "sorted": 6, "twin": 12, "everyone": 24}
    assert result.counters["left"] == result.counters["right"] == expected
    assert len(result.collected()) == 10


def pair_up(ctx):
    lefts, rights = (list(ctx.input(name)) for name in ("left", "right"))
    ctx.output().write_all(itertools.product(lefts, rights))


def product_dag(kind, conf=None):
    dag = mc.DAG("product", conf)
    end = collecting(dag, pair_up)
    dag.edge(dag.group("left", dag.vertex("a", emit, 2), dag.vertex("b", emit_batch, 1)), end, kind)
    dag.edge(dag.vertex("c", emit, 1), end, kind, "right")
    return dag


EVERY_PAIR = [((i, v), (j, "c0")) for i in ALL for v in ("a0", "a1", "b0") for j in ALL]


@pytest.mark.parametrize(("work", "tasks"), [(1000, 1), (9, 12), (1, 108)])
def test_a_product_pairs_all_records_once_however_it_is_cut(each_mode, work, tasks):
    dag = product_dag(mc.CartesianProduct(), {"tez.cartesian-product.min-ops-per-worker": work})
    result = each_mode.run(dag)
    assert sorted(result.collected()) == EVERY_PAIR
    assert result.vertices["end"].parallelism == tasks


def test_a_filter_leaves_out_combinations_of_partitions(each_mode):
    kind = mc.CartesianProduct(3, partitioner=parity, filter=lambda p: p["left"] < p["right"])
    result = each_mode.run(product_dag(kind))
    assert result.vertices["end"].parallelism == 3
    assert sorted(result.collected()) == [(a, b) for a, b in EVERY_PAIR if a[0] % 3 < b[0] % 3]


def test_a_product_with_an_empty_input_has_no_tasks(each_mode):
    dag = product_dag(mc.CartesianProduct())
    dag.vertices["c"].processor = lambda ctx: None
    result = each_mode.run(dag)
    assert (result.vertices["end"].parallelism, result.collected()) == (0, [])


@pytest.mark.parametrize(
    ("tasks", "conf"),
    [
        (None, {}),
        (40, {"tez.shuffle-vertex-manager.enable.auto-parallel": True}),
        (40, {"tez.fair-shuffle-vertex-manager.enable.auto-parallel": "reduce_parallelism"}),
    ],
    ids=["no count", "shrunk", "fair"],
)
def test_equal_keys_of_two_edges_meet_after_auto_parallelism(each_mode, tasks, conf):
    def keys(ctx):
        ctx.output().write_all((key, None) for key in range(1000))

    def join(ctx):
        left, right = ([key for key, _ in ctx.input(name)] for name in "ab")
        assert left == sorted(set(right))
        ctx.counter("job", "joined").increment(len(left))

    sized = {"tez.shuffle-vertex-manager.desired-task-input-size": 8000}
    dag = mc.DAG("join", conf | sized | {"tez.runtime.report.partition.stats": "precise"})
    end = dag.vertex("end", join, tasks)
    dag.edge(dag.vertex("a", keys, 1), end)
    dag.edge(dag.vertex("b", keys, 3), end, mc.ScatterGather(ordered=False))
    result = each_mode.run(dag)
    assert result.counters["job"]["joined"] == 1000
    assert 1 < result.vertices["end"].parallelism < 20
    if tasks is None:
        written = result.counters["TaskCounter"]["OUTPUT_BYTES"]
        assert result.vertices["end"].parallelism == -(-written // 8000)


def test_the_fair_manager_spreads_a_hot_key_and_loses_nothing(each_mode):
    def skewed(ctx):
        ctx.output().write_all([("hot", "x")] * 2000 + [(f"cold{n}", "x") for n in range(9)])

    conf = {
        "tez.fair-shuffle-vertex-manager.enable.auto-parallel": "fair_parallelism",
        "tez.fair-shuffle-vertex-manager.desired-task-input-size": 10_000,
        "tez.runtime.report.partition.stats": "precise",
    }
    dag = mc.DAG("skew", conf)
    dag.edge(dag.vertex("a", skewed, 3), collecting(dag, read_rows, 4))
    result = each_mode.run(dag)
    hot = [pairs.count(("hot", "x")) for _, pairs in result.collected()]
    assert sorted(hot)[-3:] == [2000] * 3
    assert result.counters["job"]["read"] == 3 * 2009


@pytest.mark.parametrize("bounds", [None, [50]])
def test_the_fair_manager_leaves_ranges_sorted(each_mode, bounds):
    def numbers(ctx):
        ctx.output().write_all((n, None) for n in range(ctx.task_index, 100, 2))

    def keys(ctx):
        ctx.output().write_all((key, None) for key, _ in ctx.input())

    conf = {
        "tez.fair-shuffle-vertex-manager.enable.auto-parallel": "fair_parallelism",
        "tez.fair-shuffle-vertex-manager.desired-task-input-size": 1,
    }
    dag = mc.DAG("sort", conf)
    kind = mc.ScatterGather(partitioner=mc.RangePartitioner(bounds))
    dag.edge(dag.vertex("a", numbers, 2), collecting(dag, keys, 2), kind)
    assert [key for key, _ in each_mode.run(dag).collected()] == list(range(100))


@pytest.mark.parametrize("kind", [mc.ScatterGather(), mc.Broadcast()], ids=["shuffle", "broadcast"])
@pytest.mark.parametrize(("producers", "consumers"), [(0, 2), (2, 0)])
def test_either_end_of_an_edge_may_have_no_tasks(each_mode, kind, producers, consumers):
    dag = mc.DAG("none")
    dag.edge(dag.vertex("a", emit, producers), collecting(dag, read_rows, consumers), kind)
    assert each_mode.run(dag).collected() == [(task, []) for task in range(consumers)]


@pytest.mark.parametrize(
    ("conf", "tasks"),
    [
        ({}, 8),
        ({"tez.grouping.min-size": 10**6}, 1),
        ({"tez.grouping.split-count": 3}, 3),
        ({"tez.grouping.min-size": 1, "tez.grouping.max-size": 1}, 12),
    ],
    ids=str,
)
def test_splits_are_grouped_and_a_twin_follows(each_mode, tmp_path, conf, tasks):
    def copy(ctx):
        ctx.output().write_all((line, None) for line in ctx.input())

    names = [f"{number:02}" for number in range(12)]
    for name in names:
        (tmp_path / name).write_text(name)
    dag = mc.DAG("grouped", conf)
    read = dag.vertex("read", copy, sources={"text": mc.TextSource(tmp_path)})
    dag.edge(read, collecting(dag, lambda ctx: ctx.output().write_all(ctx.input())), mc.OneToOne())
    result = each_mode.run(dag)
    assert [line for line, _ in result.collected()] == names
    assert [vertex.parallelism for vertex in result.vertices.values()] == [tasks, tasks]


def test_a_broadcast_crosses_the_network_once_per_container_at_most(client):
    def write(ctx):
        ctx.output().write(0, bytes(2**20))

    def read(ctx):
        ctx.counter("job", "bytes").increment(sum(len(value) for _, value in ctx.input()))

    dag = mc.DAG("broadcast")
    source = dag.vertex("a", write, 1, hints=["node-0"])
    dag.edge(source, dag.vertex("b", read, 12, hints=["node-1"] * 12), mc.Broadcast())
    result = client.run(dag)
    counters = result.counters["TaskCounter"]
    assert result.counters["job"]["bytes"] == 12 * 2**20
    fetched = counters["SHUFFLE_BYTES_TO_MEM"] + counters["SHUFFLE_BYTES_TO_DISK"]
    assert 1 <= fetched // 2**20 <= len({a.container for a in result.attempts("b")}) < 12
