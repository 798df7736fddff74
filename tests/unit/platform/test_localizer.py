import os
import zipfile

import pytest
from support.yarn import resource

from minicluster.nm.localizer import BadResource, Localizer


@pytest.fixture
def localize(tmp_path):
    localizer = Localizer(tmp_path / "cache", limit_bytes=250_000)

    def localize(shipped, name="work"):
        localizer.copy_into(tmp_path / name, shipped.path, shipped.digest)
        return tmp_path / name

    return localize


def test_a_zip_is_unpacked_once_and_edits_stay_private(tmp_path, localize):
    shipped = resource(tmp_path / "a.zip", {"data/words.txt": "original"})
    (localize(shipped, "first") / "data/words.txt").write_text("edited")
    os.remove(shipped.path)
    assert (localize(shipped, "second") / "data/words.txt").read_text() == "original"


def test_a_script_stays_executable(tmp_path, localize):
    script = zipfile.ZipInfo("run.sh")
    script.external_attr = 0o100755 << 16
    work = localize(resource(tmp_path / "a.zip", {script: "", "plain": ""}))
    assert [os.access(work / name, os.X_OK) for name in ("run.sh", "plain")] == [True, False]


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "{tmp}/escaped"])
def test_an_entry_outside_the_archive_is_refused(tmp_path, localize, name):
    with pytest.raises(BadResource, match="points outside"):
        localize(resource(tmp_path / "a.zip", {name.format(tmp=tmp_path): "x"}))
    assert not list(tmp_path.rglob("escaped"))


def test_a_damaged_zip_is_named_and_not_cached(tmp_path, localize):
    shipped = resource(tmp_path / "a.zip", {"a": "x"})
    intact = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(intact[:20])
    with pytest.raises(BadResource, match=r"a\.zip"):
        localize(shipped)
    (tmp_path / "a.zip").write_bytes(intact)
    assert (localize(shipped) / "a").read_text() == "x"


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, localize):
    zips = {name: resource(tmp_path / f"{name}.zip", {name: "x" * 100_000}) for name in "abc"}
    for name in "abac":
        localize(zips[name])
    assert {file.name for file in tmp_path.glob("cache/*/*")} == {"a", "c"}
