"""`hadoop fs`: the common subcommands, with Hadoop's output and exit codes."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from minicluster.api.config import Config, locality
from minicluster.api.errors import MiniClusterError
from minicluster.cli.output import say, show
from minicluster.fs import Entry, filesystem, hdfs, text
from minicluster.fs.copying import CHUNK_BYTES, copy_tree, replacing
from minicluster.hadoop import listing, paths
from minicluster.hadoop.options import GENERIC, Options, UsageError

FAILED, BAD_USAGE = 1, 255
_PEEK_BYTES = 1024
_LAYOUT_KEYS = (locality.BLOCK_BYTES.name, locality.REPLICATION.name)


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class _Shell:
    """One run of a subcommand. A path that fails is reported, and the others are still done."""

    def __init__(self, name: str, flags: set[str], default: str) -> None:
        self.failed = False
        self._name = name
        self._flags = flags
        self._default = default

    def each(self, arguments: Sequence[str], act: Callable[[_Shell, str], None]) -> None:
        for given in arguments:
            try:
                act(self, given)
            except BrokenPipeError:
                raise
            except MiniClusterError as error:
                self._complain(str(error))
            except OSError as error:
                self._complain(f"`{error.filename or given}': {error.strerror or error}")

    def _complain(self, message: str) -> None:
        self.failed = True
        say(f"{self._name}: {message}")

    def _path(self, given: str, default: str = "") -> str:
        path = paths.qualify(given, default or self._default)
        return filesystem(path).absolute(path)

    def _entries(self, given: str, default: str = "") -> Sequence[Entry]:
        if not (found := paths.matches(paths.qualify(given, default or self._default))):
            raise _error(errno.ENOENT, given)
        return found

    def _files(self, given: str) -> Iterator[Entry]:
        for entry in self._entries(given):
            if entry.kind == "folder":
                raise _error(errno.EISDIR, entry.path)
            yield entry

    def ls(self, given: str) -> None:
        listing.ls(self._entries(given), paths.speller(given, self._default), self._flags)

    def du(self, given: str) -> None:
        listing.du(self._entries(given), paths.speller(given, self._default), self._flags)

    def count(self, given: str) -> None:
        listing.count(self._entries(given), paths.speller(given, self._default), self._flags)

    def cat(self, given: str) -> None:
        for entry in self._files(given):
            _append(entry, sys.stdout.buffer)

    def text(self, given: str) -> None:
        for entry in self._files(given):
            if compression := text.compression_of(entry.path):
                import pyarrow as pa

                raw = filesystem(entry.path).open_arrow(entry.path)
                with pa.CompressedInputStream(raw, compression) as stream:
                    shutil.copyfileobj(stream, sys.stdout.buffer, CHUNK_BYTES)
            else:
                _append(entry, sys.stdout.buffer)

    def peek(self, given: str) -> None:
        for entry in self._files(given):
            with filesystem(entry.path).open(entry.path) as file:
                file.seek(max(0, entry.size_bytes - _PEEK_BYTES) if self._name == "tail" else 0)
                sys.stdout.buffer.write(file.read(_PEEK_BYTES))

    def test(self, given: str) -> None:
        if len(self._flags) != 1:
            raise UsageError("Give one of -d, -e, -f, -s and -z.")
        found = paths.matches(paths.qualify(given, self._default))
        facts = [
            {"e", "d" if e.kind == "folder" else "f", "s" if e.size_bytes else "z"} for e in found
        ]
        self.failed |= not (facts and all(self._flags <= each for each in facts))

    def mkdir(self, given: str) -> None:
        path = self._path(given)
        if "p" not in self._flags:
            if filesystem(path).stat(path):
                raise _error(errno.EEXIST, given)
            self._need_parent(path)
        filesystem(path).make_folder(path, parents=True)

    def touchz(self, given: str) -> None:
        path = self._path(given)
        if (entry := filesystem(path).stat(path)) and (entry.size_bytes or entry.kind != "file"):
            raise OSError(errno.EEXIST, "Not a zero-length file", given)
        self._need_parent(path)
        with replacing(path):
            pass

    def _need_parent(self, path: str) -> None:
        """A user's home folder is there from the start."""
        files, parent = filesystem(path), paths.parent_of(path)
        if parent == paths.qualify(".", self._default):
            files.make_folder(parent, parents=True)
        elif not files.stat(parent):
            raise _error(errno.ENOENT, parent)

    def rm(self, given: str) -> None:
        if "f" in self._flags and not paths.matches(paths.qualify(given, self._default)):
            return
        for entry in self._entries(given):
            if entry.kind == "folder" and not self._flags & {"r", "R"}:
                raise _error(errno.EISDIR, entry.path)
            _remove(entry)
            show(f"Deleted {paths.speller(given, self._default)(entry.path)}")

    def rmdir(self, given: str) -> None:
        for entry in self._entries(given):
            if entry.kind != "folder":
                raise _error(errno.ENOTDIR, entry.path)
            if filesystem(entry.path).list(entry.path):
                raise _error(errno.ENOTEMPTY, entry.path)
            _remove(entry)

    def transfer(self, arguments: Sequence[str]) -> None:
        """The subcommands whose last argument is a destination."""
        *sources, destination = arguments if len(arguments) > 1 else [*arguments, "."]
        uploads = self._name in ("put", "copyFromLocal", "moveFromLocal")
        downloads = self._name in ("get", "copyToLocal", "getmerge")

        def act(_: _Shell, given: str) -> None:
            target = self._path(given, paths.LOCAL if downloads else "")
            if uploads and sources == ["-"]:
                self._put_stdin(target)
                return
            home = paths.LOCAL if uploads else ""
            entries = [entry for source in sources for entry in self._entries(source, home)]
            if self._name == "getmerge":
                self._merge(entries, target)
                return
            if target == paths.qualify(".", self._default):
                filesystem(target).make_folder(target, parents=True)
            existing = filesystem(target).stat(target)
            into = existing is not None and existing.kind == "folder"
            if not into and (len(entries) > 1 or given.endswith("/")):
                raise _error(errno.ENOTDIR if existing else errno.ENOENT, given)
            self._need_parent(target)
            for entry in entries:
                self._transfer(
                    entry, f"{target.removesuffix('/')}/{entry.name}" if into else target
                )

        self.each([destination], act)

    def _transfer(self, entry: Entry, target: str) -> None:
        files = filesystem(target)
        if self._name != "mv":
            copy_tree(entry.path, target, overwrite="f" in self._flags)
            if self._name == "moveFromLocal":
                _remove(entry)
        elif filesystem(entry.path) is not files:
            raise OSError(errno.EXDEV, "Does not match target filesystem", entry.path)
        elif files.stat(target):
            raise _error(errno.EEXIST, target)
        else:
            files.rename(entry.path, target)

    def _put_stdin(self, target: str) -> None:
        if filesystem(target).stat(target) and "f" not in self._flags:
            raise _error(errno.EEXIST, target)
        self._need_parent(target)
        with replacing(target) as file:
            shutil.copyfileobj(sys.stdin.buffer, file, CHUNK_BYTES)

    def _merge(self, entries: Sequence[Entry], target: str) -> None:
        files = [e for entry in entries for e in listing.content(entry) if e.kind == "file"]
        filesystem(target).make_folder(paths.parent_of(target), parents=True)
        with replacing(target) as merged:
            for file in files:
                _append(file, merged)
                if "nl" in self._flags and (
                    file.size_bytes or "skip-empty-file" not in self._flags
                ):
                    merged.write(b"\n")


