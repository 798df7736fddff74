"""Refuse a DAG whose outputs would destroy each other, or its own input."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping

from minicluster.api.config import master
from minicluster.api.connectors import Sink, Source
from minicluster.api.errors import InvalidDAG
from minicluster.fs import as_prefix, filesystem
from minicluster.fs.inputs import HIDDEN


def check_paths(
    sources: Mapping[str, Source], sinks: Mapping[str, Sink], *, commits_early: bool
) -> None:
    """The keys describe the connectors. Those on files have `paths` or a `folder`."""
    folders = {
        what: as_prefix(path) for what, s in sinks.items() if (path := getattr(s, "folder", ""))
    }
    in_order = sorted(folders, key=folders.__getitem__)
    for outer, inner in itertools.pairwise(in_order):
        if folders[inner].startswith(folders[outer]):
            raise InvalidDAG(
                f"The {outer} writes to {folders[outer]} and the {inner} to {folders[inner]}, so "
                "one would replace the other. Give each its own folder, or share one sink "
                "through dag.group(..., sinks=...)."
            )
    for what, folder in folders.items():
        if getattr(sinks[what], "overwrite", False):
            _warn_if_read_again(what, folder, sources)
    # Updating a data set in place is safe if nothing is replaced until all has been read.
    if not commits_early:
        return
    for (sink, folder), (what, source) in itertools.product(folders.items(), sources.items()):
        if any(as_prefix(path).startswith(folder) for path in getattr(source, "paths", ())):
            raise InvalidDAG(
                f"The {sink} would replace {folder} while the {what} may still be reading it. "
                f"Write to another folder, or leave {master.COMMIT_ON_DAG_SUCCESS.name} true."
            )


def _warn_if_read_again(sink: str, folder: str, sources: Mapping[str, Source]) -> None:
    """It may be meant, as when one partition of a data set is rewritten from the whole."""
    for what, source in sources.items():
        for top in map(as_prefix, getattr(source, "paths", ())):
            is_inside = folder != top and folder.startswith(top)
            is_skipped = any(name.startswith(HIDDEN) for name in folder[len(top) :].split("/"))
            if is_inside and not is_skipped and filesystem(folder).stat(folder.rstrip("/")):
                warnings.warn(
                    f"The {what} reads all of {top}, and so also the old output in {folder}, "
                    f"which the {sink} replaces. If that is not meant, write somewhere else.",
                    stacklevel=1,
                )
