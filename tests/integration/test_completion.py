"""Tab, pressed in real shells, and the words that are offered."""

import contextlib
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "minicluster"]
# How to start each shell bare, and what docs/install.md has its users write.
SHELLS = {
    "bash": ("--norc", 'eval "$(_MINICLUSTER_COMPLETE=bash_source minicluster)"'),
    "zsh": ("--no-rcs", 'eval "$(_MINICLUSTER_COMPLETE=zsh_source minicluster)"'),
    "fish": ("--no-config", "_MINICLUSTER_COMPLETE=fish_source minicluster | source"),
}


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """The environment of someone with a running cluster, an application and a job file."""
    home = tmp_path_factory.mktemp("user")
    (home / "words.txt").write_text("a b")
    (home / "work.py").touch()
    options = {
        "cwd": home,
        "env": {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TERM": "dumb",
        },
    }

    def minicluster(*words):
        subprocess.run([*COMMAND, "--name", "shelled", *words], check=True, **options)

    minicluster("start", "--nodes", "1")
    try:
        minicluster("submit", "wordcount", "words.txt", "counts")
        yield options
    finally:
        minicluster("stop")


def offered(user, line):
    asking = {"COMP_WORDS": f"minicluster {line}", "COMP_CWORD": str(line.count(" ") + 1)}
    env = user["env"] | asking | {"_MINICLUSTER_COMPLETE": "bash_complete"}
    answer = subprocess.check_output(COMMAND, cwd=user["cwd"], env=env, text=True)
    return [item.removeprefix("plain,") for item in answer.split()]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("st", ["start", "status", "stop"]),
        ("--n", ["--name"]),
        ("--name ", ["shelled"]),
        ("node pause --name s", ["shelled"]),
        ("submit wor", ["work.py", "wordcount"]),
        ("verify jobs/", ["file,jobs/"]),
        ("history ./", ["file,./"]),
        ("start --conf tez.am.mode", ["tez.am.mode.session="]),
    ],
)
def test_the_words_that_fit_are_offered(user, line, words):
    assert offered(user, line) == words


@pytest.mark.parametrize("line", ["logs ", "kill app", "simulate --app "])
def test_kept_applications_are_offered(user, line):
    listing = subprocess.check_output([*COMMAND, "apps", "--all"], text=True, **user)
    (application,) = offered(user, line)
    assert application.startswith("application_") and application in listing


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(user, shell):
    if not shutil.which(shell):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"Install {shell}.")
    bare, setup = SHELLS[shell]
    assert setup in (Path(__file__).parents[2] / "docs/install.md").read_text()
    if shell == "zsh":
        setup = f"bindkey -e; autoload compinit; compinit -u; {setup}"
    # Ctrl-A goes to the start, so that the line is written down and not run.
    keys = f"{setup}\nminicluster subm\t--name sh\tordered\twords.t\t\x01echo >{shell} \nexit\n"
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", shell, bare], stdin=terminal, stdout=terminal, stderr=terminal, **user
    ):
        os.close(terminal)
        with open(keyboard, "r+b", buffering=0) as screen, contextlib.suppress(OSError):
            screen.write(keys.encode())
            screen.read()  # Until the shell has gone.
    line = (user["cwd"] / shell).read_text()
    assert line == "minicluster submit --name shelled orderedwordcount words.txt\n"
