"""A master installs each DAG's code in turn, in one process."""

import importlib
import sys
import zipfile

import pytest

from minicluster.fs.code import JobCode, forget_modules


@pytest.fixture
def code(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield JobCode(str(tmp_path / "work"))
    for name in [name for name in sys.modules if name.startswith("shipped_job")]:
        del sys.modules[name]


def archive(path, answer):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("shipped_job/__init__.py", "")
        file.writestr("shipped_job/no_init/steps.py", f"ANSWER = {answer}")
    return [str(path)]


def answer():
    return importlib.import_module("shipped_job.no_init.steps").ANSWER


def test_an_edit_takes_effect_in_a_subfolder_with_no_init_file(code, tmp_path):
    for version in (1, 2):
        code.install(archive(tmp_path / f"{version}.zip", version))
        assert answer() == version


@pytest.mark.parametrize("next_name", ["late.zip", "other.zip"])
def test_an_install_that_failed_does_not_spoil_the_next(code, tmp_path, next_name):
    code.install(archive(tmp_path / "first.zip", 1))
    with pytest.raises(FileNotFoundError):
        code.install([str(tmp_path / "late.zip")])
    code.install(archive(tmp_path / next_name, 2))
    assert answer() == 2


def test_a_folder_whose_name_only_begins_alike_keeps_its_modules(code, tmp_path):
    code.install(archive(tmp_path / "code.zip", 1))
    module = importlib.import_module("shipped_job")
    sys.path.append(shorter := str(tmp_path / "wor"))
    forget_modules(shorter)
    assert sys.modules["shipped_job"] is module
