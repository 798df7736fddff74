import os
import random
import socket
import threading
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shuffle import APP, SECRET, Output

from minicluster.api.errors import AttemptCancelled
from minicluster.api.ports import Read
from minicluster.rpc.shuffle_admin import bytes_served
from task_runtime.fetch import KeyRange
from task_runtime.fetch.intake import FetchFailed

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
LARGE = random.Random(0).randbytes(300_001)
HUGE = LARGE * 31
buffers = st.binary(max_size=20) | st.sampled_from([b"a" * 5000, LARGE])
partition_of_blocks = st.lists(st.lists(buffers, max_size=3), max_size=3)
outputs_of_three = st.lists(partition_of_blocks, min_size=3, max_size=3)


@quick
@given(
    written=st.lists(st.tuples(st.booleans(), outputs_of_three), min_size=1, max_size=4),
    wanted=st.sampled_from([range(1), range(1, 2), range(1, 3), range(3), range(0, 3, 2)]),
    memory_bytes=st.sampled_from([0, 400_000, 1 << 30]),
    codec=st.sampled_from([None, "lz4", "zstd", "snappy", "gzip"]),
    per_request=st.sampled_from([1, 500]),
)
def test_what_was_written_arrives_in_source_order(
    near, far, written, wanted, memory_bytes, codec, per_request
):
    conf = {"tez.runtime.shuffle.fetch.max.task.output.at.once": per_request}
    if codec:
        conf |= {"tez.runtime.compress": True, "tez.runtime.compress.codec": codec}
    outputs = []
    for source, (is_near, partitions) in enumerate(written):
        node = near if is_near else far
        outputs.append(node.produce(source, partitions, task=node.task(conf)))
    consumer = near.consumer(outputs[::-1], wanted, memory_bytes=memory_bytes, task=near.task(conf))

    expected = [(s, p, ps[p]) for s, (_, ps) in enumerate(written) for p in wanted if ps[p]]
    assert consumer.read() == expected
    assert consumer.feed.errors == []
    counters = consumer.counters
    assert counters["NUM_SHUFFLED_INPUTS"] == len(expected)
    assert counters["NUM_SKIPPED_INPUTS"] == len(written) * len(wanted) - len(expected)
    assert counters["SHUFFLE_BYTES_TO_MEM"] <= memory_bytes
    over_http = counters["SHUFFLE_BYTES_TO_MEM"] + counters["SHUFFLE_BYTES_TO_DISK"]
    assert counters["SHUFFLE_BYTES_HTTP"] == over_http
    assert counters["SHUFFLE_BYTES"] == over_http + counters["SHUFFLE_BYTES_DISK_DIRECT"]
    assert counters["SHUFFLE_BYTES_DECOMPRESSED"] >= counters["SHUFFLE_BYTES"]


@quick
@given(
    keys=st.lists(st.binary(max_size=2), min_size=1, max_size=30).map(sorted),
    low=st.none() | st.binary(max_size=2),
    high=st.none() | st.binary(max_size=2),
    is_near=st.booleans(),
)
def test_a_key_range_gets_the_blocks_that_overlap_it(near, far, keys, low, high, is_near):
    blocks = [keys[i : i + 3] for i in range(0, len(keys), 3)]
    node = near if is_near else far
    output = node.produce(0, [[[b"\xff"]], blocks, [[b""]]], fenced=True)

    got = near.consumer([output]).read(
        reads=[Read(range(1), range(1, 2))], keys=KeyRange(low, high)
    )

    expected = [
        block
        for block, following in pairwise([*blocks, None])
        if (high is None or block[0] <= high)
        and (low is None or following is None or following[0] >= low)
    ]
    assert [block for _, _, found in got for block in found] == expected


@pytest.mark.parametrize("no_sendfile", ["", "1"])
@pytest.mark.parametrize("memory_bytes", [0, 1 << 30])
def test_empty_tiny_and_mid_file_partitions_arrive_exactly(
    near, far, monkeypatch, no_sendfile, memory_bytes
):
    monkeypatch.setenv("AIOHTTP_NOSENDFILE", no_sendfile)
    partitions = [[], [[b"x"]], [[LARGE]], [], [[HUGE], [b""]], [[b"y"]]]
    outputs = [far.produce(source, partitions) for source in range(2)]
    task = near.task()
    for p, blocks in enumerate(partitions):
        consumer = near.consumer(outputs, range(p, p + 1), task=task, memory_bytes=memory_bytes)
        assert consumer.read() == [(source, p, blocks) for source in range(2) if blocks]
        assert consumer.feed.errors == []


def test_data_that_left_the_page_cache_is_served(near, far):
    outputs = [far.produce(0, [[[b"small"]]]), far.produce(1, [[[HUGE]]])]
    for path in [path for output in outputs for path in (output.data, output.index)]:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert near.consumer(outputs).read() == [(0, 0, [[b"small"]]), (1, 0, [[HUGE]])]


