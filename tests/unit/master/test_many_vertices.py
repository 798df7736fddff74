"""Each vertex costs the same, however many there are. Work is counted in lines run, not timed."""

import itertools
import sys

import pytest
from support.simulation import NOTHING, Simulation, listing_sink

import minicluster as mc
from minicluster.fs.blobs import Packer

CONTROLLED = {"tez.am.dag.scheduler.class": "DAGSchedulerNaturalOrderControlled"}
KINDS = mc.ScatterGather(), mc.Broadcast(), mc.OneToOne()


def roots(dag, vertices):
    for vertex in vertices:
        vertex.sinks["out"] = listing_sink()


def chain(dag, vertices):
    for pair, kind in zip(itertools.pairwise(vertices), itertools.cycle(KINDS)):
        dag.edge(*pair, kind)


def fan_out(dag, vertices):
    for vertex, kind in zip(vertices[1:], itertools.cycle(KINDS)):
        dag.edge(vertices[0], vertex, kind)


def fan_in(dag, vertices):
    for vertex, kind in zip(vertices[1:], itertools.cycle(KINDS)):
        dag.edge(vertex, vertices[0], kind)


def group(dag, vertices):
    dag.edge(dag.group("all", *vertices[1:], sinks={"out": listing_sink()}), vertices[0])


def broom(dag, vertices):
    middle = len(vertices) // 2
    chain(dag, vertices[: middle + 1])
    fan_out(dag, vertices[middle:])


def lines_run(shape, count, conf):
    lines = itertools.count()

    def trace(frame, event, argument):
        next(lines)
        return trace

    dag, earlier = mc.DAG("many"), sys.gettrace()
    sys.settrace(trace)
    try:
        shape(dag, [dag.vertex(f"v{n}", NOTHING, 1) for n in range(count)])
        assert Simulation(2, conf=conf).run(dag).state == "SUCCEEDED"
    finally:
        sys.settrace(earlier)
    return next(lines)


@pytest.mark.parametrize(
    "conf", [{"tez.am.speculation.enabled": True}, CONTROLLED], ids=["natural", "controlled"]
)
@pytest.mark.parametrize("shape", [roots, chain, fan_out, fan_in, group, broom])
def test_work_grows_in_step_with_the_vertices(shape, conf):
    lines_run(shape, 6, conf)  # For the imports.
    few, more, most = (lines_run(shape, count, conf) for count in (48, 96, 144))
    assert most - more < 1.02 * (more - few)


def test_a_producer_far_back_in_the_queue_still_takes_its_consumers_slot():
    dag = mc.DAG("buried")
    first = dag.vertex("first", NOTHING, 1)
    for number in range(30):
        dag.edge(first, last := dag.vertex(f"v{number}", NOTHING, 1, vcores=3))
    dag.edge(last, dag.vertex("consumer", NOTHING, 2), mc.Broadcast())
    history = Simulation(1, vcores=3).run(dag)
    assert history.state == "SUCCEEDED"
    assert "INTERNAL_PREEMPTION" in {a.cause for a in history.vertices["consumer"].attempts}


def test_a_plugin_that_many_edges_share_is_staged_once():
    staged = []
    packer = Packer(0, lambda data: staged.append(data) or f"file-{len(staged)}")
    paths = [packer.pack(letter * 200).path for letter in (b"a", b"b", b"a")]
    assert paths == ["file-1", "file-2", "file-1"]
