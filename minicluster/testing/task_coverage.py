"""Add the lines that ran in containers to this process's coverage measurement.

The containers' side is `minicluster.api.measuring`.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from minicluster.api.config.testing import COVERAGE_VARIABLE

if TYPE_CHECKING:
    from coverage import Coverage


@contextlib.contextmanager
def including_tasks(measurement: Coverage) -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory(prefix="minicluster-coverage-") as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        wanted = {"folder": folder, "branch": bool(measurement.get_option("run:branch"))}
        patch.setenv(COVERAGE_VARIABLE, json.dumps(wanted))
        yield
        _merge(measurement, list(Path(folder).glob("*.json")), bool(wanted["branch"]))


def _merge(measurement: Coverage, reports: list[Path], branch: bool) -> None:
    if not reports:
        return
    executed: defaultdict[tuple[str, str], set[Any]] = defaultdict(set)
    for report in reports:
        for path, digest, steps in json.loads(report.read_bytes()):
            executed[path, digest].update(map(tuple, steps) if branch else steps)
    data = measurement.get_data()
    # Only these, so that the user's source, include and omit settings hold for tasks too.
    measured = data.measured_files()
    for (path, digest), steps in executed.items():
        if original := _original(path, digest, measured):
            (data.add_arcs if branch else data.add_lines)({original: steps})


def _original(path: str, digest: str, measured: Iterable[str]) -> str | None:
    """A container runs a copy of a shipped module, with the same content and package names."""
    twins = [
        candidate
        for candidate in measured
        if os.path.basename(candidate) == os.path.basename(path)
        and os.path.isfile(candidate)
        and hashlib.sha256(Path(candidate).read_bytes()).hexdigest() == digest
    ]
    return max(twins, key=lambda twin: len({*Path(twin).parts} & {*Path(path).parts}), default=None)