def _append(entry: Entry, target: BinaryIO) -> None:
    with filesystem(entry.path).open(entry.path) as file:
        shutil.copyfileobj(file, target, CHUNK_BYTES)


def _remove(entry: Entry) -> None:
    files = filesystem(entry.path)
    if paths.parent_of(entry.path) == entry.path or entry.name == "..":
        raise OSError(errno.EPERM, "Refusing to remove the root or '..'", entry.path)
    files.remove(entry.path)
    if files.stat(entry.path):
        raise OSError(errno.EACCES, "Could not be removed entirely", entry.path)


class _Subcommand(NamedTuple):
    act: Callable[[_Shell, str], None] | None  # None for a transfer.
    flags: str = ""
    fewest: int = 1  # Paths.
    implied: str = ""


_COPY = _Subcommand(None, "f")
_SUBCOMMANDS = {
    "cat": _Subcommand(_Shell.cat),
    "copyFromLocal": _COPY,
    "copyToLocal": _COPY,
    "count": _Subcommand(_Shell.count, "h"),
    "cp": _COPY._replace(fewest=2),
    "du": _Subcommand(_Shell.du, "s h", 0),
    "dus": _Subcommand(_Shell.du, "h", 0, "s"),
    "get": _COPY,
    "getmerge": _Subcommand(None, "nl skip-empty-file", 2),
    "head": _Subcommand(_Shell.peek),
    "ls": _Subcommand(_Shell.ls, "C d h R t S r", 0),
    "lsr": _Subcommand(_Shell.ls, "", 0, "R"),
    "mkdir": _Subcommand(_Shell.mkdir, "p"),
    "moveFromLocal": _COPY,
    "mv": _Subcommand(None, "", 2),
    "put": _COPY,
    "rm": _Subcommand(_Shell.rm, "f r R skipTrash"),
    "rmdir": _Subcommand(_Shell.rmdir),
    "rmr": _Subcommand(_Shell.rm, "f skipTrash", 1, "r"),
    "tail": _Subcommand(_Shell.peek),
    "test": _Subcommand(_Shell.test, "d e f s z"),
    "text": _Subcommand(_Shell.text),
    "touchz": _Subcommand(_Shell.touchz),
}


