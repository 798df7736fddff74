"""WebHDFS, Hadoop's REST interface to files.

As with Hadoop's HttpFS gateway, data passes through this server. So a redirect outlives any node,
and a read that fails can still say why.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlencode

from minicluster.dfs import paths
from minicluster.dfs.client import Dfs
from minicluster.dfs.model import BlockMissing, FileStatus, failure
from minicluster.dfs.operations import Operations
from minicluster.dfs.serving import Exchange
from minicluster.dfs.streams import PIECE_BYTES
from minicluster.hadoop.identity import login_name

_PREFIX = "/webhdfs/v1"
_HADOOP = "org.apache.hadoop"
_EXCEPTIONS = {
    errno.ENOENT: "java.io.FileNotFoundException",
    errno.EISDIR: "java.io.FileNotFoundException",
    errno.EEXIST: f"{_HADOOP}.fs.FileAlreadyExistsException",
    errno.ENOTDIR: f"{_HADOOP}.fs.ParentNotDirectoryException",
    errno.ENOTEMPTY: f"{_HADOOP}.fs.PathIsNotEmptyDirectoryException",
    errno.EBUSY: f"{_HADOOP}.hdfs.protocol.AlreadyBeingCreatedException",
}


class _Unsupported(ValueError):
    """There is no such operation here."""


def handle(http: Exchange, opener: Callable[[], tuple[Operations, Dfs]] | None, url: str) -> None:
    """`opener` is None if the request lacks the token."""
    if opener is None:
        cure = "Send what `minicluster token` prints as delegation=, or as a Bearer token."
        _refuse(http, 401, "java.lang.SecurityException", f"This needs the cluster's token. {cure}")
        return
    try:
        _Request(http, *opener(), url).answer()
    except ValueError as error:
        name = "UnsupportedOperation" if isinstance(error, _Unsupported) else "IllegalArgument"
        _refuse(http, 400, f"java.lang.{name}Exception", str(error))
    except BlockMissing as error:
        _refuse(http, 403, f"{_HADOOP}.hdfs.BlockMissingException", str(error))
    except OSError as error:
        java_class = _EXCEPTIONS.get(error.errno or 0, "java.io.IOException")
        where = f": {_bare(error.filename)}" if error.filename else ""
        status = 404 if java_class.endswith("FileNotFoundException") else 403
        _refuse(http, status, java_class, f"{error.strerror or error}{where}")


def _refuse(http: Exchange, status: int, java_class: str, message: str) -> None:
    names = {"exception": java_class.rpartition(".")[2], "javaClassName": java_class}
    http.reply_json({"RemoteException": {**names, "message": message}}, status)


def _bare(path: str) -> str:
    return path.removeprefix(paths.SCHEME)


def _describe(status: FileStatus, suffix: str = "") -> dict[str, Any]:
    return {
        "accessTime": status.accessed_ms,
        "blockSize": status.block_size,
        "fileId": status.id,
        "group": status.group,
        "length": status.size_bytes,
        "modificationTime": status.modified_ms,
        "owner": status.owner,
        "pathSuffix": suffix,
        "permission": f"{status.permission:o}",
        "replication": status.replication,
        "type": "DIRECTORY" if status.is_folder else "FILE",
    }


class _Request:
    """An operation is the method named after its verb and `op`. It returns its JSON, or replies."""

    def __init__(self, http: Exchange, operations: Operations, dfs: Dfs, url: str) -> None:
        if not f"{http.route}/".startswith(f"{_PREFIX}/"):
            raise ValueError(f"Invalid path {http.route!r}: it is not under {_PREFIX}/.")
        self._http = http
        self._query = http.query
        self._operations = operations
        self._dfs = dfs
        self._url = url
        given = unquote(http.route.removeprefix(_PREFIX), errors="surrogateescape")
        self._path = paths.url(given or "/")
        self._user = self._text("user.name")

    def answer(self) -> None:
        verb, op = self._http.command, self._query.get("op", "")
        if not (operation := getattr(self, f"op_{verb}_{op}".lower(), None)):
            raise _Unsupported(f"This file system has no operation {op!r} for {verb}.")
        if (answer := operation()) is not None:
            self._http.reply_json(answer)
        elif not self._http.replied:
            self._http.reply()

    def op_get_getfilestatus(self) -> object:
        return {"FileStatus": _describe(self._dfs.status(self._path))}

    def op_get_liststatus(self) -> object:
        entries = self._dfs.ls(self._path)
        described = [_describe(e, "" if e.path == self._path else e.name) for e in entries]
        return {"FileStatuses": {"FileStatus": described}}

    def op_get_gethomedirectory(self) -> object:
        return {"Path": f"/user/{self._user or login_name()}"}

    def op_get_getcontentsummary(self) -> object:
        names = "directoryCount", "fileCount", "length", "spaceConsumed"
        totals = dict(zip(names, self._dfs.call("summary", self._path), strict=True))
        return {"ContentSummary": {**totals, "quota": -1, "spaceQuota": -1}}

    def op_get_getfilechecksum(self) -> object:
        with self._dfs.open(self._path) as file:
            digest = hashlib.md5(usedforsecurity=False)
            while piece := file.read1():
                digest.update(piece)
        return {"FileChecksum": {"algorithm": "MD5", "bytes": digest.hexdigest(), "length": 16}}

    def op_get_getfileblocklocations(self) -> object:
        blocks = [
            {"offset": b.offset, "length": b.length, "hosts": b.nodes, "corrupt": not b.nodes}
            for b in self._dfs.blocks(self._path)
        ]
        return {"BlockLocations": {"BlockLocation": blocks}}

    def op_get_open(self) -> None:
        with self._dfs.open(self._path) as file:
            start, length = self._number("offset") or 0, self._number("length")
            if start > file.size_bytes:
                problem = f"Offset {start} is out of the range [0, {file.size_bytes}]"
                raise failure(errno.EINVAL, self._path, problem)
            end = file.size_bytes if length is None else min(file.size_bytes, start + length)
            # Once the reply has begun, it can only break off. So try doubtful blocks first.
            for block in self._dfs.blocks(self._path) if end - start > PIECE_BYTES else ():
                if not block.nodes and block.offset < end and start < block.offset + block.length:
                    file.seek(max(start, block.offset))
                    while file.read1(min(end, block.offset + block.length) - file.tell()):
                        pass
            file.seek(start)
            headers = {"Content-Type": "application/octet-stream"}
            self._http.reply(200, file.read(min(end - start, PIECE_BYTES)), headers, end - start)
            while piece := file.read1(end - file.tell()):
                self._http.connection.sendall(piece)

    def op_put_create(self) -> object:
        overwrite = self._flag("overwrite")
        if not self._flag("data"):
            self._dfs.call("check_free", self._path, overwrite)
            return self._redirect()
        with self._dfs.create(
            self._path,
            self._number("blocksize"),
            self._number("replication"),
            overwrite=overwrite,
            owner=self._user,
            permission=self._permission(0o644),
        ) as file:
            file.writelines(self._http.body)
        self._http.reply(201, headers={"Location": quote(self._path, safe="/:")})
        return None

    def op_post_append(self) -> object:
        if not self._flag("data"):
            self._dfs.open(self._path).close()
            return self._redirect()
        with self._operations.appending(self._path) as file:
            file.writelines(self._http.body)
        return None

    def op_put_mkdirs(self) -> object:
        self._dfs.call("make_folder", self._path, True, self._user, self._permission(0o755))
        return {"boolean": True}

    def op_put_rename(self) -> object:
        if not (destination := self._query.get("destination", "")).startswith("/"):
            raise ValueError(f"The destination must be an absolute path, not {destination!r}.")
        target = self._dfs.stat(destination)
        if target and target.is_folder and target.path != self._path:
            destination += f"/{self._path.rpartition('/')[2]}"
        try:
            self._dfs.rename(self._path, destination)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EEXIST, errno.EINVAL):
                raise
            return {"boolean": False}
        return {"boolean": True}

    def op_delete_delete(self) -> object:
        with contextlib.suppress(PermissionError):  # The root.
            return {"boolean": self._dfs.call("delete", self._path, self._flag("recursive"))}
        return {"boolean": False}

    def op_put_setreplication(self) -> object:
        try:
            replication = self._number("replication")
            if replication is None:
                raise ValueError("Give a replication.")
            self._dfs.set_replication(self._path, replication)
        except (FileNotFoundError, IsADirectoryError):
            return {"boolean": False}
        return {"boolean": True}

    def op_put_setpermission(self) -> None:
        self._change(permission=self._permission(0o755))

    def op_put_setowner(self) -> None:
        owner, group = self._text("owner"), self._text("group")
        if not (owner or group):
            raise ValueError("Give an owner, a group or both.")
        self._change(owner=owner or None, owner_group=group or None)

    def op_put_settimes(self) -> None:
        times = {"modified_ms": "modificationtime", "accessed_ms": "accesstime"}
        given = {key: name for key, name in times.items() if self._query.get(name) != "-1"}
        self._change(**{key: self._number(name) for key, name in given.items()})

    def _change(self, **attributes: object) -> None:
        given = {name: value for name, value in attributes.items() if value is not None}
        self._dfs.call("change", self._path, given)

    def _redirect(self) -> object:
        query = urlencode(self._query | {"data": "true"}, errors="surrogateescape")
        location = f"{self._url}{_PREFIX}{quote(_bare(self._path))}?{query}"
        if self._flag("noredirect"):
            return {"Location": location}
        self._http.reply(307, headers={"Location": location})
        return None

    def _flag(self, name: str) -> bool:
        return self._parameter(name, "(?i)true|false", "true or false").lower() == "true"

    def _number(self, name: str) -> int | None:
        given = self._parameter(name, "[0-9]{1,18}", "a whole number, 0 or more")
        return int(given) if given else None

    def _permission(self, default: int) -> int:
        given = self._parameter("permission", "[01]?[0-7]{1,3}", "octal, from 0 to 1777")
        return int(given, 8) if given else default

    def _text(self, name: str) -> str:
        return self._parameter(name, r"[\w.@$ \\-]{1,255}", "a name")

    def _parameter(self, name: str, pattern: str, allowed: str) -> str:
        if (given := self._query.get(name, "")) and not re.fullmatch(pattern, given):
            raise ValueError(f"The parameter {name} must be {allowed}, not {given!r}.")
        return given
