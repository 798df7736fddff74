"""What a failing test shows of the DAGs that it ran: attempts, their prints, and the logs."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from minicluster.api.errors import DAGFailed
from minicluster.cli.output import printable
from minicluster.journal.file import read_journal
from minicluster.journal.history import Attempt, DagHistory, dag_histories
from minicluster.journal.logs import attempt_output
from minicluster.journal.words import count

if TYPE_CHECKING:
    from minicluster.rpc.resource_manager_pb2 import ApplicationReport

_DAGS_SHOWN = 3
_ATTEMPTS_SHOWN = 12  # Of each vertex.
_ATTEMPTS_READ = 200
_PRINTED_BYTES = 4000


def sections(
    error: BaseException, applications: Sequence[ApplicationReport], keep_in: Path | None
) -> list[tuple[str, str]]:
    """Titles and texts. History is pruned as tests go on, so the logs are copied to `keep_in`."""
    folders = {application.id: application.history_dir for application in applications}
    if isinstance(error, DAGFailed):
        folders[error.result.app_id] = error.result.history_dir
    dags = [
        (app_id, folder, history)
        for app_id, folder in folders.items()
        for history in dag_histories(read_journal(folder).records).values()
    ]
    found = []
    for app_id, folder, history in dags[-_DAGS_SHOWN:]:
        lines = list(_describe(history, folder))
        if Path(folder, "logs").is_dir():
            lines.append(f"Logs are kept in {_kept(folder, keep_in and keep_in / app_id)}/logs")
            lines.append(f"More: minicluster logs {app_id}")
        title = f"minicluster: DAG {history.name!r} {history.state}"
        found.append((title, printable("\n".join(lines))))
    return found


def _kept(folder: str, copy: Path | None) -> Path:
    if copy:
        with contextlib.suppress(OSError):
            return shutil.copytree(folder, copy, dirs_exist_ok=True)
    return Path(folder)


def _describe(history: DagHistory, folder: str) -> Iterator[str]:
    for name, vertex in history.vertices.items():
        yield f"{name}: {vertex.state}, {count(vertex.parallelism or 0, 'task')}"
        # Attempts that did not succeed are the likeliest to matter.
        attempts = sorted(vertex.attempts, key=lambda attempt: attempt.state == "SUCCEEDED")
        prints = [(attempt, _prints(attempt, folder)) for attempt in attempts[:_ATTEMPTS_READ]]
        telling = [(a, lines) for a, lines in prints if lines or a.state != "SUCCEEDED"]
        previous: list[str] = []
        for attempt, lines in telling[:_ATTEMPTS_SHOWN]:
            place = f" on {attempt.node}" if attempt.node else ""
            cause = f" ({attempt.cause})" if attempt.cause else ""
            same = ", and printed the same" if lines and lines == previous else ""
            what = f"task {attempt.task}, attempt {attempt.number}{place}"
            yield f"  {what}: {attempt.state}{cause}{same}"
            yield from () if same else lines
            previous = lines
        if len(telling) > _ATTEMPTS_SHOWN:
            yield f"  and {count(len(telling) - _ATTEMPTS_SHOWN, 'more attempt')}"


def _prints(attempt: Attempt, folder: str) -> list[str]:
    return [
        f"    {stream}| {line}"
        for stream, text in attempt_output(folder, attempt, _PRINTED_BYTES).items()
        for line in text.splitlines()
    ]
