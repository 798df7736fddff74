"""The rules that need no cluster: paths, checksums, placement and links."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minicluster.api.config import Config
from minicluster.dfs import chunks, paths
from minicluster.dfs.model import Block
from minicluster.dfs.placement import Placement
from minicluster.rpc import links

quick = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.mark.parametrize(
    "given", ["hdfs:///a/b", "HDFS:///a/b/", "hdfs:/a//b", "/a/./b", "a/b", "/a/c/../b"]
)
def test_a_path_has_one_spelling(given):
    assert paths.url(given) == "hdfs:///a/b"


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("", "1 to 8000"),
        ("/a" * 4001, "1 to 8000"),
        ("/a/../..", "climbs out"),
        ("/" + "é" * 128, "over 255 bytes"),
        ("/12:30", "may hold ':'"),
        ("hdfs://data/in", "Write hdfs:///data/in"),
        ("hdfs://localhost:9000/in", "Write hdfs:///in"),
    ],
)
def test_a_bad_path_is_explained(given, complaint):
    with pytest.raises(paths.InvalidPath, match=complaint):
        paths.url(given)


@quick
@given(
    st.lists(st.integers(1, 3 * chunks.CHUNK_BYTES), min_size=1, max_size=5), st.floats(0, 0.999)
)
def test_stored_chunks_give_back_their_bytes_and_show_any_flipped_bit(sizes, place):
    pieces = [random.Random(size).randbytes(size) for size in sizes]
    encoder = chunks.Encoder(7)
    stored = bytearray(b"".join(b"".join(encoder.encode(memoryview(p))) for p in pieces))
    block = Block(7, 0, sum(sizes), encoder.tail_sum, [])
    assert len(stored) == chunks.stored_bytes(block.length)
    assert chunks.verify(block, 0, stored) == b"".join(pieces)
    with pytest.raises(chunks.Damaged):
        chunks.verify(block._replace(id=8), 0, stored)
    stored[int(place * len(stored))] ^= 1
    with pytest.raises(chunks.Damaged):
        chunks.verify(block, 0, stored)


@quick
@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 5), st.integers(0, 8))
def test_replicas_start_at_the_writer_and_span_racks(nodes, rack_count, wanted, writer):
    racks = {f"node-{n}": f"rack-{n % rack_count}" for n in range(nodes)}
    placement = Placement()
    chosen = placement.add(racks, [], wanted, f"node-{writer}")
    assert len(set(chosen)) == len(chosen) == min(wanted, nodes)
    assert writer >= nodes or chosen[0] == f"node-{writer}"
    kept = set(racks) - set(placement.surplus(racks, racks, wanted))
    assert len(kept) == len(chosen)
    for holders in (chosen, kept):
        assert len({racks[node] for node in holders}) >= min(2, wanted, nodes, rack_count)


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 1e-9)


@pytest.fixture
def network(tmp_path):
    return links.Network(str(tmp_path / "links"), racks=2)


@pytest.mark.parametrize(
    ("sender", "receiver", "seconds"),
    [("node-0", "node-2", 1 + 0.01), ("node-0", "node-1", 4 + 0.01 + 0.1)],
)
def test_a_transfer_takes_its_latency_and_its_slowest_link(
    network, monkeypatch, sender, receiver, seconds
):
    monkeypatch.setattr(links, "time", clock := Clock())
    limits = {"node.mbit": 8, "rack.mbit": 2, "node.latency-ms": 10, "rack.latency-ms": 100}
    conf = Config.check({f"minicluster.link.{name}": value for name, value in limits.items()})
    network.route(conf, sender, receiver).carry(10**6)
    assert clock.now - Clock.now == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("second", "seconds"),
    [(("node-0", "node-3"), 2), (("node-3", "node-1"), 2), (("node-1", "node-0"), 1)],
)
def test_transfers_at_one_time_share_only_a_common_link(network, monkeypatch, second, seconds):
    conf = Config.check({"minicluster.link.node.mbit": 8})
    for ends in (("node-0", "node-1"), second):
        monkeypatch.setattr(links, "time", clock := Clock())
        network.route(conf, *ends).carry(10**6)
    assert clock.now - Clock.now == pytest.approx(seconds)


def test_without_limits_or_within_a_node_nothing_is_waited_for(network):
    assert network.route(Config(), "node-0", "node-1") is None
    assert network.route(Config({"minicluster.link.node.mbit": 1}), "node-0", "node-0") is None
