import os

import pytest
from support.connectors import SourceRun

from minicluster.api.errors import InputNotFound, InvalidDAG, Refused
from minicluster.api.sources import TextSource
from minicluster.fs.interface import Block
from minicluster.fs.local import LocalFileSystem


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Makes files that hold their own names, in a current folder with an awkward name."""
    root = tmp_path / "_my [é] files"
    root.mkdir()
    monkeypatch.chdir(root)

    def make(*names):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(name)
        return root

    return make


def read(path):
    return SourceRun(TextSource(path)).rows()


def test_a_folder_is_read_in_name_order_without_hidden_files(files):
    files("in/b", "in/a", "in/sub/c", "in/_SUCCESS", "in/.crc", "in/_tmp/d")
    assert (
        read("in") == read("in/") == read("in/*") == read("in/**") == ["in/a", "in/b", "in/sub/c"]
    )


def test_hidden_names_are_read_when_spelled_out(files):
    root = files("_a1", "b")
    assert read("_a1") == read("_a*") == ["_a1"]
    assert read(root / "*") == ["b"]


def test_a_list_of_paths_keeps_its_order(files):
    root = files("a", "b")
    assert read([root / "b", "a"]) == ["b", "a"]


def test_a_real_name_is_not_taken_for_a_glob(files):
    files("log[1].txt", "log1.txt", "run[2]/x.txt")
    assert read("log[1].txt") == ["log[1].txt"]
    assert read("log[0-9].txt") == ["log1.txt"]
    assert read("run[2]/*.txt") == ["run[2]/x.txt"]


def test_home_and_file_urls_are_local_paths(files, monkeypatch):
    root = files("a.txt")
    monkeypatch.setenv("HOME", str(root))
    monkeypatch.chdir("/")
    assert read("~/a.txt") == read("~/*.txt") == read((root / "a.txt").as_uri()) == ["a.txt"]


def test_paths_are_fixed_at_submit(files, monkeypatch):
    files("a")
    run = SourceRun(TextSource("a"))
    monkeypatch.chdir("/")
    assert run.rows() == ["a"]


@pytest.mark.parametrize("path", ["missing", "*.csv", ["a", "missing"], [], "a/below"])
def test_a_path_that_matches_nothing_is_refused(files, path):
    files("a")
    with pytest.raises(InputNotFound):
        read(path)


def test_a_pipe_is_refused_instead_of_read_as_empty(files):
    os.mkfifo("pipe")
    with pytest.raises(Refused, match="regular file"):
        read("pipe")


def test_a_loop_of_links_is_refused_instead_of_read_many_times(files):
    files("in/a")
    os.symlink(".", "in/loop")
    with pytest.raises(Refused, match="leads back"):
        read("in")


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InvalidDAG, match="no file system for gopher://"):
        read("gopher://host/data")


@pytest.mark.parametrize("path", ["", None, 7, b"bytes"])
def test_what_is_not_a_path_is_refused(path):
    with pytest.raises(InvalidDAG, match="not a path"):
        TextSource(path)


def test_splits_name_their_file_and_range_and_follow_blocks(tmp_path, monkeypatch):
    blocks = [Block(0, ("node-0",)), Block(6, ("node-1",))]
    monkeypatch.setattr(LocalFileSystem, "blocks", lambda self, path: blocks)
    (tmp_path / "f").write_text("0123456789")
    splits = SourceRun(TextSource(tmp_path), 2).splits
    assert [(str(split.payload), split.hosts) for split in splits] == [
        (f"{tmp_path}/f, bytes 0 to 5", ("node-0",)),
        (f"{tmp_path}/f, bytes 5 to 6", ("node-0",)),
        (f"{tmp_path}/f, bytes 6 to 10", ("node-1",)),
    ]


def test_as_many_like_files_as_tasks_are_left_whole(tmp_path):
    for n in range(4):
        (tmp_path / str(n)).write_text("line\n" * (200 + n))
    assert len(SourceRun(TextSource(tmp_path), 4).splits) == 4
