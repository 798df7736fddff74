"""What an earlier run stored must still open, and what a later version stored must be refused."""

import contextlib
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from minicluster.api.config import Config
from minicluster.dfs.block_map import DataNode
from minicluster.dfs.client import Dfs, Site
from minicluster.dfs.model import BlockMissing
from minicluster.dfs.operations import Operations


@pytest.fixture
def sample(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "dfs"))


def opened(folder):
    """As a task on node-0 sees it, which needs no server to read."""
    nodes = {"node-0": DataNode("rack-0", "http://unused", "secret", str(folder / "node-0"))}
    stamp = str(time.time_ns() // 10**6)
    operations = Operations(folder / "names.db", stamp, Config(), lambda: nodes)
    return Dfs(operations.call, Site(Config(), "node-0"))


def test_the_stored_sample_opens(sample):
    dfs = opened(sample)
    assert [(b.offset, b.length) for b in dfs.blocks("/books/numbers")] == [
        (0, 17000),
        (17000, 1890),
    ]
    assert list(map(int, dfs.open("/books/numbers"))) == list(range(4000))


def test_a_later_database_is_refused_and_left_as_it_is(sample):
    with contextlib.closing(sqlite3.connect(sample / "names.db")) as db:
        db.execute("PRAGMA user_version = 2")
    before = (sample / "names.db").read_bytes()
    with pytest.raises(OSError, match="has format 2, and this minicluster reads format 1"):
        opened(sample)
    assert (sample / "names.db").read_bytes() == before


def test_a_file_that_is_no_database_is_named(sample):
    (sample / "names.db").write_text("Not a database, though long enough for one. " * 20)
    with pytest.raises(OSError, match=r"cannot use .*names\.db"):
        opened(sample)


def test_a_later_block_format_is_not_read(sample):
    for file in sample.glob("node-0/*"):
        file.write_bytes(file.read_bytes().replace(b"block\n\x01", b"block\n\x02", 1))
    with pytest.raises(BlockMissing, match="block format 1"):
        opened(sample).read_bytes("/books/numbers")


def test_a_change_that_is_asked_for_twice_is_made_once(sample):
    call = opened(sample).call
    assert [call("delete", "/books", True, request=id) for id in "aab"] == [True, True, False]
