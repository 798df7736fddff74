import datetime
import enum
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest

import minicluster as mc
from minicluster.cli.arguments import bind
from minicluster.cli.output import printable


class Mode(enum.Enum):
    FAST = "fast"


@pytest.mark.parametrize(
    ("annotation", "word", "expected"),
    [
        (str, "007", "007"),
        (int, "-3", -3),
        ("int | None", "4", 4),
        (int | str, "x", "x"),
        (float, "1e3", 1000.0),
        (bool, "False", False),
        (Path, "a b", Path("a b")),
        (list[int], "1,2", [1, 2]),
        (Literal["a", 2], "2", 2),
        (Mode, "fast", Mode.FAST),
        (datetime.date, "2024-02-29", datetime.date(2024, 2, 29)),
        ("OnlyForTypeCheckers", "5", "5"),
    ],
)
def test_a_word_is_converted_by_its_annotation(annotation, word, expected):
    def build(value):
        pass

    build.__annotations__["value"] = annotation
    (value,) = bind("job", build, [word]).args
    assert (value, type(value)) == (expected, type(expected))


def job(src, n=1, *rest: float, top_k: int = 0, dry=False):
    pass


def test_defaults_rest_and_named_arguments():
    bound = bind("job", job, ["1", "2", "--top-k", "5", "3", "--dry"])
    assert (bound.args, bound.kwargs) == (("1", 2, 3.0), {"top_k": 5, "dry": True})


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "missing.*src"), (["a", "x"], "for N: 'x'"), (["a", "--nope"], "no option --nope")],
)
def test_bad_words_are_refused_with_the_usage(words, message):
    with pytest.raises(mc.Refused, match=rf"{message}.*\nUsage: minicluster submit job SRC \[N\]"):
        bind("job", job, words)


def test_each_part_of_a_tuple_has_its_own_type_and_any_name_fills_keywords():
    def build(pair: tuple[str, int], **weights: float):
        pass

    bound = bind("job", build, ["7,7", "--a=1", "--b-c", "2"])
    assert (bound.args, bound.kwargs) == ((("7", 7),), {"a": 1.0, "b_c": 2.0})
    with pytest.raises(mc.Refused, match="not 2 values"):
        bind("job", build, ["7,7,7"])


def test_a_tuple_of_one_type_takes_any_number_of_values():
    def build(sizes: tuple[int]):
        pass

    assert bind("job", build, ["1,2"]).args == ((1, 2),)


def test_an_option_that_both_the_command_and_the_job_take_is_not_guessed_at(tmp_path):
    (tmp_path / "job.py").write_text("def build(name='x'):\n    raise ValueError(f'got {name}')")

    def submit(*words):
        command = [sys.executable, "-m", "minicluster", "submit", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    assert "Both submit and job.py take --name" in submit("job.py", "--name=y")
    assert "got y" in submit("job.py", "--", "--name=y")
    assert "got x" in submit("--name=y", "job.py")


def test_a_mistyped_command_gets_the_nearest():
    command = [sys.executable, "-m", "minicluster", "submti"]
    assert (
        "Did you mean 'submit'?" in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_control_characters_are_spelt_out():
    assert printable("é\t\x1b[2J\x9b\r\udc80\r\n") == "é\t\\x1b[2J\\x9b\\r\\udc80\n"
