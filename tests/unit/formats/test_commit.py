import contextlib
import itertools
import os

import pyarrow.parquet as pq
import pytest
from support.connectors import SinkRun

from minicluster.api.errors import FatalError, OutputExists, Refused
from minicluster.api.sinks import CsvSink, JsonLinesSink, ParquetSink, TextSink
from minicluster.fs import scratch
from minicluster.fs.local import LocalFileSystem

OLD = {"out/_SUCCESS": "", "out/part-00000": "old\n", "out/part-00007": "old\n"}
NEW = {"out/_SUCCESS": "", "out/part-00000": "a\n", "out/part-00001": "b\n"}


def tree(root):
    """Every file's text, and every empty folder."""
    return {
        str(path.relative_to(root)): path.read_text() if path.is_file() else None
        for path in root.rglob("*")
        if path.is_file() or not any(path.iterdir())
    }


def plant(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def two_tasks(path, staging, overwrite=False):
    run = SinkRun(TextSink(path, overwrite), staging)
    return run.task(lambda out: out.write("a")).task(lambda out: out.write("b"))


class Died(BaseException):
    pass


def die():
    raise Died


@contextlib.contextmanager
def before_step(step, action):
    """Runs `action` before that call to the file system. Yields a list that says if it did."""
    calls, fired = itertools.count(), []

    def hooked(original):
        def method(*arguments, **options):
            if next(calls) == step:
                fired.append(step)
                action()
            return original(*arguments, **options)

        return method

    with pytest.MonkeyPatch.context() as patch:
        for name in ("stat", "list", "create", "make_folder", "rename", "remove"):
            patch.setattr(LocalFileSystem, name, hooked(getattr(LocalFileSystem, name)))
        yield fired


def at_every_step(tmp_path):
    """A fresh folder with old output, and a run that is ready to replace it, for each step."""
    for step in itertools.count():
        root, staging = tmp_path / f"root{step}", tmp_path / f"staging{step}"
        staging.mkdir()
        plant(root, OLD)
        yield step, root, two_tasks(root / "out", staging, overwrite=True)


def take_over(run):
    run.master(2).setup()
    run.master(2).commit()


def test_only_winners_are_published_and_only_at_commit(tmp_path, staging):
    run = two_tasks(tmp_path / "out", staging)
    loser = run.open(task=0)
    loser.write("loser")
    loser.close()
    assert all(name.startswith(".") for name in os.listdir(tmp_path))
    run.commit()
    assert tree(tmp_path) == NEW


def test_members_of_a_group_name_their_parts(tmp_path, staging):
    for overwrite in (False, True):
        run = SinkRun(TextSink(tmp_path / "out", overwrite), staging)
        run.task(lambda out: None, "left").task(lambda out: None, "../a b").commit()
    assert sorted(os.listdir(tmp_path / "out")) == [
        "_SUCCESS",
        "part-..%2Fa%20b-00000",
        "part-left-00000",
    ]


def test_parents_are_made_only_by_a_commit(tmp_path, staging):
    two_tasks(tmp_path / "x/y/out", staging).master(1).abort()
    assert tree(tmp_path) == {}
    two_tasks(tmp_path / "x/y/out", staging).commit()
    assert tree(tmp_path / "x/y") == NEW
    assert os.listdir(tmp_path) == ["x"]


def test_a_failed_dag_harms_no_existing_output(tmp_path, staging):
    plant(tmp_path, OLD)
    two_tasks(tmp_path / "out", staging, overwrite=True).master(1).abort()
    assert tree(tmp_path) == OLD


def test_a_commit_that_died_at_any_step_is_finished_by_the_next_master(tmp_path):
    for step, root, run in at_every_step(tmp_path):
        with before_step(step, die) as fired, contextlib.suppress(Died):
            run.commit()
        take_over(run)
        assert tree(root) == NEW, step
        if not fired:
            break
    assert step > 10


def test_a_sweep_after_death_at_any_step_leaves_the_old_output_or_the_new(tmp_path):
    for step, root, run in at_every_step(tmp_path):
        with before_step(step, die) as fired, contextlib.suppress(Died):
            run.commit()
        scratch.sweep(run.staging)
        assert tree(root) in (OLD, NEW), step
        if not fired:
            break


@pytest.mark.parametrize("wakes", ["after the takeover", "after the commit"])
def test_a_master_paused_at_any_step_does_no_harm_when_it_wakes(tmp_path, wakes):
    for step, root, run in at_every_step(tmp_path):
        meanwhile = (
            run.master(2).setup if wakes == "after the takeover" else lambda r=run: take_over(r)
        )
        with before_step(step, meanwhile) as fired:
            try:
                run.commit()
            except (OSError, RuntimeError):
                run.master(1).abort()
        if not fired:
            break
        if wakes == "after the takeover":
            run.master(2).commit()
        assert tree(root) == NEW, step


def test_rewriting_parts_can_be_redone_from_any_step(tmp_path, staging):
    for step in itertools.count():
        run = SinkRun(ParquetSink(tmp_path / str(step)), staging)
        run.task(lambda out: out.write(1, None)).task(lambda out: out.write(None, "x"))
        with before_step(step, die) as fired, contextlib.suppress(Died):
            run.commit()
        take_over(run)
        assert pq.read_table(tmp_path / str(step)).to_pydict() == {
            "key": [1, None],
            "value": [None, "x"],
        }
        if not fired:
            break


@pytest.mark.parametrize(
    ("overwrite", "intruder"), [(False, OLD), (True, {"out/thesis.tex": "mine"})]
)
def test_what_appeared_meanwhile_is_not_clobbered(tmp_path, staging, overwrite, intruder):
    run = two_tasks(tmp_path / "out", staging, overwrite)
    plant(tmp_path, intruder)
    with pytest.raises(OutputExists):
        run.commit()
    run.master(1).abort()
    assert tree(tmp_path) == intruder


def test_existing_output_is_refused_at_submit(tmp_path, staging):
    (tmp_path / "out").mkdir()
    with pytest.raises(OutputExists, match="overwrite=True"):
        two_tasks(tmp_path / "out", staging)


@pytest.mark.parametrize(
    "theirs", ["out", "out/notes.txt", "out/part-list.xlsx", "out/part-00000/x"]
)
def test_overwrite_refuses_what_is_not_output(tmp_path, staging, theirs):
    plant(tmp_path, {theirs: "mine"})
    with pytest.raises(OutputExists, match="Choose another path"):
        two_tasks(tmp_path / "out", staging, overwrite=True)


@pytest.mark.parametrize("spelling", ["link", "link/", "link/."])
def test_overwrite_refuses_a_link(tmp_path, staging, spelling):
    plant(tmp_path, OLD)
    (tmp_path / "link").symlink_to("out")
    with pytest.raises(OutputExists, match="symbolic link"):
        two_tasks(f"{tmp_path}/{spelling}", staging, overwrite=True)


def test_a_path_below_a_file_is_refused(tmp_path, staging):
    (tmp_path / "file").touch()
    with pytest.raises(Refused, match="file is not a folder"):
        two_tasks(tmp_path / "file/x/out", staging)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("sink", [TextSink, ParquetSink, CsvSink, JsonLinesSink])
@pytest.mark.parametrize("records", [1, 20_000])
def test_a_full_disk_names_the_directory(tmp_path, staging, monkeypatch, sink, records):
    def on_full_device(original):
        def create(self, path):
            os.symlink("/dev/full", path)
            return original(self, path)

        return create

    run = SinkRun(sink(tmp_path / "out"), staging)
    for name in ("create", "create_arrow"):
        monkeypatch.setattr(LocalFileSystem, name, on_full_device(getattr(LocalFileSystem, name)))
    out = run.open()
    with pytest.raises(FatalError, match=f"{tmp_path}/out is full"):
        out.write_all((n, n) for n in range(records))
        out.close()
    out.abort()
    run.master(1).abort()
    assert tree(tmp_path) == {}
