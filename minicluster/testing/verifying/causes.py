"""The likely cause of a difference, from the condition that shows it and from the job's code."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from minicluster.api.recording import Opened
from minicluster.testing.job_code import Line, first_line, short_path, suspects
from minicluster.testing.verifying.comparing import Mismatch
from minicluster.testing.verifying.conditions import Condition, Trial
from minicluster.testing.verifying.outcomes import Outcome, VertexRun


class Cause(NamedTuple):
    what: str
    cure: str
    lines: Sequence[Line] = ()


class _Case(NamedTuple):
    trial: Trial
    mismatch: Mismatch
    # Whose code to suspect: the vertices under the condition, or else around the difference.
    vertices: list[VertexRun]
    clean: Outcome

    def lines(self, *kinds: str) -> list[Line]:
        code = [each for vertex in self.vertices for each in vertex.code]
        return [line for kind in kinds for line in suspects(code, kind)]

    def plugins(self, role: str) -> list[object]:
        return [each for vertex in self.vertices for each in vertex.plugins(role) if callable(each)]


def diagnose(trial: Trial, mismatch: Mismatch, clean: Outcome) -> Cause:
    names = {step.vertex for step in trial.steps if isinstance(step, Condition) and step.vertex}
    producers: set[str] = set()
    if not names and (first := mismatch.vertex):
        # What a partitioner does shows only in the next vertex.
        producers = {member.name for edge in first.edges_in for member in edge.source.members}
        names = {first.name}
    vertices = [vertex for vertex in clean.vertices if vertex.name in names or not names]
    vertices += [v for v in clean.vertices if v.name in producers and v.plugins("partitioner")]
    # Of conditions that show it only together, the first of these is the telling one.
    explain = next(each for name, each in _BY_CONDITION.items() if name in trial.names)
    return explain(_Case(trial, mismatch, vertices, clean))


def side_effects(vertices: Iterable[VertexRun]) -> list[Opened]:
    """Appending first, since that is the likeliest to do harm."""
    changes = (opened for vertex in vertices for opened in vertex.opened if opened.use != "reads")
    return sorted(changes, key=lambda opened: opened.use == "writes")


def _not_idempotent(opened: Sequence[Opened]) -> Cause:
    return Cause(
        f"The task is not idempotent: it {opened[0].use} {short_path(opened[0].path)}, outside "
        "its sinks, so a retry or a second run finds what the first one left.",
        "Write results only to ctx.output(), which discards a failed attempt's, or overwrite a "
        "file named after ctx.task_index.",
        list(dict.fromkeys(Line(each.code, each.line) for each in opened)),
    )


def _repeat(case: _Case) -> Cause:
    everyone = case.clean.vertices
    read = {opened.path for vertex in everyone for opened in vertex.opened if opened.use == "reads"}
    if read_back := [opened for opened in side_effects(everyone) if opened.path in read]:
        return _not_idempotent(read_back)
    if lines := case.lines("random"):
        return Cause(
            "The code draws unseeded random values, so no two attempts of a task agree.",
            "Draw from random.Random(ctx.task_index), or derive the value from the record.",
            lines,
        )
    if lines := case.lines("clock"):
        return Cause(
            "The code reads the clock, so its result depends on the time at which a task runs.",
            "Read the time once where the DAG is built, and pass it in conf.",
            lines,
        )
    if opened := side_effects(case.vertices) or side_effects(case.clean.vertices):
        return _not_idempotent(opened)
    return Cause(
        "The job is not deterministic. It may use unseeded randomness, the clock, a race, the "
        "process or node that runs a task, or state that it keeps outside its sinks.",
        "Make each task's output depend only on its input, conf and ctx.task_index.",
        case.lines("place"),
    )


def _retry(case: _Case) -> Cause:
    if case.mismatch.error and "Traceback" not in str(case.mismatch.error):
        return Cause(
            "The job does not recover, though no task raised an error. One of its plugins or "
            "tasks may wait for something that happens only once.",
            "Replay it, and read `minicluster history` for what was left waiting.",
        )
    if opened := side_effects(case.vertices) or side_effects(case.clean.vertices):
        return _not_idempotent(opened)
    return Cause(
        "The task is not idempotent: a retry does not write what the first attempt wrote.",
        "Let nothing depend on ctx.attempt, or on what an earlier attempt did.",
        case.lines("attempt", "place"),
    )


def _combiner(case: _Case) -> Cause:
    if not (combiners := case.plugins("combiner")):
        return Cause(
            "The reader counts on the combiner having run, or on its not having run. It may run "
            "any number of times, so the number and size of a key's values will vary.",
            "Fold the values in the reader as the combiner does, or remove the combiner.",
        )
    return Cause(
        "The combiner changes the result. It runs zero, one or many times, also on its own "
        "results, so it must be associative and return a value like those it is given, and the "
        "reader must not count on it.",
        "Combine what adds up, such as (sum, count) for a mean, and finish in the reader.",
        [line for combiner in combiners for line in first_line(combiner)],
    )


def _value_order(case: _Case) -> Cause:
    return Cause(
        "The code relies on value order. An edge sorts by key at most; on a cluster, values "
        "arrive in the order in which tasks happen to finish.",
        "Sort the values or use ScatterGather(sort_by=...), and break ties. If any of them will "
        "do, list the column under may_differ (--may-differ SINK.COLUMN).",
        [line for v in case.vertices for line in suspects([v.given.processor], "order")],
    )


def _spills(case: _Case) -> Cause:
    if any(vertex.plugins("combiner") for vertex in case.vertices):
        return _combiner(case)
    return Cause(
        "The result depends on how records are grouped as they are written, which spills change.",
        "Let a partitioner depend on nothing but the record.",
        [line for each in case.plugins("partitioner") for line in first_line(each)],
    )


def _batches(case: _Case) -> Cause:
    return Cause(
        "The code relies on where batches end. A large input comes in many batches, and one "
        "key's records can span several.",
        "Carry partial results from batch to batch, or read input.table().",
        case.lines("batches"),
    )


def _task_count(case: _Case) -> Cause:
    return Cause(
        "The code relies on how its input is divided among tasks, which the engine decides from "
        "the size of the input and of the cluster.",
        "Send what belongs together through an edge under one key, or set the parallelism.",
        [line for vertex in case.vertices for line in first_line(vertex.given.processor)],
    )


def _shared_state(case: _Case) -> Cause:
    if not (lines := case.lines("global")) and (used := case.lines("registry")):
        return Cause(
            "State in ctx.registry passes between tasks, but only where they share a container.",
            "Keep in the registry only what any task would compute alike, and never change it.",
            used,
        )
    if not lines and (used := case.lines("files")):
        return Cause(
            "A file that a task leaves in its container's folder is found by the next task there.",
            "Use the tempfile module, or overwrite the file at the start of each task.",
            used,
        )
    return Cause(
        "State in a module global, class attribute or closure passes from task to task, but only "
        "where they share a container process.",
        "Keep state inside the processor's call, and pass data between tasks along edges.",
        lines or case._replace(vertices=case.clean.vertices).lines("global", "random"),
    )


def _hash_seed(case: _Case) -> Cause:
    if case.mismatch.error and re.search("ModuleNotFound|ImportError", str(case.mismatch.error)):
        return not_on_the_cluster(case.mismatch.error)
    if lines := suspects(case.plugins("partitioner"), "hash"):
        return Cause(
            "The partitioner uses hash(), which differs between processes, so equal keys go to "
            "different tasks.",
            "Leave the partitioner out, or use zlib.crc32(key.encode()) % n.",
            lines,
        )
    return Cause(
        "The code depends on the hash seed, through hash() or the order of a set. Each process "
        "has its own.",
        "Use zlib.crc32 or hashlib in place of hash(), and sorted() on a set.",
        case.lines("hash") or case.lines("set"),
    )


def _environment(case: _Case) -> Cause:
    return Cause(
        "The code reads an environment variable that it inherits from you. Other machines will "
        "not have it.",
        "Pass it with dag.vertex(..., env={...}), or in conf.",
        case.lines("environment"),
    )


def _local(case: _Case) -> Cause:
    if case.mismatch.error:
        return Cause(
            "Only local mode is affected. There, tasks share your process and its directory.",
            "Open shipped files in ctx.work_dir, and read the vertex's env from ctx.env.",
        )
    if lines := case.lines("files"):
        return Cause(
            "The code looks for a file that was not shipped. In local mode a task runs in your "
            "directory and finds it; in a container it does not.",
            "Pass the file to dag.ship(), and open it in ctx.work_dir.",
            lines,
        )
    return Cause(
        "In local mode tasks see your process: module globals and environment variables that "
        "were set at run time. In a container they do not.",
        "Pass values in conf, env or the processor itself.",
        case.lines("environment", "global")
        or [line for vertex in case.vertices for line in first_line(vertex.given.processor)],
    )


def not_on_the_cluster(error: Exception | None) -> Cause:
    """For a job that fails on the cluster, and passes in local mode."""
    text = str(error)
    if file := re.search(r"FileNotFoundError: [^'\n]*'([^'\n]+)'", text):
        name = os.path.basename(file[1])
        # A full path is that of the node's copy of the job's code.
        path = name if os.path.isabs(file[1]) else file[1]
        return Cause(
            f"The file {path} was not shipped. A task runs in its container's folder.",
            f"Add dag.ship({path!r}), and open {name!r} in ctx.work_dir.",
        )
    if module := re.search(r"No module named '([^'\n]+)'", text):
        return Cause(
            f"The module {module[1]} was not shipped. Only imports that the job's code spells out "
            "are found by themselves.",
            "Import it at the top of the job, or pass its file or folder to dag.ship().",
        )
    if re.search(r"MemoryError|\bmemory_mb\b", text):
        return Cause(
            "The task needs more memory than its container has. Local mode sets no limit.",
            "Hold less at once, or raise the vertex's memory_mb.",
        )
    return Cause(
        "The task needs something that only your process has: a file that was not shipped, or a "
        "module global or environment variable that was set at run time.",
        "Pass values in conf, env or the processor itself, and files with dag.ship().",
    )


def unshipped(opened: Opened) -> Cause:
    path = short_path(opened.path)
    return Cause(
        f"The file {path} was not shipped. It is found here only because all nodes share one disk.",
        f"Add dag.ship({path!r}), and open {os.path.basename(path)!r} in ctx.work_dir.",
        [Line(opened.code, opened.line)],
    )


_BY_CONDITION: dict[str, Callable[[_Case], Cause]] = {
    "repeat": _repeat,
    "fresh-interpreter": _hash_seed,
    "one-container": _shared_state,
    "value-order-reversed": _value_order,
    "value-order-shuffled": _value_order,
    "combiner-never": _combiner,
    "combiner-many": _combiner,
    "spills": _spills,
    "small-batches": _batches,
    "retry": _retry,
    "faults": _retry,
    "bare-environment": _environment,
    "local": _local,
    "one-task": _task_count,
    "more-tasks": _task_count,
}
