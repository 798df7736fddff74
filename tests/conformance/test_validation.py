"""Which DAGs Tez accepts, and the task counts that it derives."""

import pytest

import minicluster as mc
from minicluster.api.layout import lay_out
from minicluster.client.plan import compile_plan


def noop(ctx):
    pass


def split_source():
    return mc.Source(mc.Input(), mc.InputInitializer())


def make(vertices, edges=""):
    """`vertices` maps names to a parallelism or to options. "a>b" scatters; "a=b" pairs tasks."""
    dag = mc.DAG("case")
    for name, given in vertices.items():
        options = given if isinstance(given, dict) else {"parallelism": given}
        dag.vertex(name, noop, **options)
    for source, sign, destination in edges.split():
        dag.edge(source, destination, mc.OneToOne() if sign == "=" else mc.ScatterGather())
    return dag


def counts(dag):
    return {vertex.name: count for vertex, count in lay_out(dag).parallelism.items()}


@pytest.mark.parametrize(
    "kind",
    [
        mc.ScatterGather(),
        mc.Broadcast(),
        mc.OneToOne(),
        mc.CustomEdge(mc.EdgeManager()),
        mc.ScatterGather(persistence="EPHEMERAL"),
        mc.ScatterGather(persistence="EPHEMERAL", concurrent=True),
    ],
)
def test_every_kind_of_edge_is_valid(kind):
    dag = make({"a": 2, "b": 2})
    dag.edge("a", "b", kind)
    assert counts(dag) == {"a": 2, "b": 2}


SPLIT = {"sources": {"in": split_source()}}
VALID = {
    "two edges in": ({"a": 2, "b": 2, "c": 2}, "a>c b>c", {"a": 2, "b": 2, "c": 2}),
    "two edges out": ({"a": 2, "b": 2, "c": 2}, "a>b a>c", {"a": 2, "b": 2, "c": 2}),
    "two sources": (
        {"a": {"sources": {"x": split_source(), "y": split_source()}}},
        "",
        {"a": None},
    ),
    "no tasks": ({"a": 0}, "", {"a": 0}),
    "disconnected": ({"a": 1, "b": 3}, "", {"a": 1, "b": 3}),
    "count flows forward": ({"c": -1, "b": -1, "a": 2}, "b=c a=b", {"a": 2, "b": 2, "c": 2}),
    "unknown count stays so": ({"a": SPLIT, "b": -1}, "a=b", {"a": None, "b": None}),
    "manager decides": ({"a": {"manager": mc.VertexManager()}}, "", {"a": None}),
    "shuffle size decides": ({"a": 2, "b": None}, "a>b", {"a": 2, "b": None}),
}


@pytest.mark.parametrize(("vertices", "edges", "expected"), VALID.values(), ids=VALID)
def test_valid_dag_gets_its_task_counts(vertices, edges, expected):
    assert counts(make(vertices, edges)) == expected


REJECTED = {
    "no vertices": ({}, "", "no vertices"),
    "cycle": (dict.fromkeys("abcd", 2), "a>b b>c b>d d>a", "cycle: .*'b' -> 'd'"),
    "self-cycle": ({"a": 2}, "a>a", "cycle: 'a' -> 'a'"),
    "unequal pair": ({"a": 2, "b": 3}, "a=b", "ONE_TO_ONE"),
    "known after unknown": ({"a": SPLIT, "b": 2}, "a=b", "ONE_TO_ONE"),
    "known and unknown sources": ({"a": SPLIT, "b": 2, "c": -1}, "a=c b=c", "ONE_TO_ONE"),
    "nothing decides": ({"a": -1}, "", "how many tasks"),
    "source without splits": ({"a": {"sources": {"x": mc.Source(mc.Input())}}}, "", "how many"),
    "source named as a vertex": (
        {"a": 2, "b": {"parallelism": 2, "sources": {"a": split_source()}}},
        "a>b",
        "name of a vertex",
    ),
    "sink named as a vertex": (
        {"a": {"parallelism": 2, "sinks": {"b": mc.CollectSink()}}, "b": 2},
        "a>b",
        "name of a vertex",
    ),
}


@pytest.mark.parametrize(("vertices", "edges", "message"), REJECTED.values(), ids=REJECTED)
def test_verify_rejects(vertices, edges, message):
    dag = make(vertices, edges)
    with pytest.raises(mc.InvalidDAG, match=message):
        dag.verify()


