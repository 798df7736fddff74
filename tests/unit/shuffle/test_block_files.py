import errno
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from shuffle_handler.blocks import Damaged
from shuffle_handler.files import BlockWriter
from shuffle_handler.index import Index, IndexCache


def write(path, *blocks, codec=None, partitions=3):
    writer = BlockWriter(str(path), partitions, codec)
    for partition, buffers in blocks:
        writer.add([(partition, buffers, len(buffers))])
    return writer.finish()


def contents(file, partitions=None):
    return [(p, list(map(bytes, buffers))) for buffers, _, p in file.blocks(partitions)]


@pytest.mark.parametrize("codec", [None, "zstd"])
@pytest.mark.parametrize("rows", [0, 3, 100_001])
def test_arrays_come_back_aligned_and_as_they_were_when_added(tmp_path, codec, rows):
    numbers = np.arange(rows, dtype=np.int32)
    writer = BlockWriter(str(tmp_path / "f"), 1, codec)
    writer.add([(0, [b"odd", numbers.view(np.uint8), pa.py_buffer(b"arrow")], rows)])
    numbers[:] = -1
    [(found, records, _)] = writer.finish().blocks()
    assert list(map(bytes, found)) == [
        b"odd",
        np.arange(rows, dtype=np.int32).tobytes(),
        b"arrow",
    ]
    assert records == rows
    assert all(pa.py_buffer(buffer).address % 8 == 0 for buffer in found if buffer)


def test_more_pieces_than_one_system_call_takes(tmp_path):
    blocks = [(p, [b"%d" % p]) for p in range(2000)] + [(2000, [b"abc" * 7] * 3000)]
    file = write(tmp_path / "f", *blocks, partitions=2001)
    assert contents(file) == blocks
    assert contents(file, range(7, 9)) == blocks[7:9]


def test_compression_shrinks_the_file_but_not_the_reported_sizes(tmp_path):
    plain = write(tmp_path / "plain", (1, [b"ab" * 5000]))
    packed = write(tmp_path / "packed", (1, [b"ab" * 5000]), codec="lz4")
    assert packed.size_bytes < plain.size_bytes / 10
    assert packed.partition_bytes == plain.partition_bytes == [0, plain.size_bytes, 0]


def test_the_digest_depends_on_content_and_partition_alone(tmp_path):
    cases = [(0, [b"a", b"b"]), (0, [b"a", b"b"]), (1, [b"a", b"b"]), (0, [b"ab", b""])]
    digests = [write(tmp_path / str(n), case).digest for n, case in enumerate(cases)]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_every_changed_or_missing_byte_of_a_file_is_noticed(tmp_path):
    file = write(tmp_path / "f", (0, [b"abc"]), (2, [b"x" * 600, b""]), codec="lz4")
    sound = Path(file.path).read_bytes()
    for at in range(len(sound)):
        for data in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            Path(file.path).write_bytes(data)
            with pytest.raises(Damaged, match=file.path):
                contents(file)


def test_blocks_that_changed_places_are_noticed(tmp_path):
    file = write(tmp_path / "f", (0, [b"a"]), (0, [b"b"]))
    data = Path(file.path).read_bytes()
    Path(file.path).write_bytes(data[len(data) // 2 :] + data[: len(data) // 2])
    with pytest.raises(Damaged):
        contents(file)


def test_every_changed_or_missing_byte_of_an_index_is_noticed():
    sound = Index(5, [0, 40, 80], [0, 40], [b"a", b"bc"]).to_bytes()
    assert Index.from_bytes(sound).fences == [b"a", b"bc"]
    for at in range(len(sound)):
        for data in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            with pytest.raises(Damaged):
                Index.from_bytes(data)


def test_the_index_cache_drops_the_oldest_to_stay_in_bounds():
    index = Index(0, [0] * 100, [], [])
    cache = IndexCache(2 * index.memory_bytes)
    for name in "aabc":
        cache.keep(name, index)
    assert list(cache) == ["b", "c"]


def test_partitions_and_fences_must_come_in_order(tmp_path):
    writer = BlockWriter(str(tmp_path / "f"), 2)
    writer.add_fenced((0, [], 0), b"z")
    writer.add_fenced((1, [], 0), b"b")
    for partition, fence in [(0, b"z"), (2, b"z"), (1, b"a")]:
        with pytest.raises(ValueError, match=r"(?i)partition"):
            writer.add_fenced((partition, [], 0), fence)


def test_an_empty_or_aborted_file_leaves_nothing(tmp_path):
    assert contents(write(tmp_path / "empty")) == []
    writer = BlockWriter(str(tmp_path / "aborted"), 1)
    writer.add([(0, [bytes(1 << 20)], 0)])
    writer.abort()
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_names_the_directory(tmp_path, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "writev", full)
    with pytest.raises(OSError, match=f"in {tmp_path}: No space left") as caught:
        write(tmp_path / "f", (0, [b"x"]))
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("supported", [True, False])
def test_blocks_kept_out_of_the_page_cache_read_back_whole(tmp_path, monkeypatch, supported):
    def refusing_flags(call):
        def refusing(fd, buffers, offset, flags=0):
            if flags:
                raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))
            return call(fd, buffers, offset)

        return refusing

    for name in () if supported else ("preadv", "pwritev"):
        monkeypatch.setattr(os, name, refusing_flags(getattr(os, name)))
    written = [(0, [os.urandom(size)]) for size in (200_001, 5, 70_000, 300_000, 20_000)]
    writer = BlockWriter(str(tmp_path / "f"), 1, may_cache=lambda size: size > 250_000)
    for block in written:
        writer.add([(*block, 0)])
    assert contents(writer.finish()) == written
