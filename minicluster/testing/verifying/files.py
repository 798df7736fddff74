"""Judge the files that tasks opened outside their containers, which other machines lack."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from minicluster.api.recording import Opened
from minicluster.api.sources import ListSource
from minicluster.launch.layout import home
from minicluster.testing.job_code import Line, functions, short_path
from minicluster.testing.verifying.outcomes import Outcome, VertexRun
from minicluster.testing.verifying.report import Cause, Hazard
from minicluster.testing.verifying.suspects import words_by_line

# Not all of /usr: container images keep applications in /usr/src.
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share")
_ON_EVERY_MACHINE = (*_SYSTEM, sys.prefix, sys.base_prefix)
_READING = ("reads", "imports")
_UNSEEN = "Other machines will not see it, and a failed attempt leaves it behind."
_SHIP_IT = "Other machines have it only on shared storage; otherwise use dag.ship()."
_RISKS = {
    "reads": _SHIP_IT,
    "imports": _SHIP_IT,
    "writes": _UNSEEN,
    "replaces": _UNSEEN,
    "appends to": "That is not idempotent: a retry appends again.",
}


def side_effects(vertices: Iterable[VertexRun]) -> list[Opened]:
    """Appending first, since that is the likeliest to do harm."""
    changes = (each for vertex in vertices for each in vertex.opened if each.use not in _READING)
    return sorted(changes, key=lambda opened: opened.use != "appends to")


def line_of(opened: Opened) -> Line:
    return Line(opened.code, opened.line)


def unshipped(clean: Outcome, arguments: Iterable[object]) -> Iterator[Hazard]:
    """Files beside the job's code."""
    shared = _shared(clean, arguments)
    for vertex, opened in _outside(clean):
        is_beside_the_code = _is_under(opened.path, [os.path.dirname(opened.code)])
        if opened.use in _READING and is_beside_the_code and not _is_under(opened.path, shared):
            path, name = short_path(opened.path), os.path.basename(opened.path)
            then = f"open {name!r} in ctx.work_dir" if opened.use == "reads" else "import it"
            cause = Cause(
                f"The file {path} was not shipped. It is found here only because all nodes share "
                "one disk.",
                f"Add dag.ship({path!r}), and {then}.",
                [line_of(opened)],
            )
            yield Hazard(vertex, "reads a file that only this machine has", cause)


def handed_over(clean: Outcome, arguments: Iterable[object]) -> Iterator[Hazard]:
    """Files that a vertex reads and only another can write. One that it can make is a cache."""
    shared = [*_shared(clean, arguments), *_SYSTEM]
    written = {each.path: each for each in side_effects(clean.vertices)}
    for vertex in clean.vertices:
        for read in vertex.opened:
            if read.use == "reads" and (write := written.get(read.path)):
                own = {each.path for each in side_effects([vertex])}
                if not (
                    read.path in own or _has_line(vertex, write) or _is_under(read.path, shared)
                ):
                    cause = Cause(
                        f"Tasks pass data through {short_path(read.path)}. That works here only "
                        "because all nodes share one disk.",
                        "Send it along an edge, such as a Broadcast. If the path is on shared "
                        "storage, pass it in conf.",
                        [line_of(write), line_of(read)],
                    )
                    yield Hazard(vertex, "reads a file that another vertex wrote", cause)


def collisions(vertices: Iterable[VertexRun]) -> Iterator[Hazard]:
    """Files that several tasks write and read back."""
    for vertex in vertices:
        users: defaultdict[str, list[Opened]] = defaultdict(list)
        for opened in vertex.opened_by_task:
            read = {each.path for each in opened if each.use == "reads"}
            written = {each.path: each for each in opened if each.use == "writes"}
            for path in sorted(read & written.keys()):
                users[path].append(written[path])
        for path, (write, *others) in users.items():
            if others and not _is_under(path, _SYSTEM):
                cause = Cause(
                    f"Several tasks write {short_path(path)} and read it back. Those that run at "
                    "once on one machine overwrite each other's.",
                    "Use the tempfile module, or a file in ctx.work_dir.",
                    [line_of(write)],
                )
                yield Hazard(vertex, "uses one file for all its tasks", cause)


def cautions(clean: Outcome) -> Iterator[str]:
    for line, (vertex, opened) in {line_of(o): (v, o) for v, o in _outside(clean)}.items():
        where = f"Vertex {vertex.name!r} {opened.use} {short_path(opened.path)}."
        yield f"{where} {_RISKS[opened.use]}\n    {line}"


def _shared(clean: Outcome, arguments: Iterable[object]) -> list[object]:
    """Paths that the job was given are taken to be on shared storage."""
    shared = [*arguments]
    for dag in clean.dags:
        shared += [*dag.given.shipped, *dag.given.conf.values()]
    for vertex in clean.vertices:
        shared += [*vertex.given.conf.values(), *vertex.given.env.values()]
        for source in vertex.given.sources.values():
            shared += (
                source.items if isinstance(source, ListSource) else getattr(source, "paths", ())
            )
    return shared


def _has_line(vertex: VertexRun, opened: Opened) -> bool:
    """Tasks run a copy of a module, so only the file's name is the same."""
    return any(
        os.path.basename(code.co_filename) == os.path.basename(opened.code)
        and opened.line in words_by_line(code)
        for code in (function.__code__ for function in functions(*vertex.code))
    )


def _outside(clean: Outcome) -> list[tuple[VertexRun, Opened]]:
    """Not the scratch files and caches that tasks make for themselves."""
    opened = [(vertex, each) for vertex in clean.vertices for each in vertex.opened]
    written = {each.path for each in side_effects(clean.vertices)}
    read_back = {each.path for _, each in opened if each.use == "reads"} & written
    return [
        (vertex, each)
        for vertex, each in opened
        if os.path.isfile(each.path)
        and (each.path not in read_back or each.use == "appends to")
        and not _is_under(each.path, [*_ON_EVERY_MACHINE, home()])
    ]


def _is_under(path: str, folders: Iterable[object]) -> bool:
    places = {str(place) for place in (Path(path), *Path(path).parents)}
    return any(
        os.path.abspath(folder) in places
        for folder in folders
        if isinstance(folder, str | os.PathLike) and folder
    )
