"""Copying between file systems: what would stop it is found before anything is written."""

import os
import tarfile
from pathlib import Path

import pytest

from minicluster.client.bundles import Bundles, walk
from minicluster.fs.copying import copy_tree


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree/sub").mkdir(parents=True)
    (tmp_path / "tree/a").write_text("a")
    (tmp_path / "tree/sub/b").write_text("b")
    return tmp_path / "tree"


@pytest.mark.parametrize(("there", "words"), [("..", "leads back"), ("gone", "broken link")])
def test_a_bad_link_is_refused_before_anything_is_copied(tree, tmp_path, there, words):
    (tree / "sub/link").symlink_to(there)
    with pytest.raises(OSError, match=words):
        copy_tree(str(tree), str(tmp_path / "copy"))
    assert os.listdir(tmp_path) == ["tree"]


def test_a_clash_deep_down_replaces_no_earlier_file(tree, tmp_path):
    (tmp_path / "copy/sub/b").mkdir(parents=True)
    (tmp_path / "copy/a").write_text("old")
    with pytest.raises(FileExistsError, match="cannot replace each other"):
        copy_tree(str(tree), str(tmp_path / "copy"), overwrite=True)
    assert (tmp_path / "copy/a").read_text() == "old"


def test_a_link_to_a_folder_in_a_shipped_archive_has_its_content(tree, tmp_path):
    (tree / "alias").symlink_to("sub")
    with tarfile.open(tmp_path / "tree.tar", "w") as archive:
        archive.add(tree, "top")
    folder = Bundles(str(tmp_path)).unpacked(str(tmp_path / "tree.tar"))
    files = {file.name: Path(file.path).read_text() for file in walk("", folder)}
    assert files == {"top/a": "a", "top/sub/b": "b", "top/alias/b": "b"}
