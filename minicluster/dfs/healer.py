"""Keep every block at its replication, and data nodes' disks in step with the record.

It all happens on one thread, so a deletion never crosses a copy of the same block.
"""

from __future__ import annotations

import json
import logging
import math
import threading
import time
from typing import Any

from minicluster.dfs import model
from minicluster.dfs.block_map import BlockMap, DataNode
from minicluster.dfs.model import Block
from minicluster.dfs.placement import Placement
from minicluster.dfs.requests import Request
from minicluster.dfs.store import Store

log = logging.getLogger(__name__)

_SURVEY_INTERVAL_S = 0.5
_RETRY_S = 2
_DELETIONS_PER_REQUEST = 1000
# With a damaged replica, or with other than the number wanted on the :nodes. Fewest first.
_UNSETTLED = """
    SELECT blocks.id, total(NOT damaged AND node IN (SELECT value FROM json_each(:nodes))) AS sound
    FROM blocks JOIN inodes ON inodes.id = inode JOIN replicas ON block = blocks.id
    WHERE offset IS NOT NULL GROUP BY blocks.id
    HAVING sound != min(replication, json_array_length(:nodes)) OR max(damaged) ORDER BY sound"""


class Healer:
    def __init__(
        self, store: Store, blocks: BlockMap, placement: Placement, timeout_s: float
    ) -> None:
        self._store = store
        self._db = store.db
        self._blocks = blocks
        self._placement = placement
        self._timeout_s = timeout_s
        self._woken = threading.Event()
        self._has_work = True
        self._retry_at = math.inf  # After a failure.
        self._audited: dict[str, DataNode] = {}  # The nodes whose replicas can be counted on.

    def wake(self, *, replicas_changed: bool = False) -> None:
        if replicas_changed:
            self._has_work = True
        self._woken.set()

    def run(self) -> None:
        next_survey = 0.0
        while True:
            self._woken.clear()
            if time.monotonic() >= next_survey:
                self._blocks.refresh()
                next_survey = time.monotonic() + _SURVEY_INTERVAL_S
            try:
                self._work()
            except OSError as error:
                log.error("Cannot heal the file system: %s", error)
                self._retry_later()
            self._woken.wait(_SURVEY_INTERVAL_S)

    def _work(self) -> None:
        living = self._blocks.living
        if self._audited != living:
            self._has_work = True
            self._audited = {id: n for id, n in self._audited.items() if living.get(id) == n}
            for id in living.keys() - self._audited.keys():
                self._audit(id, living[id])
        if self._has_work or time.monotonic() > self._retry_at:
            self._has_work, self._retry_at = False, math.inf
            with self._store.transaction():
                nodes = json.dumps([*self._audited])
                unsettled = self._db.execute(_UNSETTLED, {"nodes": nodes}).fetchall()
            for block, _ in unsettled:
                self._settle(block)
        for id in list(self._audited):
            self._collect_garbage(id)

    def _audit(self, id: str, node: DataNode) -> None:
        """Compare what a node that has appeared holds with what it should."""
        finished = "SELECT block FROM replicas JOIN blocks ON id = block WHERE node = ? AND length"
        with self._store.transaction():
            expected = {block for (block,) in self._db.execute(finished, (id,))}
        if (held := self._ask(id, node, "GET")) is None:
            return
        with self._store.transaction():
            self._blocks.mark_damaged(id, expected.difference(held))
            self._db.execute(
                "INSERT OR IGNORE INTO garbage SELECT :node, value FROM json_each(:held) "
                "WHERE NOT EXISTS (SELECT 1 FROM replicas WHERE block = value AND node = :node)",
                {"node": id, "held": json.dumps(held)},
            )
        self._audited[id] = node

    def _settle(self, id: int) -> None:
        racks = {name: node.rack for name, node in self._audited.items()}
        with self._store.transaction():
            if not (found := self._blocks.by_id(id)):
                return
            block, wanted = found
            reachable = [replica for replica in block.replicas if replica.node in racks]
            sound = [replica.node for replica in reachable if not replica.damaged]
            # Damaged replicas are kept till then, since their other chunks may yet be needed.
            if sound and len(sound) >= min(wanted, len(racks)):
                spare = self._placement.surplus(racks, sound, wanted)
                spare += [replica.node for replica in block.replicas if replica.damaged]
                self._db.executemany(
                    "DELETE FROM replicas WHERE block = ? AND node = ?", [(id, n) for n in spare]
                )
                return
            if not reachable:
                return
            (target,) = self._placement.add(racks, sound, len(sound) + 1)
        if self._copy(block._replace(replicas=reachable), target):
            self._settle(id)
        elif sound:
            self._retry_later()

    def _retry_later(self) -> None:
        self._retry_at = min(self._retry_at, time.monotonic() + _RETRY_S)

    def _copy(self, block: Block, target: str) -> bool:
        if (outcome := self._ask(target, self._audited[target], "POST", block, block.id)) is None:
            return False
        with self._store.transaction():
            for node in outcome["damaged"]:
                self._blocks.mark_damaged(node, [block.id])
            if "problem" in outcome:
                log.warning("Cannot copy block %d to %s: %s", block.id, target, outcome["problem"])
                return False
            self._db.execute(
                "DELETE FROM replicas WHERE block = ? AND node = ?", (block.id, target)
            )
            self._db.execute("INSERT OR IGNORE INTO garbage VALUES (?, ?)", (target, block.id))
            # Unless it has been removed or appended to meanwhile.
            return bool(
                self._db.execute(
                    "INSERT INTO replicas (block, node) "
                    "SELECT id, ? FROM blocks WHERE id = ? AND length = ?",
                    (target, block.id, block.length),
                ).rowcount
            )

    def _collect_garbage(self, id: str) -> None:
        query = f"SELECT block FROM garbage WHERE node = ? LIMIT {_DELETIONS_PER_REQUEST}"
        while True:
            with self._store.transaction():
                blocks = [block for (block,) in self._db.execute(query, (id,))]
            if not blocks or self._ask(id, self._audited[id], "DELETE", blocks) is None:
                return
            with self._store.transaction():
                self._db.executemany(
                    "DELETE FROM garbage WHERE node = ? AND block = ?", [(id, b) for b in blocks]
                )

    def _ask(
        self, id: str, node: DataNode, method: str, body: object = None, block: int | None = None
    ) -> Any:
        """None if the node fails. Then it is left alone until it has passed another audit."""
        target = f"/blocks/{block}" if block else "/blocks"
        # A copy may first have to give up on a silent replica.
        timeout_s = self._timeout_s * (3 if block else 1)
        try:
            with Request(
                node.url,
                method,
                target,
                model.ticket(node.secret, model.MANAGE, block),
                timeout_s,
                body=json.dumps(body).encode(),
            ) as request:
                return json.loads(request.reply())
        except (OSError, ValueError) as error:
            log.warning("The data node on %s failed: %s", id, error)
            self._audited.pop(id, None)
            return None
