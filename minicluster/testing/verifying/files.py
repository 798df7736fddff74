"""Judge the files that tasks opened outside their containers, which other machines lack."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from minicluster.api.recording import Opened
from minicluster.api.sources import ListSource
from minicluster.launch.layout import home
from minicluster.testing.job_code import Line, short_path
from minicluster.testing.verifying.outcomes import Outcome, VertexRun

# Not all of /usr: container images keep applications in /usr/src.
_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share")
_ON_EVERY_MACHINE = (*_SYSTEM, sys.prefix, sys.base_prefix)


def unshipped_reads(
    clean: Outcome, arguments: Iterable[object]
) -> Iterator[tuple[VertexRun, Opened]]:
    """Of files beside the job's code. Paths that the job was given are taken to be shared."""
    shared = [*arguments]
    for dag in clean.dags:
        shared += [*dag.given.shipped, *dag.given.conf.values()]
    for vertex in clean.vertices:
        shared += [*vertex.given.conf.values(), *vertex.given.env.values()]
        for source in vertex.given.sources.values():
            shared += (
                source.items if isinstance(source, ListSource) else getattr(source, "paths", ())
            )
    for vertex, opened in _outside(clean):
        is_beside_the_code = _is_under(opened.path, [os.path.dirname(opened.code)])
        if opened.use == "reads" and is_beside_the_code and not _is_under(opened.path, shared):
            yield vertex, opened


def cautions(clean: Outcome) -> Iterator[str]:
    for line, (vertex, opened) in {(o.code, o.line): (v, o) for v, o in _outside(clean)}.items():
        risk = {
            "reads": "Other machines have it only on shared storage; otherwise use dag.ship().",
            "writes": "Other machines will not see it, and a failed attempt leaves it behind.",
            "appends to": "That is not idempotent: a retry appends again.",
        }[opened.use]
        where = f"Vertex {vertex.name!r} {opened.use} {short_path(opened.path)}."
        yield f"{where} {risk}\n    {Line(*line)}"


def _outside(clean: Outcome) -> list[tuple[VertexRun, Opened]]:
    """Not what tasks read back of their own, nor their temporary files."""
    opened = [(vertex, each) for vertex in clean.vertices for each in vertex.opened]
    written = {each.path for _, each in opened if each.use != "reads"}
    return [
        (vertex, each)
        for vertex, each in opened
        if os.path.isfile(each.path)
        and not (each.use == "reads" and each.path in written)
        and not _is_under(each.path, [*_ON_EVERY_MACHINE, home()])
    ]


def _is_under(path: str, folders: Iterable[object]) -> bool:
    places = {str(place) for place in (Path(path), *Path(path).parents)}
    return any(
        os.path.abspath(folder) in places
        for folder in folders
        if isinstance(folder, str | os.PathLike) and folder
    )
