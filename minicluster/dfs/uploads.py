"""Files that are being written, or appended to. Each call is made inside a transaction.

An upload is a file with no name, which collects blocks. Finishing it gives it its name, or gives
its blocks to the file that it appends to. So nobody ever sees a part of it.
"""

from __future__ import annotations

import errno
import json
import secrets
import sqlite3
from collections.abc import Sequence

from minicluster.dfs import paths
from minicluster.dfs.model import FileStatus, WrittenBlock, failure
from minicluster.dfs.namespace import Namespace, now_ms


class Uploads:
    def __init__(self, db: sqlite3.Connection, namespace: Namespace) -> None:
        self._db = db
        self._namespace = namespace

    def check_free(self, path: str, overwrite: bool) -> None:
        if (old := self._namespace.stat(path)) and (old.is_folder or not overwrite):
            raise failure(errno.EEXIST, old.path)

    def begin(
        self,
        path: str,
        block_size: int,
        replication: int,
        overwrite: bool,
        parents: bool,
        owner: str = "",
        permission: int = 0o644,
    ) -> int:
        self.check_free(path, overwrite)
        folder = self._namespace.folder_for(path, parents, owner)
        upload = self._namespace.insert(
            folder, None, owner, permission, block_size=block_size, replication=replication
        )
        self._db.execute("INSERT INTO uploads VALUES (?, ?, NULL)", (upload, overwrite))
        return upload

    def begin_append(self, file: FileStatus) -> int:
        """As the file's child, so that it goes when the file does."""
        upload = self._namespace.insert(file.id, None, "", 0, replication=file.replication)
        self._db.execute("INSERT INTO uploads VALUES (?, 0, ?)", (upload, file.id))
        return upload

    def replication(self, path: str, upload: int) -> int:
        return self._require(path, upload)[1]

    def add_block(self, upload: int, nodes: Sequence[str]) -> int:
        # Random, so that no file left on a node can ever pass for a newer block.
        block = secrets.randbelow(2**62) + 1
        self._db.execute("INSERT INTO blocks (id, inode) VALUES (?, ?)", (block, upload))
        self._db.executemany(
            "INSERT INTO replicas (block, node) VALUES (?, ?)", [(block, node) for node in nodes]
        )
        self._namespace.touch(upload)
        return block

    def finish(self, path: str, upload: int, written: Sequence[WrittenBlock]) -> None:
        parent, _, overwrite, appends_to = self._require(path, upload)
        file = appends_to or upload
        (size,) = self._db.execute("SELECT size_bytes FROM inodes WHERE id = ?", (file,)).fetchone()
        for block in written:
            self._db.execute(
                "DELETE FROM replicas WHERE block = ? AND node NOT IN "
                "(SELECT value FROM json_each(?))",
                (block.id, json.dumps(block.nodes)),
            )
            known = self._db.execute(
                "SELECT coalesce(offset, ?) FROM blocks JOIN replicas ON block = id "
                "WHERE id = ? AND inode IN (?, ?)",
                (size, block.id, upload, file),
            ).fetchone()
            if not known:
                raise failure(errno.EIO, path, "A block lost its replicas while it was written")
            self._db.execute(
                "UPDATE blocks SET inode = ?, offset = ?, length = ?, tail_sum = ? WHERE id = ?",
                (file, known[0], block.length, block.tail_sum, block.id),
            )
            size = known[0] + block.length
        self._db.execute("UPDATE inodes SET size_bytes = ? WHERE id = ?", (size, file))
        self._namespace.touch(file)
        if appends_to:
            self.drop(upload)
        else:
            self._name(path, upload, parent, overwrite)

    def drop(self, upload: int) -> None:
        self._db.execute("DELETE FROM inodes WHERE id = ? AND name IS NULL", (upload,))

    def drop_older_than(self, age_ms: int) -> None:
        self._db.execute(
            "DELETE FROM inodes WHERE id IN (SELECT inode FROM uploads) AND modified_ms < ?",
            (now_ms() - age_ms,),
        )

    def _name(self, path: str, upload: int, folder: int, overwrite: bool) -> None:
        """In the folder where it began, even if that has been moved."""
        name = paths.names(path)[-1]
        old = self._db.execute(
            "SELECT id, is_folder FROM inodes WHERE parent = ? AND name = ?", (folder, name)
        ).fetchone()
        if old:
            if old[1] or not overwrite:
                raise failure(errno.EEXIST, path)
            self._db.execute("DELETE FROM inodes WHERE ? IN (id, parent)", (old[0],))
        self._db.execute("UPDATE inodes SET name = ? WHERE id = ?", (name, upload))
        self._db.execute("DELETE FROM uploads WHERE inode = ?", (upload,))
        self._db.execute("DELETE FROM blocks WHERE inode = ? AND offset IS NULL", (upload,))
        self._namespace.touch(folder)

    def _require(self, path: str, upload: int) -> tuple[int, int, bool, int | None]:
        row: tuple[int, int, bool, int | None] | None = self._db.execute(
            "SELECT parent, replication, overwrite, appends_to FROM uploads "
            "JOIN inodes ON id = inode WHERE inode = ?",
            (upload,),
        ).fetchone()
        if row is None:
            problem = "The file does not exist any more: it or its folder was removed meanwhile"
            raise failure(errno.ENOENT, path, problem)
        return row
