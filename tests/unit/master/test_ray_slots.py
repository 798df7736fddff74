"""Which actors the Ray backend wants, with Ray's placing played by the test."""

from hypothesis import given, settings
from hypothesis import strategies as st

from am.backends.ray_slots import LINGER_S, PATIENCE_S, Slots
from minicluster.rpc.resource_manager_pb2 import Ask, Resources
from minicluster.rpc.sizes import Size


def cluster(*nodes):
    slots = Slots("c")
    slots.set_nodes(dict.fromkeys(nodes, Size(2048, 1)), frozenset())
    return slots


def ask(slots, id, memory_mb=1024, **options):
    slots.asks[id] = Ask(id=id, resources=Resources(memory_mb=memory_mb, vcores=1), **options)


def running_on(slots, node):
    ask(slots, 100)
    [slot] = slots.decide(0).create
    slot.node = node
    [given] = slots.decide(0).news.allocations
    return given.container


def test_an_actor_that_is_starting_does_not_block_but_a_long_wait_does():
    slots = cluster("a")
    ask(slots, 1)
    assert not slots.decide(0).news.headroom.blocked
    assert not slots.decide(PATIENCE_S - 1).news.headroom.blocked
    assert slots.decide(PATIENCE_S).news.headroom.blocked


def test_a_full_cluster_blocks_until_a_released_containers_actor_is_reused():
    slots = cluster("a")
    container = running_on(slots, "a")
    ask(slots, 1)
    assert slots.decide(0).news.headroom.blocked
    slots.vacate(container)
    decisions = slots.decide(0)
    assert [(given.ask, given.node) for given in decisions.news.allocations] == [(1, "a")]
    assert decisions.news.HasField("headroom")
    assert not (decisions.news.headroom.blocked or decisions.create)


def test_a_spare_actor_is_given_back_soon_or_at_once_if_it_is_in_the_way():
    slots = cluster("a")
    slots.vacate(running_on(slots, "a"))
    assert not slots.decide(0).kill
    assert slots.decide(LINGER_S).kill
    slots.vacate(running_on(slots, "a"))
    ask(slots, 1, memory_mb=2048)
    decisions = slots.decide(0)
    assert len(decisions.kill) == len(decisions.create) == 1
    assert not decisions.news.headroom.blocked


def test_an_ask_waits_for_a_preferred_node_that_has_room():
    slots = cluster("a", "b")
    slots.vacate(running_on(slots, "a"))
    ask(slots, 1, preferred_nodes=["gone", "b"])
    decisions = slots.decide(0)
    assert not decisions.news.allocations
    assert [slot.wish.preferred for slot in decisions.create] == ["b"]


def test_nodes_are_avoided_unless_none_would_be_left():
    slots = cluster("a", "b")
    ask(slots, 1, avoided_nodes=["a"])
    ask(slots, 2, avoided_nodes=["a", "b"])
    assert [slot.wish.avoided for slot in slots.decide(0).create] == [{"a"}, set()]


def test_an_ask_is_refused_if_too_large_but_waits_for_a_lost_node():
    slots = cluster("a")
    slots.set_nodes({}, frozenset("a"))
    ask(slots, 1)
    ask(slots, 2, memory_mb=4096)
    news = slots.decide(0).news
    assert [refusal.ask for refusal in news.refusals] == [2]
    assert news.headroom.blocked


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([512, 2048]), st.sampled_from("abx"), st.booleans())),
    st.randoms(use_true_random=False),
)
def test_every_ask_is_served_once_at_its_size_and_no_actor_is_left(wanted, rng):
    slots, actors, served = cluster("a", "b"), [], {}
    for id, (memory_mb, node, avoids) in enumerate(wanted, 1):
        ask(slots, id, memory_mb, **{"avoided_nodes" if avoids else "preferred_nodes": [node]})
    for now in range(4 * len(wanted) + 10):
        decisions = slots.decide(now)
        actors = [slot for slot in actors + decisions.create if slot not in decisions.kill]
        for allocation in decisions.news.allocations:
            memory_mb, node, avoids = wanted[allocation.ask - 1]
            assert served.setdefault(allocation.ask, allocation) is allocation
            assert slots.by_container[allocation.container].wish.size.memory_mb == memory_mb
            assert not (avoids and allocation.node == node)
            slots.vacate(allocation.container)
        for slot in rng.sample(actors, len(actors)):
            if not slot.node:
                free = {"a", "b"} - {other.node for other in actors} - slot.wish.avoided
                slot.node = min(free, default="")
    assert len(served) == len(wanted)
    assert not actors
