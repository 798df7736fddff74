"""Edge kinds check their arguments where the DAG is built."""

import pytest

from minicluster.api.edges import Broadcast, CustomEdge, RangePartitioner, ScatterGather
from minicluster.api.errors import InvalidDAG
from minicluster.api.managers import EdgeManager
from minicluster.api.ports import Input


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ScatterGather("sum"), "ordered must be True or False"),
        (lambda: ScatterGather(key=0), "key takes a column name"),
        (lambda: ScatterGather(key=["a", "a"]), "twice"),
        (lambda: ScatterGather(key="a", sort_by="a"), "both key and sort_by"),
        (lambda: ScatterGather(key="a", descending="b"), "only key and sort_by columns sort"),
        (lambda: ScatterGather(False, sort_by="a"), "need an ordered edge"),
        (lambda: ScatterGather(combiner="mean"), "combiner is one of"),
        (lambda: ScatterGather(combiner=sum), 'Write combiner="sum"'),
        (lambda: ScatterGather(partitioner=RangePartitioner), r"RangePartitioner\(\)"),
        (lambda: ScatterGather(partitioner=RangePartitioner([2, 1])), "ascending"),
        (lambda: ScatterGather(partitioner=RangePartitioner([[1]])), "is no key"),
        (lambda: RangePartitioner(4), "takes a list of keys"),
        (lambda: Broadcast(persistence="forever"), "persistence is one of"),
        (lambda: CustomEdge(EdgeManager), "must be an instance of EdgeManager"),
        (lambda: CustomEdge(EdgeManager(), partitioner=RangePartitioner()), "cannot sample"),
    ],
)
def test_a_bad_argument_is_refused(build, message):
    with pytest.raises(InvalidDAG, match=message):
        build()


def test_only_given_bounds_fix_the_parallelism():
    assert ScatterGather(partitioner=RangePartitioner(["a", "b"])).required_parallelism == 3
    assert ScatterGather(partitioner=RangePartitioner()).required_parallelism is None


def test_a_custom_edge_uses_the_plugins_it_was_given():
    manager, port = EdgeManager(), Input()
    kind = CustomEdge(manager, input=port, persistence="ephemeral")
    assert (kind.manager(), kind.input(), kind.persistence) == (manager, port, "EPHEMERAL")
