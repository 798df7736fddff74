"""Measure an attempt's line coverage for `pytest --cov`. `minicluster.testing` gathers it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def measuring(wanted: str) -> Iterator[None]:
    """The data is saved on leaving, since the container may be killed once it has reported."""
    import coverage

    options = json.loads(wanted)
    measurement = coverage.Coverage(
        data_file=None,
        config_file=False,
        branch=options["branch"],
        include=["*"],  # The job may be an installed package.
    )
    measurement.start()
    try:
        yield
    finally:
        measurement.stop()
        with warnings.catch_warnings(action="ignore"):
            data = measurement.get_data()
        steps = data.arcs if options["branch"] else data.lines
        files = [(f, _digest(f), steps(f)) for f in data.measured_files() if os.path.isfile(f)]
        report = Path(options["folder"], os.urandom(8).hex())
        with contextlib.suppress(FileNotFoundError):  # A detached job has outlived its tests.
            report.write_text(json.dumps(files))
            report.rename(report.with_suffix(".json"))


@functools.cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
