"""The tree of files and folders. Each call is made inside a transaction of the store."""

from __future__ import annotations

import errno
import sqlite3
import time
from typing import Any

from minicluster.dfs import paths
from minicluster.dfs.model import FileStatus, failure
from minicluster.dfs.store import ROOT

_SELECT = """
    SELECT name, is_folder, size_bytes, modified_ms, accessed_ms, block_size, replication, owner,
        owner_group, permission, id FROM inodes"""
_SUBTREE = """
    WITH RECURSIVE subtree (id) AS
        (VALUES (?) UNION ALL SELECT inodes.id FROM inodes JOIN subtree ON parent = subtree.id)"""
_ATTRIBUTES = {"modified_ms", "accessed_ms", "replication", "owner", "owner_group", "permission"}


def now_ms() -> int:
    return time.time_ns() // 10**6


class Namespace:
    def __init__(self, db: sqlite3.Connection, user: str) -> None:
        self._db = db
        self._user = user
        db.execute(
            "INSERT OR IGNORE INTO inodes (id, name, is_folder, modified_ms, owner, permission) "
            "VALUES (?, '', 1, ?, ?, ?)",
            (ROOT, now_ms(), user, 0o755),
        )

    def stat(self, path: str) -> FileStatus | None:
        steps = paths.names(path)
        found = self._walk(steps)
        return self._status(paths.join(steps), found[-1]) if len(found) > len(steps) else None

    def require(self, path: str) -> FileStatus:
        if status := self.stat(path):
            return status
        raise failure(errno.ENOENT, paths.url(path))

    def require_file(self, path: str) -> FileStatus:
        if (status := self.require(path)).is_folder:
            raise failure(errno.EISDIR, status.path)
        return status

    def children(self, path: str) -> list[FileStatus]:
        """In name order. A file lists itself."""
        status = self.require(path)
        if not status.is_folder:
            return [status]
        rows = self._db.execute(
            f"{_SELECT} WHERE parent = ? AND name IS NOT NULL ORDER BY name", (status.id,)
        )
        return [self._status(f"{status.path.removesuffix('/')}/{row[0]}", row) for row in rows]

    def summary(self, path: str) -> tuple[int, int, int, int]:
        """Folders, files, their bytes, and their bytes with replication."""
        totals: tuple[int, int, int, int] = self._db.execute(
            f"{_SUBTREE} SELECT sum(is_folder), sum(NOT is_folder), sum(size_bytes), "
            "sum(size_bytes * replication) FROM inodes JOIN subtree USING (id) "
            "WHERE name IS NOT NULL",
            (self.require(path).id,),
        ).fetchone()
        return totals

    def make_folder(
        self, path: str, parents: bool, owner: str = "", permission: int = 0o755
    ) -> int:
        """Returns its id. Does nothing if it exists."""
        steps = paths.names(path)
        found = self._walk(steps)
        missing = steps[len(found) - 1 :]
        if not found[-1][1]:
            raise failure(errno.ENOTDIR if missing else errno.EEXIST, paths.join(steps))
        if len(missing) > 1 and not parents:
            raise failure(errno.ENOENT, paths.join(steps[:-1]))
        folder: int = found[-1][-1]
        for name in missing:
            self.touch(folder)
            folder = self.insert(folder, name, owner, permission, is_folder=True)
        return folder

    def folder_for(self, path: str, parents: bool, owner: str = "") -> int:
        """The id of the folder in which `path` is to be made."""
        steps = paths.names(path)
        found = self._walk(steps[:-1])
        if not found[-1][1]:
            raise failure(errno.ENOTDIR, paths.join(steps))
        if len(found) < len(steps) and not parents:
            raise failure(errno.ENOENT, paths.join(steps[:-1]))
        return self.make_folder(paths.join(steps[:-1]), True, owner)

    def insert(
        self,
        parent: int | None,
        name: str | None,
        owner: str,
        permission: int,
        *,
        is_folder: bool = False,
        block_size: int = 0,
        replication: int = 0,
    ) -> int:
        when, owner = now_ms(), owner or self._user
        id = self._db.execute(
            "INSERT INTO inodes (parent, name, is_folder, modified_ms, accessed_ms, block_size, "
            "replication, owner, permission) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (parent, name, is_folder, when, when, block_size, replication, owner, permission),
        ).lastrowid
        assert id
        return id

    def rename(self, source: str, target: str, replace: bool) -> None:
        """With `replace`, as in POSIX: a file may replace a file, and a folder an empty folder."""
        moved, steps = self.require(source), paths.names(target)
        target = paths.join(steps)
        if target == moved.path:
            return
        if moved.id == ROOT or target.startswith(f"{moved.path}/"):
            raise failure(errno.EINVAL, moved.path, "A folder cannot be moved into itself")
        folder = self.folder_for(target, parents=False)
        if old := self.stat(target):
            if not replace or old.is_folder != moved.is_folder:
                raise failure(errno.EEXIST, target)
            self.delete(target, recursive=False)
        self._touch_parent(moved.id)
        self._db.execute(
            "UPDATE inodes SET parent = ?, name = ? WHERE id = ?", (folder, steps[-1], moved.id)
        )
        self.touch(folder)

    def delete(self, path: str, recursive: bool) -> bool:
        """False if there was nothing. Uploads into a folder go with it."""
        if not (status := self.stat(path)):
            return False
        if status.id == ROOT:
            raise failure(errno.EPERM, status.path, "The root cannot be removed or replaced")
        child = "SELECT 1 FROM inodes WHERE parent = ? AND name IS NOT NULL"
        if not recursive and self._db.execute(child, (status.id,)).fetchone():
            raise failure(errno.ENOTEMPTY, status.path)
        self._touch_parent(status.id)
        self._db.execute(f"{_SUBTREE} DELETE FROM inodes WHERE id IN subtree", (status.id,))
        return True

    def change(self, path: str, attributes: dict[str, Any]) -> None:
        id = self.require(path).id
        for column in _ATTRIBUTES & attributes.keys():
            self._db.execute(
                f"UPDATE inodes SET {column} = ? WHERE id = ?", (attributes[column], id)
            )

    def touch(self, id: int) -> None:
        self._db.execute("UPDATE inodes SET modified_ms = ? WHERE id = ?", (now_ms(), id))

    def _touch_parent(self, id: int) -> None:
        self.touch(self._db.execute("SELECT parent FROM inodes WHERE id = ?", (id,)).fetchone()[0])

    def _walk(self, steps: list[str]) -> list[Any]:
        """The rows of the root and of as many of the steps as exist."""
        rows = [self._db.execute(f"{_SELECT} WHERE id = {ROOT}").fetchone()]
        for name in steps:
            query = f"{_SELECT} WHERE parent = ? AND name = ?"
            if not (row := self._db.execute(query, (rows[-1][-1], name)).fetchone()):
                break
            rows.append(row)
        return rows

    @staticmethod
    def _status(path: str, row: Any) -> FileStatus:
        return FileStatus(path, bool(row[1]), *row[2:])
