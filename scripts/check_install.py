"""Install minicluster into a clean environment outside the checkout, and use it as a newcomer.

Needs only the standard library. Run by root, it uses the installation as `nobody`.
"""

import argparse
import json
import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
import zipfile
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
PACKAGES = ("minicluster", "am", "task_runtime", "shuffle_handler")
LOWEST_PYTEST = "pytest==7.4"
TEST = """\
from minicluster.examples import wordcount

def test_counts(mini_client, tmp_path):
    (tmp_path / "in").write_text("a b b")
    mini_client.run(wordcount.build(str(tmp_path / "in"), str(tmp_path / "out"), 1))
    assert sorted((tmp_path / "out/part-00000").read_text().splitlines()) == ["a\\t1", "b\\t2"]
"""


def expect(holds, problem):
    if not holds:
        sys.exit(f"FAILED: {problem}")


def run(*command, status=0, **options):
    """What the command printed: its output if it should succeed, else its errors."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, timeout=900, **options)
    expect(
        done.returncode == status,
        f"`{shlex.join(words)}` exited with {done.returncode}.\n{done.stdout}{done.stderr}",
    )
    return done.stderr if status else done.stdout


def build_wheel(pip, scratch):
    """From a copy of the files that git does not ignore, so that the checkout stays clean."""
    listing = run("git", "ls-files", "-z", "-c", "-o", "--exclude-standard", cwd=CHECKOUT)
    sources = [name for name in listing.split("\0") if (CHECKOUT / name).is_file()]
    for name in sources:
        (scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, scratch / "source" / name)
    run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, scratch / "source")
    shutil.rmtree(scratch / "source")
    (wheel,) = scratch.glob("*.whl")

    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())
    metadata = {name for name in held if ".dist-info/" in name}
    expect(any(name.endswith("/LICENSE") for name in metadata), "The wheel has no licence.")
    wanted = {name for name in sources if name.partition("/")[0] in PACKAGES}
    wanted |= {f"{package}/py.typed" for package in PACKAGES}
    expect(wanted <= held, f"The wheel lacks {sorted(wanted - held)}.")
    expect(held <= wanted | metadata, f"The wheel has stray {sorted(held - wanted - metadata)}.")
    return wheel


def lowest_versions():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    return [dependency.replace(">=", "==") for dependency in project["dependencies"]]


class Newcomer:
    """Runs commands in an empty home, with only the environment's programs and the system's."""

    def __init__(self, environment, home):
        self.home = home
        home.mkdir()
        variables = {"HOME": str(home), "PATH": f"{environment}/bin:{os.defpath}"}
        self._options = {"cwd": home, "env": variables}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __call__(self, line, status=0):
        return run(*shlex.split(line), status=status, **self._options)


def check_main_job(user):
    text = (CHECKOUT / "LICENSE").read_text()
    (user.home / "text").write_text(text)
    user("minicluster submit orderedwordcount text counts 4")
    rows = [line.split("\t") for line in (user.home / "counts/part-00000").read_text().splitlines()]
    counts = [int(count) for _, count in rows]
    expect({word: int(count) for word, count in rows} == Counter(text.split()), "Wrong counts.")
    expect(counts == sorted(counts), "The counts are out of order.")


def check_web_ui(user):
    link = user("minicluster ui --no-browser").strip()
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    with browser.open(link, timeout=30) as answer:
        page, root = answer.read().decode(), answer.url
    for asset in (CHECKOUT / "minicluster/web/static").iterdir():
        inlined = asset.name == "index.html" or asset.read_text() in page
        expect(inlined, f"The web UI's page lacks {asset.name}.")
    (application,) = json.loads(user("minicluster apps --json"))
    with browser.open(f"{root}api/apps/{application['id']}", timeout=30) as answer:
        expect("SUCCEEDED" in answer.read().decode(), "The web UI does not show the job.")


def check_missing_extras(user):
    refusal = user("minicluster submit --ray 127.0.0.1:1 wordcount text more", status=2)
    expect("[ray]" in refusal, f"The refusal does not name the extra: {refusal}")
    refusal = user("minicluster submit wordcount madeup://bucket/text more", status=2)
    expect("install fsspec" in refusal, f"The refusal does not name the package: {refusal}")


def check_pytest_plugin(user):
    (user.home / "test_counts.py").write_text(TEST)
    expect("1 passed" in user("pytest -q -W error"), "The test did not run.")


def check(options, scratch):
    environment = scratch / "environment"
    run(options.python, "-m", "venv", environment)
    pip = (environment / "bin/python", "-m", "pip")
    user = Newcomer(environment, scratch / "home")
    try:
        print(user("python --version").strip())
    except PermissionError:
        sys.exit(f"Only root can run {options.python}. Give another with --python.")

    source = f"git+{CHECKOUT.as_uri()}" if options.git else build_wheel(pip, scratch)
    run(*pip, "install", source, *(lowest_versions() if options.lowest else ()))
    print(*re.findall(r"\S+==\S+", run(*pip, "list", "--format=freeze")))

    user("minicluster start")
    try:
        for step in (check_main_job, check_web_ui, check_missing_extras):
            step(user)
    finally:
        user("minicluster stop")
    # Only now, to show that nothing else needs it.
    run(*pip, "install", LOWEST_PYTEST if options.lowest else "pytest")
    check_pytest_plugin(user)
    print("The main job, the web UI and the pytest plugin work.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--lowest", action="store_true", help="use dependencies' lower bounds")
    parser.add_argument("--git", action="store_true", help="install the last commit, not a wheel")
    options = parser.parse_args()
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="minicluster-install-") as scratch:
        os.chmod(scratch, 0o755)
        check(options, Path(scratch))


if __name__ == "__main__":
    main()
