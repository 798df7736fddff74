"""Refuse a DAG whose outputs would destroy each other, or its own input."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping

from minicluster.api.connectors import Sink, Source
from minicluster.api.errors import InvalidDAG


def check_paths(
    sources: Mapping[str, Source], sinks: Mapping[str, Sink], *, commits_early: bool
) -> None:
    """The keys describe the connectors. Those on files have `paths` or a `folder`."""
    folders = {what: _real(path) for what, s in sinks.items() if (path := getattr(s, "folder", ""))}
    in_order = sorted(folders, key=folders.__getitem__)
    for outer, inner in itertools.pairwise(in_order):
        if folders[inner].startswith(folders[outer]):
            raise InvalidDAG(
                f"The {outer} writes to {folders[outer]} and the {inner} to {folders[inner]}, so "
                "one would replace the other. Give each its own folder, or share one sink "
                "through dag.group(..., sinks=...)."
            )
    # A sink's folder exists at this point only if it is to be overwritten.
    replaced = {w: f for w, f in folders.items() if "://" in f or os.path.exists(f)}
    for (sink, folder), (what, source) in itertools.product(replaced.items(), sources.items()):
        for path in map(_real, getattr(source, "paths", ())):
            # Updating a data set in place is safe, if nothing is replaced until all is read.
            in_place = path == folder or path.startswith(f"{folder}part-")
            if path.startswith(folder) and (commits_early or not in_place):
                raise InvalidDAG(
                    f"The {sink} overwrites {folder}, which would delete {path[:-1]}, an input "
                    f"of the {what}. Write to another folder."
                )


def _real(path: str) -> str:
    """With links resolved and a final slash, so that a prefix is a parent."""
    return (path if "://" in path else os.path.realpath(path)).rstrip("/") + "/"
