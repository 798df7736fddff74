"""What the name node does for its clients. Each operation is one transaction."""

from __future__ import annotations

import errno
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from minicluster.api.config import Config, locality
from minicluster.dfs import model
from minicluster.dfs.block_map import BlockMap, DataNode
from minicluster.dfs.chunks import CHUNK_BYTES
from minicluster.dfs.healer import Healer
from minicluster.dfs.model import Block, BlockLocation, WrittenBlock, failure
from minicluster.dfs.namespace import Namespace, now_ms
from minicluster.dfs.placement import Placement
from minicluster.dfs.replicas import Site
from minicluster.dfs.store import Store
from minicluster.dfs.streams import Reader, Writer
from minicluster.dfs.uploads import Uploads
from minicluster.hadoop.identity import login_name

_BLOCKS_PER_LOOKUP = 8
_ANSWERS_KEPT = 1000
# An upload that has added no block for this long was abandoned.
_UPLOAD_LEASE_MS = 24 * 3600 * 1000


class Operations:
    def __init__(
        self, file: Path, run: str, conf: Config, survey: Callable[[], dict[str, DataNode]]
    ) -> None:
        """`run` is the stamp of this start of the cluster."""
        self._run = run
        self._site = Site(conf)
        self._store = store = Store(file)
        self._db = store.db
        with store.transaction():
            self._namespace = names = Namespace(store.db, login_name())
            self._uploads = Uploads(store.db, names)
            self._uploads.drop_older_than(min(_UPLOAD_LEASE_MS, _age_ms(run)))
        self._blocks = BlockMap(store.db, survey)
        self._blocks.refresh()
        self._placement = Placement()
        timeout_s = conf[locality.SOCKET_TIMEOUT_MS] / 1000
        self.healer = Healer(store, self._blocks, self._placement, timeout_s)
        self._appending: set[int] = set()
        self._queries: dict[str, Callable[..., Any]] = {
            "stat": names.stat,
            "list": names.children,
            "summary": names.summary,
            "check_free": self._uploads.check_free,
            "locate": self._locate,
            "locations": self._locations,
            "stale_claims": self._stale_claims,
        }
        self._changes: dict[str, Callable[..., Any]] = {
            "make_folder": names.make_folder,
            "rename": names.rename,
            "delete": self._delete,
            "change": self._change,
            "begin_upload": self._begin_upload,
            "add_block": self._add_block,
            "finish_upload": self._finish_upload,
            "drop_upload": self._uploads.drop,
            "report_damage": self._report_damage,
            "claim": self._claim,
        }

    def call(self, name: str, *arguments: Any, fresh: bool = False, request: str = "") -> Any:
        """`fresh`: see first which nodes are alive. A repeated `request` changes nothing more."""
        if fresh:
            self._blocks.refresh()
        with self._store.transaction():
            if name in self._queries:
                return self._queries[name](*arguments)
            given = "SELECT answer FROM answers WHERE request = ?"
            if request and (row := self._db.execute(given, (request,)).fetchone()):
                return json.loads(row[0])
            answer = self._changes[name](*arguments)
            if request:
                number = self._db.execute(
                    "INSERT INTO answers VALUES (NULL, ?, ?)", (request, json.dumps(answer))
                ).lastrowid
                self._db.execute(
                    "DELETE FROM answers WHERE number < ? - ?", (number, _ANSWERS_KEPT)
                )
            return answer

    @contextmanager
    def appending(self, path: str) -> Iterator[Writer]:
        """Only the name node appends, so no writer that died can keep a file to itself."""
        with self._store.transaction():
            file = self._namespace.require_file(path)
            if file.id in self._appending:
                raise failure(errno.EBUSY, file.path, "Another client is appending to the file")
            upload = self._uploads.begin_append(file)
            self._appending.add(file.id)
        try:
            with Writer(self.call, self._site, file.path, upload, file.block_size) as writer:
                if in_last_block := file.size_bytes % file.block_size:
                    reader = Reader(self.call, self._site, file)
                    reader.seek(file.size_bytes - in_last_block % CHUNK_BYTES)
                    tail = reader.read()
                    writer.resume(self._last_block(file), tail)
                yield writer
        finally:
            self._appending.remove(file.id)

    def _last_block(self, file: model.FileStatus) -> Block:
        with self._store.transaction():
            (last,) = self._located(file.path, file.id, file.size_bytes, model.WRITE, "")
        return last._replace(replicas=[r for r in last.replicas if r.url and not r.damaged])

    def _locate(self, path: str, file: int, offset: int, reader: str) -> list[Block]:
        return self._located(path, file, offset, model.READ, reader)

    def _located(self, path: str, file: int, offset: int, right: str, reader: str) -> list[Block]:
        if blocks := self._blocks.of_file(file, offset, _BLOCKS_PER_LOOKUP, right, reader):
            return blocks
        raise failure(errno.ENOENT, path, "The file that was opened does not exist any more")

    def _locations(self, path: str) -> list[BlockLocation]:
        return self._blocks.locations(self._namespace.require_file(path).id)

    def _delete(self, path: str, recursive: bool) -> bool:
        self._db.execute("DELETE FROM claims WHERE scratch = ?", (path,))
        self.healer.wake()
        return self._namespace.delete(path, recursive)

    def _change(self, path: str, attributes: dict[str, Any]) -> None:
        self._namespace.change(path, attributes)
        self.healer.wake(replicas_changed="replication" in attributes)

    def _begin_upload(self, *arguments: Any) -> int:
        self._uploads.drop_older_than(_UPLOAD_LEASE_MS)
        return self._uploads.begin(*arguments)

    def _add_block(self, path: str, upload: int, writer: str, suspects: list[str]) -> Block:
        living = self._blocks.living
        trusted = {id: node for id, node in living.items() if node.url not in suspects}
        racks = {id: node.rack for id, node in (trusted or living).items()}
        nodes = self._placement.add(racks, [], self._uploads.replication(path, upload), writer)
        block = self._uploads.add_block(upload, nodes)
        return Block(block, 0, 0, "", [self._blocks.replica(block, n, model.WRITE) for n in nodes])

    def _finish_upload(self, path: str, upload: int, written: list[Any]) -> None:
        blocks = [WrittenBlock(*fields) for fields in written]
        wanted = min(self._uploads.replication(path, upload), len(self._blocks.living))
        self._uploads.finish(path, upload, blocks)
        living = self._blocks.living.keys()
        if any(len(living & block.nodes) < wanted for block in blocks):
            self.healer.wake(replicas_changed=True)

    def _report_damage(self, block: int, node: str) -> None:
        self._blocks.mark_damaged(node, [block])
        self.healer.wake(replicas_changed=True)

    def _claim(self, scratch: str, destination: str) -> None:
        row = scratch, destination, self._run
        self._db.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", row)

    def _stale_claims(self) -> list[tuple[str, str]]:
        query = "SELECT scratch, destination FROM claims WHERE run != ?"
        return self._db.execute(query, (self._run,)).fetchall()


def _age_ms(run: str) -> int:
    return now_ms() - int(run)
