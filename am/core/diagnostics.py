"""What users read when a DAG fails: their own traceback first, then who failed and where."""

from __future__ import annotations

from am.core.model import Attempt, Task
from minicluster.api.config import master
from minicluster.journal.words import count, gist
from minicluster.rpc.journal_pb2 import FAILED, Cause


def name_task(task: Task) -> str:
    return f"task {task.index} of vertex {task.vertex.name!r}"


def task_failure(task: Task) -> str:
    failures = [attempt for attempt in task.attempts if attempt.state == FAILED]
    last = failures[-1] if failures else task.attempts[-1]
    summary = f"{_capitalised(name_task(task))} failed after {count(len(task.attempts), 'attempt')}"
    if not failures:
        summary += f", the most that {master.MAX_ATTEMPTS.name} allows"
    lines = [last.diagnostics.rstrip(), "", summary + ":"]
    for attempt in task.attempts[-10:]:
        place = f" on {attempt.node}" if attempt.node else ""
        line = f"  attempt {attempt.number}{place}: {Cause.Name(attempt.cause)}"
        if (why := gist(attempt.diagnostics)) != gist(last.diagnostics):
            line += f": {why}"
        lines.append(line)
    return "\n".join(lines).lstrip()


def rerun_after_commit(lost: Attempt) -> str:
    return (
        f"{lost.diagnostics}\n{_capitalised(name_task(lost.task))} has to run again, but its "
        f"output has been committed. Set {master.COMMIT_ON_DAG_SUCCESS.name} to true, so that "
        "nothing is committed before the whole DAG has succeeded."
    )


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
