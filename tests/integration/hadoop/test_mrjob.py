"""mrjob's own examples, unchanged, give with `-r hadoop` what they give inline."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

EXAMPLES = Path(find_spec("mrjob").origin).parent / "examples"
POEMS = sorted(EXAMPLES.glob("docs-to-classify/*-milne-animals.txt"))[:2]
POEMS += sorted(EXAMPLES.glob("docs-to-classify/*-whitman-america.txt"))[:1]


def mrjob(runner, example, *arguments, check=True):
    job = [sys.executable, EXAMPLES / f"{example}.py", "--no-conf", "-r", runner]
    job += ["--python-bin", sys.executable, "--no-bootstrap-mrjob", "--local-tmp-dir", "tmp"]
    done = subprocess.run([*job, *arguments], capture_output=True, text=True)
    assert bool(done.returncode) != check, done.stderr
    return done


def outputs(example, *arguments):
    both = [mrjob(r, example, *arguments, *POEMS).stdout for r in ("hadoop", "inline")]
    assert all(both)
    return [sorted(output.splitlines()) for output in both]


def test_steps_a_combiner_and_an_uploaded_file(hadoop):
    ours, inline = outputs(
        "mr_most_used_word", "-D", "minicluster.streaming.trailing-separator=false"
    )
    assert ours == inline


def test_sorted_values_on_two_reducers(hadoop):
    ours, inline = outputs("mr_next_word_stats", "-D", "mapreduce.job.reduces=2")
    assert ours == inline


def test_whole_files_that_tasks_fetch_themselves(hadoop):
    # The job builds its dicts from sets, so their order varies.
    ours, inline = (
        [list(map(json.loads, line.split("\t"))) for line in lines]
        for lines in outputs("mr_text_classifier", "--no-test-set")
    )
    assert ours == inline


def test_mrjob_shows_the_traceback_of_a_failing_job(hadoop):
    done = mrjob("hadoop", "mr_boom", "-D", "mapreduce.map.maxattempts=1", POEMS[0], check=False)
    cause = done.stderr.partition("Probable cause of failure")[2]
    assert "Exception: BOOM" in cause
    assert POEMS[0].name in cause


def test_mrjob_reads_the_counters(hadoop):
    Path("counting.py").write_text(
        "from mrjob.job import MRJob\n"
        "class Counting(MRJob):\n"
        "    def mapper(self, _, line):\n"
        "        self.increment_counter('My group', 'all lines', 2)\n"
        "if __name__ == '__main__':\n"
        "    Counting.run()\n"
    )
    Path("in").write_text("a\nb\nc\n")
    job = [sys.executable, "counting.py", "--no-conf", "-r", "hadoop", "--local-tmp-dir", "tmp"]
    done = subprocess.run([*job, "in"], capture_output=True, text=True, check=True)
    assert "\tMy group\n\t\tall lines=6\n" in done.stderr
