"""What the name node and its clients tell each other. All of it travels as JSON."""

from __future__ import annotations

import errno
from typing import Any, NamedTuple

from minicluster.api.errors import MiniClusterError
from minicluster.rpc import tokens

READ, WRITE, MANAGE = "read", "write", "manage"


class BlockMissing(MiniClusterError, OSError):
    """No node that can be reached has a sound replica of a block."""


class FileStatus(NamedTuple):
    path: str  # hdfs:///...
    is_folder: bool
    size_bytes: int
    modified_ms: int
    accessed_ms: int
    block_size: int
    replication: int
    owner: str
    group: str
    permission: int
    id: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class BlockLocation(NamedTuple):
    offset: int
    length: int
    nodes: tuple[str, ...]  # Those that are alive, and whose replica is not known to be damaged.


class Replica(NamedTuple):
    node: str
    url: str  # Empty if the node is dead.
    ticket: str  # Lets its bearer read, or write, this block on this node.
    file: str = ""  # Told only to a reader on the same node.
    damaged: bool = False


class Block(NamedTuple):
    id: int
    offset: int
    length: int
    tail_sum: str  # See `chunks`.
    replicas: list[Replica]

    @classmethod
    def from_json(cls, fields: list[Any]) -> Block:
        return cls._make([*fields[:-1], [Replica(*replica) for replica in fields[-1]]])


class WrittenBlock(NamedTuple):
    id: int
    length: int
    tail_sum: str
    nodes: list[str]  # Those that took all of it.


def ticket(node_secret: str, right: str, block: int | None = None) -> str:
    return tokens.issue(node_secret, f"{right}/{block or ''}")


_PROBLEMS = {
    errno.ENOENT: "File or folder does not exist",
    errno.EEXIST: "File or folder already exists",
    errno.ENOTDIR: "A parent of this path is not a directory",
    errno.EISDIR: "This is a folder, not a file",
    errno.ENOTEMPTY: "The folder is not empty",
}


def failure(code: int, path: str, problem: str = "") -> OSError:
    """WebHDFS clients look for "does not exist" and "not a directory" in these words."""
    return OSError(code, problem or _PROBLEMS[code], path)
