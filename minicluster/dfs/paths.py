"""Paths in the file system, as people write them and as the name node takes them."""

from __future__ import annotations

import re

from minicluster.api.errors import Refused

SCHEME = "hdfs://"
# As in HDFS.
MAX_NAME_BYTES = 255
MAX_PATH_LENGTH = 8000

_PREFIX = re.compile(r"hdfs:(?://(?P<host>[^/]*)|(?=/|$))", re.IGNORECASE)
_FORBIDDEN = re.compile("[:\0\ud800-\udfff]")


class InvalidPath(Refused, ValueError):
    """The text cannot be a path in the file system."""


def is_url(path: str) -> bool:
    return _PREFIX.match(path) is not None


def names(path: str) -> list[str]:
    """The steps from the root. `hdfs:///a/b`, `/a/b` and `a/b` all mean the same."""
    prefix = _PREFIX.match(path)
    rest = path[prefix.end() :] if prefix else path
    if prefix and (host := prefix["host"]):
        meant = rest if ":" in host else f"/{host}{rest}"
        raise InvalidPath(f"{path!r} names the host {host!r}. Write {SCHEME}{meant or '/'}.")
    if not path or len(rest) > MAX_PATH_LENGTH:
        raise InvalidPath(f"A path has 1 to {MAX_PATH_LENGTH} characters, not {len(path)}.")
    steps: list[str] = []
    for name in rest.split("/"):
        if name == "..":
            if not steps:
                raise InvalidPath(f"Invalid path {path!r}: it climbs out of the root.")
            steps.pop()
        elif found := _FORBIDDEN.search(name):
            raise InvalidPath(f"Invalid path {path!r}: no name in HDFS may hold {found[0]!r}.")
        elif len(name.encode()) > MAX_NAME_BYTES:
            raise InvalidPath(f"Invalid path {path!r}: a name has over {MAX_NAME_BYTES} bytes.")
        elif name not in ("", "."):
            steps.append(name)
    return steps


def join(steps: list[str]) -> str:
    return f"{SCHEME}/{'/'.join(steps)}"


def url(path: str) -> str:
    """The one spelling of `path`."""
    return join(names(path))