def test_more_outputs_than_a_reply_joins_or_a_task_keeps_open(near, far):
    sizes = {near: LARGE, far: LARGE[:100_000]}
    nodes = [near, far] * 70
    outputs = [node.produce(source, [[[sizes[node]]]]) for source, node in enumerate(nodes)]
    consumer = near.consumer(outputs, memory_bytes=0)
    before = len(os.listdir("/dev/fd"))
    segments = list(consumer.fetcher.segments())
    assert len(os.listdir("/dev/fd")) - before < 70
    assert [bytes(next(s.blocks())[0][0]) for s in segments] == [sizes[n] for n in nodes]
    consumer.fetcher.close()


def test_own_node_is_read_from_disk_unless_that_is_turned_off(own_node):
    output = own_node.produce(0, [[[b"x"]]])
    own_node.consumer([output]).read()
    assert bytes_served(own_node.url, APP, SECRET) == 0

    consumer = own_node.consumer(
        [output], task=own_node.task({"tez.runtime.optimize.local.fetch": False})
    )
    consumer.read()
    assert bytes_served(own_node.url, APP, SECRET) == consumer.counters["SHUFFLE_BYTES_HTTP"] > 0


def test_without_a_handler_everything_is_read_from_disk(near):
    task = near.task({"tez.runtime.optimize.local.fetch": False}, services={})
    output = near.produce(0, [[[b"x"]]], task=task)
    assert near.consumer([output], task=task).read() == [(0, 0, [[b"x"]])]


def test_empty_partitions_cost_no_request_but_their_notes_arrive(near, own_node):
    outputs = [
        own_node.produce(0, [[], [[b"x"]]], note=b"schema"),
        own_node.produce(1, [[], []], note=b"only a note"),
        Output(2, 0, own_node.name, b""),
    ]
    own_node.stop()
    consumer = near.consumer(outputs)
    assert consumer.fetcher.notes() == {0: b"schema", 1: b"only a note", 2: b""}
    assert consumer.read() == []


def test_a_segment_is_delivered_before_later_sources_finish(near, far):
    consumer = near.consumer([far.produce(0, [[[b"a"]]])], reads=[Read(range(2), range(1))])
    segments = consumer.fetcher.segments()
    assert next(segments).source == 0
    consumer.feed.announce(far.produce(1, [[[b"b"]]]))
    assert [segment.source for segment in segments] == [1]


def test_a_container_keeps_its_connection_and_survives_a_stale_one(near, own_node, monkeypatch):
    connections = []
    connect = socket.create_connection
    monkeypatch.setattr(
        socket, "create_connection", lambda *args: connections.append(args) or connect(*args)
    )
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    output, task = own_node.produce(0, [[[LARGE]], [[b"x"]]]), near.task()
    for partition in (0, 1, 0):
        near.consumer([output], range(partition, partition + 1), task=task).read()
    assert len(connections) == 1

    own_node.stop()
    own_node.start()
    consumer = near.consumer([output], task=task)
    assert consumer.read() == [(0, 0, [[LARGE]])]
    assert consumer.feed.errors == []


def test_a_shared_input_crosses_the_network_once_for_each_node(near, own_node):
    output = own_node.produce(0, [[[LARGE], [b"x"]]])
    expected = [(0, 0, [[LARGE], [b"x"]])]
    for memory_bytes in (0, 1 << 30, 0):
        assert near.consumer([output], shared=True, memory_bytes=memory_bytes).read() == expected
    assert bytes_served(own_node.url, APP, SECRET) == output.data.stat().st_size

    flip(near.local_dir / "dag-1" / f"{output.stem.name}.copy", 100)
    consumer = near.consumer([output], shared=True)
    assert consumer.read() == expected
    assert consumer.feed.errors == []


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at % len(data)] ^= 0x10
    path.write_bytes(data)