def generator(ctx):
    yield


MISBUILT = {
    "repeated vertex": (lambda d: d.vertex("a", noop, 1), "already has"),
    "group named as a vertex": (lambda d: d.group("a", "b"), "already has"),
    "parallelism -2": (lambda d: d.vertex("c", noop, -2), "parallelism=-2"),
    "parallelism as text": (lambda d: d.vertex("c", noop, "2"), "whole number"),
    "second edge": (lambda d: d.edge("a", "b", mc.Broadcast()), "only one"),
    "second edge by a group": (lambda d: d.edge(d.group("g", "a"), "b"), "only one"),
    "edge into a group": (lambda d: d.edge("b", d.group("g", "a")), "only be an edge's source"),
    "foreign vertex": (lambda d: d.edge("b", mc.DAG("x").vertex("a", noop, 1)), "not in DAG"),
    "edge kind not called": (lambda d: d.edge("b", "a", mc.Broadcast), "needs a kind"),
    "blank sink name": (lambda d: d.vertex("c", noop, sinks={" ": mc.CollectSink()}), "blank"),
    "sink as source": (lambda d: d.vertex("c", noop, sources={"x": mc.CollectSink()}), "sources"),
    "too few hints": (lambda d: d.vertex("c", noop, 2, hints=["node-0"]), "hints"),
    "no processor": (lambda d: d.vertex("c", None, 1), "function of ctx"),
    "no run method": (lambda d: d.vertex("c", mc.Processor, 1), "function of ctx"),
    "generator processor": (lambda d: d.vertex("c", generator, 1), "never run"),
}


@pytest.mark.parametrize(("step", "message"), MISBUILT.values(), ids=MISBUILT)
def test_building_rejects(step, message):
    dag = make({"a": 2, "b": 2}, "a>b")
    with pytest.raises(mc.InvalidDAG, match=message):
        step(dag)


def test_reliable_persistence_is_rejected():
    dag = make({"a": 2, "b": 2})
    dag.edge("a", "b", mc.Broadcast(persistence="PERSISTED_RELIABLE"))
    with pytest.raises(mc.InvalidDAG, match="PERSISTED_RELIABLE"):
        dag.verify()


def test_two_inputs_cannot_share_a_name():
    dag = make({"a": 2, "b": 2, "c": 2}, "a>c")
    dag.edge("b", "c", name="a")
    with pytest.raises(mc.InvalidDAG, match="two inputs named 'a'"):
        dag.verify()


def test_range_bounds_fix_the_task_count():
    def ranged(tasks):
        dag = make({"a": 2, "b": tasks})
        dag.edge("a", "b", mc.ScatterGather(partitioner=mc.RangePartitioner([10, 20])))
        return dag

    assert counts(ranged(None))["b"] == 3
    with pytest.raises(mc.InvalidDAG, match="bounds"):
        ranged(2).verify()


def test_groups_expand_to_edges_and_share_sinks():
    dag = make(dict.fromkeys("abcde", 2))
    dag.edge(dag.group("ab", "a", "b", sinks={"out": mc.CollectSink()}), "d")
    dag.edge(dag.group("bc", "b", "c"), "e")
    for _ in range(10):
        dag.verify()
    plan = compile_plan(dag, mc.Config(), staging=None).plan
    names = [vertex.name for vertex in plan.vertices]
    pairs = [names[edge.source] + names[edge.destination] for edge in plan.edges]
    inputs = {
        v.name: [(i.name, [pairs[e] for e in i.edges]) for i in v.inputs] for v in plan.vertices
    }
    assert inputs == {
        **{name: [] for name in "abc"},
        "d": [("ab", ["ad", "bd"])],
        "e": [("bc", ["be", "ce"])],
    }
    assert [(s.name, [names[v] for v in s.vertices]) for s in plan.sinks] == [("out", ["a", "b"])]


def test_vertices_are_ordered_by_depth():
    order = list(counts(make(dict.fromkeys("defabc", 1), "a>c b>c c>d c>e e>f")))
    assert [set(order[:2]), order[2], set(order[3:5]), order[5]] == [{*"ab"}, "c", {*"de"}, "f"]
