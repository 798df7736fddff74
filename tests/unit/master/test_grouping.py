from hypothesis import given, settings
from hypothesis import strategies as st

from am.plugins.grouping import count_tasks, divide, nearest_hosts
from minicluster.api.config import Config
from minicluster.api.connectors import Split

MIB = 2**20


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 10**12), max_size=60), st.integers(1, 30))
def test_every_split_goes_to_one_task_in_order(sizes, tasks):
    splits = [Split(index, size) for index, size in enumerate(sizes)]
    groups = divide(splits, tasks)
    assert len(groups) == tasks
    assert [split for group in groups for split in group] == splits
    assert sum(map(bool, groups)) == min(tasks, len(splits))


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 200), st.integers(1, 30), st.integers(0, 10**9))
def test_equal_splits_are_shared_evenly(count, tasks, size):
    lengths = [len(group) for group in divide([Split(None, size)] * count, tasks)]
    assert max(lengths) - min(lengths) <= 1


def test_task_counts_follow_size_and_slots():
    def tasks(count, size, slots, conf=None):
        return count_tasks([Split(None, size)] * count, Config(conf), slots)

    assert tasks(3, 10, 2) == 3
    assert tasks(10_000, 10, 2) == 8
    assert tasks(10_000, 10, 2, {"tez.grouping.min-size": 50 * MIB}) == 1
    assert tasks(100, 32 * MIB, 10, {"tez.grouping.split-waves": 1.7}) == 17
    assert tasks(100, 32 * MIB, 10) == 20
    assert tasks(1000, 32 * MIB, 1) == 32
    assert tasks(100, 10, 2, {"tez.grouping.split-count": 5}) == 5


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from("abcdef"), min_size=1, unique=True)), st.integers(1, 30))
def test_a_group_of_replicated_splits_lies_on_one_node(replicas, tasks):
    splits = [Split(index, MIB, tuple(hosts)) for index, hosts in enumerate(replicas)]
    groups = divide(splits, tasks)
    assert len(groups) == tasks
    assert sorted(split for group in groups for split in group) == splits
    for group in groups if tasks >= 6 else ():
        assert all(set(nearest_hosts(group)) <= set(split.hosts) for split in group)
