"""The name node's database: its tables, their version, and transactions."""

from __future__ import annotations

import contextlib
import errno
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

FORMAT_VERSION = 1
ROOT = 1

_SCHEMA = f"""
BEGIN;
-- A file that is being written has a parent but no name yet.
CREATE TABLE inodes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, name TEXT,
    is_folder INTEGER NOT NULL, size_bytes INTEGER NOT NULL DEFAULT 0,
    modified_ms INTEGER NOT NULL, accessed_ms INTEGER NOT NULL DEFAULT 0,
    block_size INTEGER NOT NULL DEFAULT 0, replication INTEGER NOT NULL DEFAULT 0,
    owner TEXT NOT NULL, owner_group TEXT NOT NULL DEFAULT 'supergroup',
    permission INTEGER NOT NULL,
    UNIQUE (parent, name)
);
CREATE TABLE uploads (
    inode INTEGER PRIMARY KEY REFERENCES inodes ON DELETE CASCADE,
    overwrite INTEGER NOT NULL, appends_to INTEGER
);
-- The offset is null until the block's upload is finished.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, inode INTEGER NOT NULL REFERENCES inodes ON DELETE CASCADE,
    offset INTEGER, length INTEGER NOT NULL DEFAULT 0, tail_sum TEXT NOT NULL DEFAULT ''
);
CREATE INDEX blocks_in_order ON blocks (inode, offset);
CREATE TABLE replicas (
    block INTEGER REFERENCES blocks ON DELETE CASCADE, node TEXT,
    damaged INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (block, node)
) WITHOUT ROWID;
-- Files that data nodes have yet to delete.
CREATE TABLE garbage (node TEXT, block INTEGER, PRIMARY KEY (node, block)) WITHOUT ROWID;
CREATE TRIGGER discard AFTER DELETE ON replicas
    BEGIN INSERT OR IGNORE INTO garbage VALUES (old.node, old.block); END;
CREATE TRIGGER keep AFTER INSERT ON replicas
    BEGIN DELETE FROM garbage WHERE node = new.node AND block = new.block; END;
-- Jobs' scratch folders, and the start of the cluster in which each was made.
CREATE TABLE claims (scratch TEXT PRIMARY KEY, destination TEXT NOT NULL, run TEXT NOT NULL);
-- The latest changes, for a client that asks again because the answer never reached it.
CREATE TABLE answers (number INTEGER PRIMARY KEY, request TEXT UNIQUE, answer TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Store:
    """What is committed survives any process's end, but not always the machine's."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.RLock()
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with self._naming_the_file():
            self.db = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
            if version not in (0, FORMAT_VERSION):
                self.db.close()
                raise OSError(
                    errno.EIO,
                    f"{file} has format {version}, and this minicluster reads format "
                    f"{FORMAT_VERSION}. Use the version that wrote it, or another cluster name",
                )
            for setting in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
                self.db.execute(f"PRAGMA {setting}")
            if not version:
                self.db.executescript(_SCHEMA)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """One at a time. An inner one is part of the outer."""
        with self._lock, self._naming_the_file():
            if self.db.in_transaction:
                yield
            else:
                self.db.execute("BEGIN")
                with self.db:
                    yield

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            code = errno.ENOSPC if is_full else errno.EIO
            raise OSError(code, f"The name node cannot use {self._file}: {error}") from error
