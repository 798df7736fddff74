"""Measure a container's line coverage for `pytest --cov`. `minicluster.testing` gathers it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import warnings
from pathlib import Path

import coverage


class Measurement:
    """Of this thread and those started from now on. `wanted` is the value of `COVERAGE`."""

    def __init__(self, wanted: str) -> None:
        options = json.loads(wanted)
        self._branch = options["branch"]
        self._report = Path(options["folder"], os.urandom(8).hex())
        self._coverage = coverage.Coverage(
            data_file=None,
            config_file=False,
            branch=self._branch,
            include=["*"],  # The job may be an installed package.
        )
        self._coverage.start()

    def save(self) -> None:
        """Call it before reporting an end, since the container may be killed right after."""
        with warnings.catch_warnings(action="ignore"):
            data = self._coverage.get_data()
        steps = data.arcs if self._branch else data.lines
        files = [(f, _digest(f), steps(f)) for f in data.measured_files() if os.path.isfile(f)]
        with contextlib.suppress(FileNotFoundError):  # A detached job has outlived its tests.
            self._report.write_text(json.dumps(files))
            self._report.rename(self._report.with_suffix(".json"))

    def close(self) -> None:
        self._coverage.stop()
        self.save()


@functools.cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