HARMS = {
    "data lost": lambda output, other: output.data.unlink(),
    "index lost": lambda output, other: output.index.unlink(),
    "data cut": lambda output, other: os.truncate(output.data, output.data.stat().st_size - 8),
    "data emptied": lambda output, other: os.truncate(output.data, 0),
    "index emptied": lambda output, other: os.truncate(output.index, 0),
    "size flipped": lambda output, other: flip(output.data, 9),
    "end flipped": lambda output, other: flip(output.data, -1),
    "index flipped": lambda output, other: flip(output.index, -3),
    "data swapped": lambda output, other: output.data.write_bytes(other.data.read_bytes()),
    "index swapped": lambda output, other: output.index.write_bytes(other.index.read_bytes()),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("content", [b"small", LARGE], ids=["small", "large"])
@pytest.mark.parametrize("memory_bytes", [0, 1 << 30])
@pytest.mark.parametrize("where", ["near", "far"])
def test_a_damaged_output_is_reported_and_replaced_without_spoiling_others(
    request, near, harm, content, memory_bytes, where
):
    node = request.getfixturevalue(where)
    blocks = [[content], [content]]
    outputs = [node.produce(source, [blocks]) for source in range(3)]
    HARMS[harm](outputs[1], outputs[0])
    consumer = near.consumer(outputs, memory_bytes=memory_bytes)
    rerun = node.produce(1, [[[b"again"]]], attempt=1)
    consumer.feed.on_error = lambda output: consumer.feed.announce(output.retraction(), rerun)

    assert consumer.read() == [(0, 0, blocks), (1, 0, [[b"again"]]), (2, 0, blocks)]
    [(source, damaged, message)] = consumer.feed.errors
    assert (source, damaged) == (1, True)
    assert f"source task 1, attempt 0, on {node.name}: " in message
    assert consumer.counters["NUM_FAILED_SHUFFLE_INPUTS"] == 1


def test_a_local_file_cut_after_it_was_verified_fails_the_reader(near):
    output = near.produce(0, [[[LARGE]]])
    consumer = near.consumer([output], memory_bytes=0)
    [segment] = consumer.fetcher.segments()
    os.truncate(output.data, 1000)
    with pytest.raises(FetchFailed, match="ends before"):
        list(segment.blocks())
    assert [error[:2] for error in consumer.feed.errors] == [(0, True)]
    consumer.fetcher.close()


def test_a_node_that_comes_back_is_read_at_the_next_try(near, own_node):
    consumer = near.consumer([own_node.produce(0, [[[b"x"]]])])
    own_node.stop()
    consumer.feed.on_error = lambda output: own_node.start()
    assert consumer.read() == [(0, 0, [[b"x"]])]
    assert [error[:2] for error in consumer.feed.errors] == [(0, False)]


def test_the_attempt_fails_if_an_output_is_never_replaced(near, own_node):
    task = near.task({"tez.runtime.shuffle.src-attempt.abort.limit": 2})
    consumer = near.consumer([own_node.produce(0, [[[b"x"]]])], task=task)
    own_node.stop()
    with pytest.raises(FetchFailed, match=r"on node-2.*refused.*after 2 tries"):
        consumer.read()


@pytest.fixture
def silent(far):
    """A listener that accepts and says nothing, and an output that is said to be there."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield listener, far.produce(0, [[[b"old"]]], task=far.task(url=url))


def test_a_retraction_ends_the_wait_for_a_stalled_node(near, far, silent):
    listener, output = silent
    task = near.task({"tez.runtime.shuffle.read.timeout": 3_600_000})
    consumer = near.consumer([output], task=task)
    accepted = []

    def retract_once_asked():
        accepted.append(listener.accept()[0])
        consumer.feed.announce(output.retraction(), far.produce(0, [[[b"new"]]], attempt=1))

    threading.Thread(target=retract_once_asked).start()
    assert consumer.read() == [(0, 0, [[b"new"]])]
    assert consumer.feed.errors == []
    accepted[0].close()


def test_a_stalled_node_is_reported_as_unreachable(near, silent):
    conf = {"tez.runtime.shuffle.read.timeout": 50}
    conf["tez.runtime.shuffle.src-attempt.abort.limit"] = 1
    consumer = near.consumer([silent[1]], task=near.task(conf))
    with pytest.raises(FetchFailed, match="sent nothing"):
        consumer.read()
    assert [error[:2] for error in consumer.feed.errors] == [(0, False)]


def test_cancelling_ends_the_wait_for_a_stalled_node(near, silent):
    task = near.task({"tez.runtime.shuffle.read.timeout": 3_600_000})
    calls = iter(range(2))

    def keep_alive():
        if next(calls, None) is None:
            raise AttemptCancelled

    task.keep_alive = keep_alive
    with pytest.raises(AttemptCancelled):
        near.consumer([silent[1]], task=task).read()


def test_our_own_disk_failing_is_not_blamed_on_the_producer(own_node, far):
    consumer = own_node.consumer([far.produce(0, [[[b"x"]]])], memory_bytes=0)
    own_node.work_dir.rmdir()
    with pytest.raises(OSError, match=f"intermediate data in {own_node.work_dir}"):
        consumer.read()
    assert consumer.feed.errors == []


def test_the_next_task_reuses_the_spool_and_reads_none_of_its_old_bytes(own_node, far):
    def spools():
        paths = [os.path.realpath(f"/dev/fd/{fd}") for fd in os.listdir("/dev/fd")]
        return sum(path.startswith(str(own_node.work_dir)) for path in paths)

    task = own_node.task()
    counts = []
    for content in LARGE, b"short":
        consumer = own_node.consumer([far.produce(0, [[[content]]])], task=task, memory_bytes=0)
        assert consumer.read() == [(0, 0, [[content]])]
        counts.append(spools())
    task.registry.clear("vertex")
    assert [*counts, spools()] == [1, 1, 0]


def test_an_output_lost_after_it_was_fetched_is_not_waited_for(near, far):
    first, second = (far.produce(s, [[[b"x"]]], note=b"%d" % s) for s in range(2))
    consumer = near.consumer([first], reads=[Read(range(2), range(1))])
    segments = consumer.fetcher.segments()
    next(segments)
    consumer.feed.announce(first.retraction(), second)
    next(segments)
    assert consumer.fetcher.notes() == {0: b"0", 1: b"1"}
