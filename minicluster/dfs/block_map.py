"""Where blocks are: the replicas on record, and which of their nodes are alive."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from minicluster.api.errors import MiniClusterError
from minicluster.dfs import chunks, model
from minicluster.dfs.model import Block, BlockLocation, Replica


class DataNode(NamedTuple):
    rack: str
    url: str  # Empty while it is dead. A restart changes it.
    secret: str
    folder: str


class BlockMap:
    """Calls that read the database are made inside a transaction."""

    def __init__(self, db: sqlite3.Connection, survey: Callable[[], dict[str, DataNode]]) -> None:
        """`survey` asks the resource manager."""
        self._db = db
        self._survey = survey
        self._surveying = threading.Lock()
        self.nodes: dict[str, DataNode] = {}

    def refresh(self) -> None:
        """A node that is left out keeps its state: the resource manager may just have restarted."""
        with self._surveying, contextlib.suppress(MiniClusterError):
            self.nodes = self.nodes | self._survey()

    @property
    def living(self) -> dict[str, DataNode]:
        return {id: node for id, node in self.nodes.items() if node.url}

    def replica(
        self, block: int, node: str, right: str, reader: str = "", damaged: bool = False
    ) -> Replica:
        if not (known := self.nodes.get(node)):
            return Replica(node, "", "", damaged=damaged)
        file = chunks.file_of(known.folder, block) if node == reader else ""
        return Replica(node, known.url, model.ticket(known.secret, right, block), file, damaged)

    def of_file(self, file: int, offset: int, count: int, right: str, reader: str) -> list[Block]:
        """From the block that holds `offset` on."""
        rows = self._db.execute(
            "SELECT id, offset, length, tail_sum FROM blocks WHERE inode = :file AND offset >= "
            "(SELECT max(offset) FROM blocks WHERE inode = :file AND offset <= :offset) "
            "ORDER BY offset LIMIT :count",
            {"file": file, "offset": offset, "count": count},
        )
        return [self._block(row, right, reader) for row in rows.fetchall()]

    def by_id(self, id: int) -> tuple[Block, int] | None:
        """With its file's replication."""
        row = self._db.execute(
            "SELECT blocks.id, offset, length, tail_sum, replication FROM blocks "
            "JOIN inodes ON inodes.id = inode WHERE blocks.id = ?",
            (id,),
        ).fetchone()
        return row and (self._block(row[:-1], model.READ, ""), row[-1])

    def locations(self, file: int) -> list[BlockLocation]:
        living = self.living
        rows = self._db.execute(
            "SELECT offset, length, group_concat(node) FROM blocks LEFT JOIN replicas "
            "ON block = id AND NOT damaged WHERE inode = ? GROUP BY offset ORDER BY offset",
            (file,),
        )
        return [
            BlockLocation(offset, length, tuple(sorted(living.keys() & (nodes or "").split(","))))
            for offset, length, nodes in rows
        ]

    def mark_damaged(self, node: str, blocks: Iterable[int]) -> None:
        self._db.executemany(
            "UPDATE replicas SET damaged = 1 WHERE block = ? AND node = ?",
            [(block, node) for block in blocks],
        )

    def _block(self, row: Any, right: str, reader: str) -> Block:
        held = self._db.execute("SELECT node, damaged FROM replicas WHERE block = ?", row[:1])
        replicas = [self.replica(row[0], node, right, reader, bool(bad)) for node, bad in held]
        return Block._make([*row, replicas])