def _usage(name: str) -> str:
    subcommand = _SUBCOMMANDS[name]
    flags = "".join(f" [-{flag}]" for flag in subcommand.flags.split())
    return f"hadoop fs -{name}{flags} {'PATH...' if subcommand.act else 'SOURCE... DESTINATION'}"


def run_fs(words: Sequence[str]) -> int:
    rest, generic = list(words), list[str]()
    while rest and (rest[0][1:] in GENERIC or rest[0].startswith("-D")):
        taken = 2 if rest[0][1:] in GENERIC else 1
        generic, rest = generic + rest[:taken], rest[taken:]
    name = rest.pop(0).removeprefix("-") if rest else ""
    if name not in _SUBCOMMANDS:
        asked = name in ("help", "usage")
        if name and not asked:
            say(f"-{name}: Unknown command")
        (show if asked else say)("Usage:\n  " + "\n  ".join(map(_usage, _SUBCOMMANDS)))
        return 0 if asked else BAD_USAGE
    subcommand = _SUBCOMMANDS[name]
    flags = set(subcommand.implied)
    try:
        while rest and rest[0].startswith("-") and rest[0] != "-":
            if (flag := rest.pop(0)[1:]) == "-":
                break
            if flag not in subcommand.flags.split():
                raise UsageError(f"Illegal option -{flag}")
            flags.add(flag)
        if len(rest) < subcommand.fewest:
            raise UsageError(f"Not enough arguments: expected {subcommand.fewest}")
        properties = Options(generic).properties()
        shell = _Shell(name, flags, paths.default_filesystem(properties))
        layout = Config.check(
            {n: properties.text(n) for n in _LAYOUT_KEYS if n in properties.values}
        )
        properties.check_unread()
    except MiniClusterError as error:
        say(f"-{name}: {error}\nUsage: {_usage(name)}")
        return BAD_USAGE
    if subcommand.act:
        shell.each(rest or ["."], subcommand.act)
    else:
        connect = hdfs.connector()
        with hdfs.using(lambda: connect().with_conf(layout)):
            shell.transfer(rest)
    sys.stdout.flush()
    return FAILED if shell.failed else 0
