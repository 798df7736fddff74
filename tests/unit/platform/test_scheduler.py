import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minicluster.api.errors import Unschedulable
from minicluster.rm.scheduler import Scheduler
from minicluster.rpc.sizes import Size

TASK = Size(1024, 1)


def cluster(nodes=2, memory_mb=8192, vcores=2, apps="a"):
    scheduler = Scheduler()
    for index in range(nodes):
        scheduler.add_node(f"n{index}", Size(memory_mb, vcores))
    for app in apps:
        scheduler.add_application(app, 512, TASK)
        scheduler.ask_for_master(app)
    scheduler.schedule()
    return scheduler


def place(scheduler, count=1, app="a", size=TASK, first=0, **wishes):
    for ask in range(first, first + count):
        scheduler.ask(app, ask, size, **wishes)
    return scheduler.schedule()


def test_unhinted_containers_spread_across_nodes():
    placed = place(cluster(nodes=3, vcores=8), 6)
    assert collections.Counter(p.node for p in placed) == {"n0": 2, "n1": 2, "n2": 2}


def test_a_preferred_node_is_used_until_it_is_full():
    assert [p.node for p in place(cluster(), 3, preferred=["gone", "n0"])] == ["n0", "n0", "n1"]


def test_an_ask_waits_rather_than_use_an_avoided_node():
    scheduler = cluster()
    assert [p.node for p in place(scheduler, 3, avoided=["n1"])] == ["n0", "n0"]
    assert "outside n1" in scheduler.waiting_reason("a")


def test_avoiding_every_running_node_does_not_wait_for_ever():
    scheduler = cluster()
    scheduler.lose_node("n1")
    assert [p.node for p in place(scheduler, avoided=["n0"])] == ["n0"]


def test_freed_room_goes_to_the_most_urgent_ask():
    scheduler = cluster(nodes=1, vcores=1)
    (running,) = place(scheduler)
    place(scheduler, first=1, priority=5)
    place(scheduler, first=2, priority=1)
    scheduler.release(running)
    assert [p.ask for p in scheduler.schedule()] == [2]


def test_small_asks_do_not_starve_a_more_urgent_large_one():
    scheduler = cluster(nodes=1)
    (running,) = place(scheduler)
    place(scheduler, first=1, size=Size(1024, 2), priority=1)
    assert place(scheduler, first=2, priority=2) == []
    scheduler.release(running)
    assert [p.ask for p in scheduler.schedule()] == [1]


def test_a_less_urgent_ask_may_use_a_node_that_the_urgent_one_avoids():
    scheduler = cluster(vcores=1)
    place(scheduler, 2, avoided=["n1"], priority=1)
    assert [(p.ask, p.node) for p in place(scheduler, first=2, priority=2)] == [(2, "n1")]


def test_a_cancelled_ask_is_not_placed():
    scheduler = cluster()
    scheduler.ask("a", 1, TASK)
    scheduler.cancel("a", 1)
    assert scheduler.schedule() == []
    assert scheduler.waiting_reason("a") == ""


def test_applications_share_the_cluster_evenly():
    scheduler = cluster(apps="ab")
    for ask in range(10):
        scheduler.ask("a", ask, TASK)
    assert collections.Counter(p.app for p in place(scheduler, 10, app="b")) == {"a": 2, "b": 2}


def test_only_others_waiting_makes_the_cluster_contended():
    scheduler = cluster(apps="ab")
    place(scheduler, 5)
    assert (scheduler.is_contended("a"), scheduler.is_contended("b")) == (False, True)


def test_a_master_never_takes_the_last_room_for_a_task():
    scheduler = cluster(nodes=1, memory_mb=2048, vcores=1, apps="abc")
    assert [scheduler.used_by(app) for app in "abc"] == [(512, 0), (512, 0), (0, 0)]
    assert "room left for a task of 1024 MB" in scheduler.waiting_reason("c")
    assert not scheduler.is_contended("a")
    assert len(place(scheduler)) == 1


def test_a_master_leaves_room_for_the_larger_tasks_of_another_application():
    scheduler = cluster(nodes=1, memory_mb=1536)
    scheduler.add_application("small", 64, Size(64, 1))
    scheduler.ask_for_master("small")
    assert scheduler.schedule() == []


@pytest.mark.parametrize(
    ("master_mb", "task", "words"),
    [
        (4096, TASK, "master needs 4096 MB.*has 2048 MB.*memory_mb=4096"),
        (512, Size(1024, 3), "1024 MB and 3 vcores.*has 2048 MB and 2 vcores.*with vcores=3"),
        (512, Size(2048, 1), "512 MB and a task 2048 MB.*has 2048 MB.*memory_mb=2560"),
    ],
)
def test_an_application_that_can_never_run_is_refused_with_both_sizes(master_mb, task, words):
    with pytest.raises(Unschedulable, match=words):
        cluster(nodes=1, memory_mb=2048).check_application(master_mb, task)


def test_an_ask_for_a_whole_node_needs_a_node_without_its_master():
    whole = Size(2048, 1)
    assert len(place(cluster(nodes=2, memory_mb=2048), size=whole)) == 1
    with pytest.raises(Unschedulable, match="beside the application master's 512 MB"):
        place(cluster(nodes=1, memory_mb=2048), size=whole)


def test_a_thousand_nodes_fill_evenly():
    placed = place(cluster(nodes=1000, vcores=4), 5000)
    assert set(collections.Counter(p.node for p in placed).values()) == {4}
    assert len(placed) == 4000


NODE_SETS = st.lists(st.sampled_from(["n0", "n1", "n2"]), max_size=3)
SIZES = st.builds(Size, st.sampled_from([256, 1024, 2048]), st.integers(1, 2))
ASKS = st.tuples(st.sampled_from("ab"), SIZES, st.integers(0, 2), NODE_SETS, NODE_SETS)


@settings(derandomize=True, deadline=None)
@given(st.lists(ASKS | st.integers(0, 10), max_size=40))
def test_no_node_is_overfilled_and_every_ask_is_placed_once(steps):
    scheduler = cluster(nodes=3, memory_mb=3072, apps="ab")
    running, placed, asked = [], [], []

    def schedule():
        for placement in scheduler.schedule():
            running.append(placement)
            placed.append(placement.ask)
        for node in scheduler.nodes.values():
            sizes = [p.size for p in running if p.node == node.id]
            assert sum(size.memory_mb for size in sizes) + node.masters_mb <= 3072
            assert sum(size.vcores for size in sizes) <= 2

    for number, step in enumerate(steps):
        if isinstance(step, tuple):
            scheduler.ask(step[0], number, *step[1:])
            asked.append(number)
        elif running:
            scheduler.release(running.pop(step % len(running)))
        schedule()
    while running:
        scheduler.release(running.pop())
        schedule()
    assert sorted(placed) == asked
