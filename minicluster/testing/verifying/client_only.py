"""Explain what a job finds in its client's process, or leaves there, only in local mode."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from minicluster.testing.verifying import state
from minicluster.testing.verifying.outcomes import Outcome, VertexRun, code_of
from minicluster.testing.verifying.report import Cause, Hazard
from minicluster.testing.verifying.suspects import first_lines, suspects


def of_a_failure(error: Exception | None, vertices: Sequence[VertexRun]) -> Cause:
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
    return of_a_difference(vertices)


def of_a_difference(vertices: Sequence[VertexRun]) -> Cause:
    code = code_of(vertices)
    if lines := state.set_by_the_client(code):
        return Cause(
            "A module global is set at run time, in your process. In local mode tasks see that; a "
            "container imports the module anew.",
            "Pass the value in conf or in the processor itself, or set it inside the task.",
            lines,
        )
    files, variables = suspects(code, "files"), suspects(code, "environment")
    if files and not variables:
        return Cause(
            "The code looks for a file that was not shipped. In local mode a task runs in your "
            "directory and finds it; in a container it does not.",
            "Pass the file to dag.ship(), and open it in ctx.work_dir.",
            files,
        )
    return Cause(
        "The task needs something that only your process has: an environment variable or module "
        "global that was set at run time, or a file that was not shipped.",
        "Pass values in conf, env or the processor itself, and files with dag.ship().",
        variables + files or state.mentioned(code) or first_lines(code),
    )


def lost_results(clean: Outcome) -> Iterator[tuple[Hazard, bool]]:
    """What tasks gather in variables, and whether other code is known to want it."""
    code = {vertex: vertex.code + vertex.ports for vertex in clean.vertices}
    for name, lines, readers in state.only_collected(chain(*code.values())):
        vertex = next(vertex for vertex in code if lines[0] in state.changed(code[vertex]))
        cause = Cause(
            f"Tasks add to {name}, which no task reads. Each container changes a copy of its own, "
            "so your process never sees what they gathered.",
            "Write it to a sink, such as a CollectSink, or count it with ctx.counter().",
            lines + readers,
        )
        yield (
            Hazard(vertex, "leaves results in a variable, where they are lost", cause),
            bool(readers),
        )
