"""Paths as Hadoop's commands take them: on the default file system, and with `{a,b}` in globs."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Sequence

from minicluster.api.errors import InvalidConfig
from minicluster.fs import Entry, filesystem
from minicluster.fs.inputs import InputPath
from minicluster.hadoop.identity import login_name
from minicluster.hadoop.properties import Properties

LOCAL = "file:///"
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*):(?://([^/]*)|(?=/))(.*)", re.DOTALL)
_THIS_MACHINE = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d+)?")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 100_000


def user_name() -> str:
    return os.environ.get("HADOOP_USER_NAME") or login_name()


def default_filesystem(properties: Properties) -> str:
    given = properties.text("fs.defaultFS", "hdfs:///").strip()
    if given == "local" or given.startswith("file:"):
        return LOCAL
    if not given.startswith("hdfs:/"):
        raise InvalidConfig(f"The default file system is hdfs:/// or file:///, not {given!r}.")
    return given


def qualify(given: str, default: str) -> str:
    """The path as `minicluster.fs` takes it. Hadoop expands neither `~` nor `%20`."""
    if not given:
        raise InvalidConfig("A path cannot be empty.")
    if match := _URI.fullmatch(given):
        scheme, host, path = match[1].lower(), match[2] or "", match[3] or "/"
        if scheme not in ("file", "hdfs"):
            return given
        # Commands written for a Hadoop on this machine name it, as in hdfs://localhost:9000/.
        host = "" if _THIS_MACHINE.fullmatch(host) else host
        if scheme == "file" and not host:
            return path
        return f"{scheme}://{host}{posixpath.normpath(path)}"
    if default == LOCAL:
        return given if os.path.isabs(given) else os.path.join(".", given)
    root = _root_and_rest(qualify(default, default))[0]
    return root + posixpath.normpath(posixpath.join("/user", user_name(), given))


def as_uri(path: str) -> str:
    return path if _URI.match(path) else f"file:{os.path.abspath(path)}"


def parent_of(path: str) -> str:
    """Of an absolute path. A root is its own parent."""
    root, inside = _root_and_rest(path)
    return root + posixpath.dirname(inside)


def speller(given: str, default: str) -> Callable[[str], str]:
    """Writes absolute paths in the form of `given`: with a scheme, from the root, or relative."""

    def spell(path: str) -> str:
        root, inside = _root_and_rest(path)
        if _URI.match(given):
            return (root or "file://") + inside
        if given.startswith("/"):
            return inside
        return os.path.relpath(inside, _root_and_rest(qualify(".", default))[1])

    return spell


def _root_and_rest(path: str) -> tuple[str, str]:
    match = _URI.fullmatch(path)
    return (path[: match.start(3)], match[3] or "/") if match else ("", path)


def split_list(paths: str) -> list[str]:
    """At the commas that are not within braces."""
    return re.findall(r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^,])+", paths)


def matches(path: str) -> Sequence[Entry]:
    """What a qualified path or glob names, hidden files included."""
    files = filesystem(path)
    if entry := files.stat(files.absolute(path)):
        return [entry]
    found: dict[str, Entry] = {}
    for located in map(InputPath.locate, _alternatives(path)):
        entries = files.glob(located.path) if located.is_glob else [files.stat(located.path)]
        found |= {entry.path: entry for entry in entries if entry}
    return [found[name] for name in sorted(found)]


def _alternatives(pattern: str) -> list[str]:
    # Hadoop's `**` is a `*`, and its `[^a]` is `[!a]`.
    patterns = [re.sub(r"\*+", "*", pattern).replace("[^", "[!")]
    for each in patterns:
        if match := _BRACES.search(each):
            patterns += [
                each[: match.start()] + w + each[match.end() :] for w in match[1].split(",")
            ]
        if len(patterns) > _MAX_ALTERNATIVES:
            raise InvalidConfig(f"{pattern} has over {_MAX_ALTERNATIVES:,} alternatives. Use `*`.")
    return [each for each in patterns if not _BRACES.search(each)]
