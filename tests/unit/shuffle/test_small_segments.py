"""Tiny partitions: fetched for several attempts at once, and delivered joined."""

from hypothesis import given, settings
from hypothesis import strategies as st
from support.shuffle import APP, SECRET

from minicluster.rpc.shuffle_admin import bytes_served
from task_runtime.fetch import Joining

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
contents = st.binary(max_size=20) | st.sampled_from([b"a" * 5000, b"b" * 40_000])
partitions = st.lists(st.lists(st.lists(contents, max_size=2), max_size=2), min_size=4, max_size=4)
outputs = st.lists(st.tuples(st.booleans(), partitions), min_size=1, max_size=5)


def queue(node, produced, wanted, **options):
    consumers = [node.consumer(produced, range(p, p + 1), **options) for p in wanted]
    for at, consumer in enumerate(consumers):
        consumer.is_followed_by(consumers[at + 1 :])
    return consumers


def own_counters(consumer):
    names = "NUM_SHUFFLED_INPUTS", "NUM_SKIPPED_INPUTS", "SHUFFLE_BYTES"
    return [consumer.counters[name] for name in (*names, "SHUFFLE_BYTES_DISK_DIRECT")]


@quick
@given(
    written=outputs,
    wanted=st.sampled_from([(0, 1, 2, 3), (1, 2), (0, 2, 3), (3, 2), (1, 1, 2)]),
    memory_bytes=st.sampled_from([0, 12_000, 1 << 30]),
)
def test_queued_attempts_read_and_count_what_each_would_alone(
    near, far, written, wanted, memory_bytes
):
    produced = [
        (near if is_near else far).produce(s, ps) for s, (is_near, ps) in enumerate(written)
    ]
    for p, consumer in zip(
        wanted, queue(near, produced, wanted, memory_bytes=memory_bytes), strict=True
    ):
        alone = near.consumer(produced, range(p, p + 1), memory_bytes=memory_bytes)
        assert consumer.read() == alone.read()
        assert own_counters(consumer) == own_counters(alone)


def test_the_first_fetches_for_its_neighbours_and_each_byte_once(near, own_node):
    output = own_node.produce(0, [[[b"a"]], [], [[b"c"]]])
    first, empty, last = queue(near, [output], range(3))
    assert first.read() == [(0, 0, [[b"a"]])]
    assert bytes_served(own_node.url, APP, SECRET) == output.data.stat().st_size
    own_node.stop()
    assert (empty.read(), last.read()) == ([], [(0, 2, [[b"c"]])])


def test_a_large_partition_is_left_to_its_own_reader(near, far):
    first, _ = queue(near, [far.produce(0, [[[b"a"]], [[bytes(100_000)]]])], range(2))
    first.read()
    assert first.counters["SHUFFLE_BYTES_HTTP"] == first.counters["SHUFFLE_BYTES"]


def test_damage_to_a_neighbours_partition_is_reported_and_both_read_the_replacement(near, far):
    output = far.produce(0, [[[b"a"]], [[b"b"]]])
    output.data.write_bytes(output.data.read_bytes()[:-1] + b"!")
    rerun = far.produce(0, [[[b"A"]], [[b"B"]]], attempt=1)
    first, second = queue(near, [output], range(2))
    first.feed.on_error = lambda output: first.feed.announce(output.retraction(), rerun)
    assert (first.read(), second.read()) == ([(0, 0, [[b"A"]])], [(0, 1, [[b"B"]])])
    assert [error[:2] for error in first.feed.errors] == [(0, True)]


@quick
@given(written=outputs, most_bytes=st.sampled_from([100, 1 << 20]), most_records=st.integers(1, 9))
def test_joining_keeps_every_block_its_order_and_its_note(
    near, far, written, most_bytes, most_records
):
    produced = [
        (near if is_near else far).produce(source, ps, note=b"%d" % (source // 3))
        for source, (is_near, ps) in enumerate(written)
    ]

    def read(joining):
        fetcher = near.consumer(produced, range(1, 3)).fetcher
        segments = list(fetcher.segments(joining=joining))
        assert all(s.records == sum(records for _, records, _ in s.blocks()) for s in segments)
        assert all(s.records <= most_records for s in segments if s.is_joined)
        found = [(s.note, list(map(bytes, b[0])), b[2]) for s in segments for b in s.blocks()]
        fetcher.close()
        return found

    assert read(Joining(most_bytes, most_records)) == read(None)


def test_small_neighbours_come_as_one_segment(near, far):
    produced = [node.produce(source, [[[b"x"]]]) for source, node in enumerate([near, far, near])]
    [segment] = near.consumer(produced).fetcher.segments(joining=Joining(1000, 1000))
    assert (segment.is_joined, segment.records) == (True, 3)
