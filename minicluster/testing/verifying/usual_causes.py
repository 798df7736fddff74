"""What a difference under each condition usually means, and which lines of the job to suspect."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from minicluster.api.recording import Opened
from minicluster.testing.job_code import Line, short_path
from minicluster.testing.verifying import client_only, files, state
from minicluster.testing.verifying.comparing import Mismatch
from minicluster.testing.verifying.conditions import Trial
from minicluster.testing.verifying.outcomes import Outcome, VertexRun, code_of
from minicluster.testing.verifying.report import Cause
from minicluster.testing.verifying.suspects import first_lines, suspects

# What a task may do that no second run repeats, and what to do instead.
UNREPEATABLE = {
    "random": (
        "draws unseeded random values",
        "Draw from random.Random(ctx.task_index), or derive the value from the record.",
    ),
    "clock": ("reads the clock", "Read the time once where the DAG is built, and pass it in conf."),
    "place": (
        "uses its process, node or folder, or an object's address",
        "Tell tasks apart by ctx.task_index, and records by their content.",
    ),
}


class Case(NamedTuple):
    trial: Trial
    mismatch: Mismatch
    # Whose code to suspect: the vertices under the condition, or else around the difference.
    vertices: list[VertexRun]
    clean: Outcome

    @property
    def code(self) -> list[object]:
        return code_of(self.vertices)

    @property
    def whole_job(self) -> Case:
        return self._replace(vertices=self.clean.vertices)

    @property
    def at_the_difference(self) -> list[VertexRun]:
        """Its vertex in the varied run, and in the clean one."""
        first = self.mismatch.vertex
        return [first, *(v for v in self.clean.vertices if v.name == first.name)] if first else []

    def lines(self, *kinds: str) -> list[Line]:
        return [line for kind in kinds for line in suspects(self.code, kind)]

    def plugins(self, role: str) -> list[object]:
        return [each for vertex in self.vertices for each in vertex.plugins(role) if callable(each)]


def _not_idempotent(opened: Sequence[Opened]) -> Cause:
    return Cause(
        f"The task is not idempotent: it {opened[0].use} {short_path(opened[0].path)}, outside "
        "its sinks, so a retry or a second run finds what the first one left.",
        "Write results only to ctx.output(), which discards a failed attempt's, or overwrite a "
        "file named after ctx.task_index.",
        list(map(files.line_of, opened)),
    )


def _side_effects(case: Case) -> list[Opened]:
    return files.side_effects(case.vertices) or files.side_effects(case.clean.vertices)


def _repeat(case: Case) -> Cause:
    everyone = case.clean.vertices
    read = {opened.path for vertex in everyone for opened in vertex.opened if opened.use == "reads"}
    read_back = [opened for opened in files.side_effects(everyone) if opened.path in read]
    if read_back and read_back[0].use == "appends to":
        return _not_idempotent(read_back)
    if kinds := [kind for kind in UNREPEATABLE if case.lines(kind)]:
        deeds, cures = zip(*(UNREPEATABLE[kind] for kind in kinds), strict=True)
        what = f"The code {', or '.join(deeds)}, so no two attempts of a task agree."
        return Cause(what, " ".join(cures), case.lines(*kinds))
    if opened := read_back or _side_effects(case):
        return _not_idempotent(opened)
    return Cause(
        "The job is not deterministic. It may show an object's address, as a default repr does, "
        "or use randomness, the clock, a race, or state that it keeps outside its sinks.",
        "Make each task's output depend only on its input, conf and ctx.task_index.",
        first_lines(case.code),
    )


def _retry(case: Case) -> Cause:
    if case.mismatch.error and "Traceback" not in str(case.mismatch.error):
        return Cause(
            "The job does not recover, though no task raised an error. One of its plugins or "
            "tasks may wait for something that happens only once.",
            "Replay it, and read `minicluster history` for what was left waiting.",
        )
    if not case.lines("attempt") and (opened := _side_effects(case)):
        return _not_idempotent(opened)
    return Cause(
        "The task is not idempotent: a retry does not write what the first attempt wrote.",
        "Let nothing depend on ctx.attempt, or on what an earlier attempt did.",
        case.lines("attempt", "place"),
    )


def _combiner(case: Case) -> Cause:
    if not (combiners := case.plugins("combiner")):
        return Cause(
            "The reader counts on the combiner having run, or on its not having run. It may run "
            "any number of times, so the number and size of a key's values will vary.",
            "Fold the values in the reader as the combiner does, or remove the combiner.",
            first_lines(vertex.given.processor for vertex in case.at_the_difference),
        )
    return Cause(
        "The combiner changes the result. It runs zero, one or many times, also on its own "
        "results, so it must be associative and return a value like those it is given, and the "
        "reader must not count on it.",
        "Combine what adds up, such as (sum, count) for a mean, and finish in the reader.",
        first_lines(combiners),
    )


def _value_order(case: Case) -> Cause:
    processors = [vertex.given.processor for vertex in case.vertices]
    return Cause(
        "The code relies on value order. An edge sorts by key at most; on a cluster, values "
        "arrive in the order in which tasks happen to finish.",
        "Sort the values or use ScatterGather(sort_by=...), and break ties. If any of them will "
        "do, list the column under may_differ (--may-differ SINK.COLUMN).",
        suspects(processors, "order") or first_lines(processors),
    )


def _grouping(case: Case) -> Cause:
    if any(vertex.plugins("combiner") for vertex in case.vertices) and case.trial.has("spills"):
        return _combiner(case)
    return Cause(
        "The result depends on how records are grouped and ordered as they are written.",
        "Let a partitioner depend on nothing but the record.",
        first_lines(case.plugins("partitioner")),
    )


def _batches(case: Case) -> Cause:
    return Cause(
        "The code relies on where batches end. A large input comes in many batches, and one "
        "key's records can span several.",
        "Carry partial results from batch to batch, or read input.table().",
        case.lines("batches"),
    )


def _task_count(case: Case) -> Cause:
    return Cause(
        "The code relies on how its input is divided among tasks, which the engine decides from "
        "the size of the input and of the cluster.",
        "Send what belongs together through an edge under one key, or set the parallelism.",
        first_lines(vertex.given.processor for vertex in case.vertices),
    )


def _shared_state(case: Case) -> Cause:
    lines = state.changed(case.code)
    if not lines and (used := case.lines("registry")):
        return Cause(
            "State in ctx.registry passes between tasks, but only where they share a container.",
            "Keep in the registry only what any task would compute alike, and never change it.",
            used,
        )
    lines = lines or state.changed(case.whole_job.code) or case.whole_job.lines("settings")
    if not lines and (used := case.whole_job.lines("writing")):
        return Cause(
            "A file that a task leaves in its container's folder is found by the next task there, "
            "and by no other.",
            "Pass data between tasks along edges. For scratch files, use the tempfile module.",
            used + case.lines("files"),
        )
    return Cause(
        "State outlives its task: in a module global, class attribute, default argument, closure "
        "or cache, or as a setting of the process. Only the next task in that container finds it.",
        "Keep state inside the processor's call, and pass data between tasks along edges.",
        lines
        or state.mentioned(case.code)
        or case.lines("random", "place")
        or first_lines(case.code),
    )


def _hash_seed(case: Case) -> Cause:
    if case.mismatch.error and re.search("ModuleNotFound|ImportError", str(case.mismatch.error)):
        return client_only.of_a_failure(case.mismatch.error, case.vertices)
    if lines := suspects(case.plugins("partitioner"), "hash"):
        return Cause(
            "The partitioner uses hash(), which differs between processes, so equal keys go to "
            "different tasks.",
            "Leave the partitioner out, or use zlib.crc32(key.encode()) % n.",
            lines,
        )
    if not (lines := case.lines("hash") or case.lines("set")) and case.lines(*UNREPEATABLE):
        return _repeat(case)  # Forked containers had the same addresses, or the same dice.
    return Cause(
        "The code depends on the hash seed, through hash() or the order of a set. Each process "
        "has its own.",
        "Use zlib.crc32 or hashlib in place of hash(), and sorted() on a set.",
        lines,
    )


def _clock(case: Case) -> Cause:
    return Cause(
        "The code reads the clock, so tasks and retries on either side of midnight disagree.",
        UNREPEATABLE["clock"][1],
        case.lines("clock"),
    )


def _host(case: Case) -> Cause:
    return Cause(
        "The code uses the host name, which is the same for all tasks only on one machine.",
        UNREPEATABLE["place"][1],
        case.lines("host"),
    )


def _environment(case: Case) -> Cause:
    if not case.lines("environment") and (lines := case.lines("zone", "clock")):
        return Cause(
            "The code uses your time zone. Other machines may have another.",
            "Name the zone, as in datetime.fromtimestamp(seconds, UTC).",
            lines,
        )
    return Cause(
        "The code reads an environment variable that it inherits from you. Other machines will "
        "not have it.",
        "Pass it with dag.vertex(..., env={...}), or in conf.",
        case.lines("environment"),
    )


def _local(case: Case) -> Cause:
    if case.mismatch.error:
        return Cause(
            "Only local mode is affected. There, tasks share your process and its directory.",
            "Open shipped files in ctx.work_dir, and read the vertex's env from ctx.env.",
        )
    return client_only.of_a_difference(case.vertices)


# Of conditions that show it only together, the first of these is the telling one.
BY_CONDITION: dict[str, Callable[[Case], Cause]] = {
    "repeat": _repeat,
    "partitioner": _grouping,
    "fresh-interpreter": _hash_seed,
    "one-container": _shared_state,
    "one-container-twice": _shared_state,
    "value-order-reversed": _value_order,
    "value-order-shuffled": _value_order,
    "combiner-never": _combiner,
    "combiner-many": _combiner,
    "spills": _grouping,
    "small-batches": _batches,
    "retry": _retry,
    "faults": _retry,
    "later": _clock,
    "other-host": _host,
    "bare-environment": _environment,
    "local": _local,
    "one-task": _task_count,
    "more-tasks": _task_count,
}
