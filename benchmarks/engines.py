"""Run one benchmark once, on minicluster or on a peer, and see that its answer is right."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import isolated_ray
from benchmarks.model import FIGURES_FILE, Benchmark, BenchmarkFailed, Figures

OURS = "minicluster"
_LIMIT_SECONDS = 600


@dataclass(frozen=True)
class Alone:
    """Our own data and checks."""

    data: Path
    scale: float

    def prepare(self, benchmark: Benchmark) -> None:
        if benchmark.dataset and not (done := self.folder(benchmark) / "_SUCCESS").exists():
            benchmark.dataset.generate(done.parent, self.scale)
            done.touch()

    def folder(self, benchmark: Benchmark) -> Path:
        name = f"{benchmark.dataset.name}-at-{self.scale:g}" if benchmark.dataset else ""
        return self.data / name

    def check(self, benchmark: Benchmark, out: Path) -> None:
        if benchmark.dataset:
            benchmark.dataset.check(self.folder(benchmark), out)


@dataclass(frozen=True)
class Peers:
    """The data, the verifier and the engines of a folder that holds `peers.py`."""

    home: Path
    data: Path
    scale: float

    def prepare(self, benchmark: Benchmark) -> None:
        if benchmark.dataset:
            self._call("generate", benchmark.name, self.data, "--scale", self.scale)

    def folder(self, benchmark: Benchmark) -> Path:
        return self.data / (benchmark.dataset.name if benchmark.dataset else "")

    def check(self, benchmark: Benchmark, out: Path) -> None:
        self._call("verify", benchmark.name, self.data, out)

    def run(self, peer: str, benchmark: Benchmark) -> Figures:
        report = json.loads(self._call("run", peer, benchmark.name, "--data", self.data))
        if report["status"] != "ok":
            raise BenchmarkFailed(report["status"])
        return {m.name: report[m.name] for m in benchmark.metrics if m.name in report}

    def _call(self, *arguments: object) -> str:
        command = [sys.executable, str(self.home / "peers.py"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkFailed(f"peers.py {arguments[0]} failed: {done.stdout}{done.stderr}")
        return done.stdout


def run_ours(
    group: str, benchmark: Benchmark, setting: Alone | Peers, rivals: Sequence[str]
) -> Figures:
    parent = isolated_ray.SHORT_FOLDER if "ray" in rivals else None
    with tempfile.TemporaryDirectory(prefix="mc", dir=parent) as folder:
        scratch = Path(folder)
        outputs = scratch / "outputs"
        outputs.mkdir()
        arguments = [group, benchmark.name, str(setting.folder(benchmark)), str(outputs)]
        figures = _drive([*arguments, str(setting.scale)], rivals, scratch)
        written = sorted(outputs.iterdir())
        if benchmark.dataset and not written:
            raise BenchmarkFailed("It wrote no output.")
        for out in written:
            setting.check(benchmark, out)
    return {name: figures[name] for name, _ in benchmark.metrics if name in figures}


def _drive(arguments: list[str], rivals: Sequence[str], scratch: Path) -> Figures:
    root = Path(__file__).resolve().parent.parent
    env = dict(os.environ, PYTHONPATH=str(root))
    wrap: Callable[[list[str]], list[str]] = list
    if "ray" in rivals:
        if obstacle := isolated_ray.obstacle():
            raise BenchmarkFailed(obstacle)
        env, wrap = isolated_ray.environment(scratch), isolated_ray.isolated
    env["MINICLUSTER_HOME"] = str(scratch / "home")
    log = scratch / "driver.log"
    with log.open("w") as output:
        launched = time.monotonic()
        command = [sys.executable, "-m", "benchmarks.driver", *arguments, str(launched), *rivals]
        with subprocess.Popen(
            wrap(command), cwd=scratch, env=env, stdout=output, stderr=output
        ) as driver:
            # A wait with a timeout polls, which would add to the time.
            watchdog = threading.Timer(_LIMIT_SECONDS, driver.kill)
            watchdog.start()
            try:
                status = driver.wait()
                wall_s = time.monotonic() - launched
            finally:
                watchdog.cancel()
    if status:
        raise BenchmarkFailed(
            f"It ended with status {status} after {wall_s:.0f} s.\n{log.read_text()[-4000:]}"
        )
    figures: Figures = json.loads((scratch / FIGURES_FILE).read_text())
    return figures | {"wall_s": wall_s}
