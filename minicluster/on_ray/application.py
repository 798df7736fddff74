"""An application on Ray: the client starts its master's actor, and the next if that one dies."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import ray

from minicluster.api.config import Config, master
from minicluster.api.errors import ClusterUnreachable
from minicluster.api.hosting import ContainerContext
from minicluster.api.loading import load
from minicluster.client.backend import Ending
from minicluster.client.link import GrpcLink
from minicluster.journal.shared import fetch_journal
from minicluster.launch.history import ApplicationRecord
from minicluster.on_ray import helpers
from minicluster.on_ray.facts import node_selector
from minicluster.on_ray.nodes import ANSWER_TIMEOUT_S, Nodes
from minicluster.rpc import tokens

_MASTER_ACTOR = "am.backends.ray:MasterActor"
_KILLED = Ending("KILLED", "The application was killed.")
# A start that takes longer is a wait for room. A node's loss is known this soon after its actors'.
_ORDINARY_START_S = 10
_NODE_NEWS_S = 1


class RayApplication:
    """All its state is guarded by the nodes' condition, so that one wait covers both."""

    def __init__(
        self,
        host: ContainerContext,
        conf: Config,
        journal_dir: str,
        record: ApplicationRecord,
        nodes: Nodes,
    ) -> None:
        """`host` lacks what depends on the master's node."""
        self.id = host.app_id
        self.staging_dir = host.staging_dir
        self.history_dir = host.history_dir
        self._host = host
        self._conf = conf
        self._journal_dir = journal_dir
        self._record = record
        self._nodes = nodes
        self._changed = nodes.changed
        self._epoch = self._linked_epoch = 0
        self._address = self._waiting = ""
        self._link: GrpcLink | None = None
        self._ending: Ending | None = None
        self._killed = self._forgotten = False
        self._thread = threading.Thread(target=self._supervise, name=self.id, daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    def next_link(self, on_waiting: Callable[[str], None]) -> GrpcLink | Ending:
        told = ""
        while True:
            with self._changed:
                has_news = self._changed.wait_for(
                    lambda: self._has_news() or self._waiting != told,  # noqa: B023
                    ANSWER_TIMEOUT_S,
                )
                if self._ending:
                    return self._ending
                if self._forgotten:
                    raise ClusterUnreachable(f"The client no longer follows {self.id}.")
                if self._has_news():
                    self._linked_epoch = self._epoch
                    token = tokens.issue(self._host.app_secret, tokens.CLIENT)
                    self._link = GrpcLink(self._address, token, self._host.tls)
                    return self._link
                told, orphaned = self._waiting, self._link if self._address else None
            if orphaned and not has_news:
                self.kill()
                return Ending("FAILED", f"The link to its master broke ({orphaned.problem()}).")
            on_waiting(told)

    def kill(self) -> None:
        with self._changed:
            self._killed = True
            self._changed.notify_all()
        self._thread.join()

    def forget(self) -> None:
        with self._changed:
            self._forgotten = True
            self._set_master("")

    def _has_news(self) -> bool:
        is_new = self._address and self._epoch > self._linked_epoch
        return bool(self._ending or self._forgotten or is_new)

    def _set_master(self, address: str) -> None:
        self._address, self._waiting = address, ""
        if self._link:
            self._link.interrupt()
        self._changed.notify_all()

    def _supervise(self) -> None:
        try:
            with self._changed:
                ending = self._run_masters()
        except Exception as error:
            ending = Ending("FAILED", f"Ray could not run its master: {error}")
        try:
            self._clean_up(ending)
        finally:
            with self._changed:
                self._ending = ending
                self._changed.notify_all()

    def _run_masters(self) -> Ending:
        failures: list[str] = []
        for self._epoch in itertools.count(1):
            if not self._nodes.table.running:
                self._say_waiting("Waiting for a node: none is running.")
                self._changed.wait_for(lambda: self._killed or self._nodes.table.running)
            if self._killed:
                return _KILLED
            options = {
                "num_cpus": 0,
                "memory": self._host.memory_mb * 2**20,
                "label_selector": node_selector(self._nodes.table.running, inside=True),
            }
            actor = ray.remote(load(_MASTER_ACTOR)).options(**options).remote()
            try:
                outcome = self._run_master(actor)
            finally:
                ray.kill(actor)
                self._set_master("")
            if isinstance(outcome, Ending):
                return outcome
            failures += [outcome] if outcome else []
            if len(failures) >= self._conf[master.MASTER_ATTEMPTS]:
                limit = f"{len(failures)} time(s), the limit of {master.MASTER_ATTEMPTS.name}"
                return Ending("FAILED", "\n".join([f"Its master died {limit}.", *failures]))
        raise AssertionError

    def _run_master(self, actor: Any) -> Ending | str:
        """Or why it died. Nothing, if its node was lost: that costs no attempt."""
        nodes, table = self._nodes, self._nodes.table
        host = dataclasses.replace(self._host, epoch=self._epoch)
        started = nodes.notifying(actor.start.remote(host, table, self._journal_dir))

        def start_is_settled() -> bool:
            none_left = table.running.keys().isdisjoint(nodes.table.running)
            return started.done() or self._killed or none_left

        if not self._changed.wait_for(start_is_settled, _ORDINARY_START_S):
            self._say_waiting(f"Waiting for Ray to find {host.memory_mb} MB for the master.")
            self._changed.wait_for(start_is_settled)
        if not started.done() or started.exception():
            return _why_it_died(started)
        address, node = started.result()
        self._set_master(address)
        finished = nodes.notifying(actor.run.remote())

        def is_lost() -> bool:
            return nodes.table.running.get(node) != table.running[node]

        told = table
        while not (finished.done() or self._killed or is_lost()):
            if told is not nodes.table:
                actor.set_nodes.remote(told := nodes.table)
            self._changed.wait()
        if finished.done() and not finished.exception():
            return Ending(*finished.result())
        lost = self._changed.wait_for(lambda: self._killed or is_lost(), _NODE_NEWS_S)
        return "" if lost else _why_it_died(finished)

    def _say_waiting(self, reason: str) -> None:
        self._waiting = reason
        self._changed.notify_all()

    def _clean_up(self, ending: Ending) -> None:
        for logs in self._nodes.call_each(lambda actor: actor.clear.remote(self.id)).values():
            for name, text in logs.items():
                file = Path(self.history_dir, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text and f"{text}\n")
        with contextlib.suppress(OSError):  # The client's janitor tries again.
            fetch_journal(self._journal_dir, self.history_dir, self._epoch)
            helpers.clear_staging(self.staging_dir, Path(self.history_dir))
        self._record.ended(*ending).write()


def _why_it_died(call: Future[Any]) -> str:
    return str(call.exception()) if call.done() else ""
