"""Files that the client, the master and tasks all see.

Sources, sinks and committers reach them only through `filesystem(path)`.
"""

from __future__ import annotations

import os
import re

from minicluster.fs.hdfs import ClusterFileSystem
from minicluster.fs.interface import Entry, FileSystem
from minicluster.fs.local import LocalFileSystem

__all__ = ["Entry", "FileSystem", "as_prefix", "filesystem", "is_url"]

# Hadoop also writes hdfs:/a, and os.path.dirname leaves only "hdfs:" of the root.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*(?=://)|(?i:hdfs)(?=:/|:$))")
_BY_SCHEME: dict[str, FileSystem] = {"file": LocalFileSystem(), "hdfs": ClusterFileSystem()}


def filesystem(path: str) -> FileSystem:
    """The file system that the scheme of `path` names. A path with no scheme is local."""
    match = _SCHEME.match(path)
    scheme = match[1].lower() if match else "file"
    if scheme in _BY_SCHEME:
        return _BY_SCHEME[scheme]
    from minicluster.fs import urls

    return urls.for_scheme(scheme)


def is_url(path: str) -> bool:
    return bool(_SCHEME.match(path))


def as_prefix(path: str) -> str:
    """With links resolved and a final slash, so that a prefix is a parent."""
    return (path if "://" in path else os.path.realpath(path)).rstrip("/") + "/"
