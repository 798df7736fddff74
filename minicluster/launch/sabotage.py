"""The faults that the supervisor carries out, for users and for application masters."""

from __future__ import annotations

import contextlib
import logging
import os
import sched
import signal
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import partial
from typing import Any

from minicluster.api.errors import Refused
from minicluster.launch import system
from minicluster.launch.container import TASK_PROCESS_NAME
from minicluster.launch.nodes import Facts, Node, Nodes
from minicluster.rpc.supervisor import INJECT

log = logging.getLogger(__name__)


class Saboteur:
    def __init__(
        self,
        nodes: Nodes,
        descendants: system.Descendants,
        restart_rm: Callable[[], None],
        timers: sched.scheduler,
    ) -> None:
        self._nodes = nodes
        self._descendants = descendants
        self._restart_rm = restart_rm
        self._timers = timers
        self._endings: dict[Hashable, sched.Event] = {}
        self._injected: set[tuple[str, int, int]] = set()

    def commands(self) -> dict[str, Callable[..., Any]]:
        def on_node(action: Callable[[Node], Future[Facts] | None]) -> Callable[..., Any]:
            return lambda node: action(self._nodes[node]) or self._nodes[node].facts

        return {
            "kill_node": on_node(self._nodes.kill),
            "pause_node": on_node(lambda node: self._pause(_living(node), float("inf"))),
            "resume_node": on_node(lambda node: self._resume(_living(node))),
            "restart_node": on_node(self._nodes.restart),
            "heal": self._heal,
            INJECT: self._inject,
        }

    def _inject(
        self,
        app: str,
        dag: int,
        number: int,
        kind: str,
        nodes: list[str],
        seconds: float,
        pid: int,
    ) -> None:
        """A new master repeats what its journal holds, since the old may have died unheard."""
        if (app, dag, number) in self._injected:
            return
        targets = [self._nodes[id] for id in nodes]
        self._injected.add((app, dag, number))
        log.info("%s asks for %s %s", app, kind, " ".join(nodes))
        match kind:
            case "KillNode":
                self._nodes.kill(*targets)
            case "PauseNode":
                self._pause(targets[0], seconds)
            case "CutLink":
                self._cut(nodes[0], nodes[1], seconds)
            case "FillDisk":
                self._fill_disk(targets[0], True)
            case "KillAM" | "KillContainer":
                if pid in self._processes(targets[0]):
                    _signal(pid, signal.SIGKILL)
            case "RestartRM":
                self._restart_rm()
            case _:
                raise Refused(f"The supervisor knows no fault {kind!r}.")

    def _heal(self) -> list[str]:
        """Returns the nodes that are dead."""
        self._resume(*self._nodes.all())
        for node in self._nodes.all():
            self._fill_disk(node, False)
        self._nodes.conditions.clear()
        for key in list(self._endings):
            self._cancel_ending(key)
        return [node.id for node in self._nodes.all() if not node.alive]

    def _processes(self, *nodes: Node) -> list[int]:
        families = self._descendants.by_child()
        return [pid for node in nodes for root in node.roots for pid in families.get(root, ())]

    def _pause(self, node: Node, seconds: float) -> None:
        if not node.up.done():  # Or whoever started it would wait as long.
            node.up.add_done_callback(lambda _: self._pause(node, seconds))
            return
        stopped: set[int] = set()
        # Again and again, since one may fork before it is reached.
        while running := [pid for pid in self._processes(node) if pid not in stopped]:
            for pid in running:
                _signal(pid, signal.SIGSTOP)
            stopped.update(running)
        self._end_after(seconds, node.manager, partial(self._resume, node))

    def _resume(self, *nodes: Node) -> None:
        for node in nodes:
            self._cancel_ending(node.manager)
        for pid in reversed(self._processes(*nodes)):
            _signal(pid, signal.SIGCONT)

    def _cut(self, node: str, other: str, seconds: float) -> None:
        set_cut = partial(self._nodes.conditions.set_cut, node, other)
        set_cut(True)
        self._end_after(seconds, frozenset((node, other)), partial(set_cut, False))

    def _fill_disk(self, node: Node, full: bool) -> None:
        """A task container that starts later sees the condition, and limits itself."""
        if not node.alive or self._nodes.conditions.is_full(node.id) == full:
            return
        self._nodes.conditions.set_full(node.id, full)
        for server in node.fork_servers:
            for container, family in self._descendants.by_child(of=server).items():
                # A master is spared: its journal is outside the node's folder.
                for pid in family if system.name_of(container) == TASK_PROCESS_NAME else ():
                    system.forbid_writing(pid, full)

    def _end_after(self, seconds: float, key: Hashable, end: Callable[[], None]) -> None:
        """Of two faults that overlap, the later end counts."""
        due = time.monotonic() + seconds
        if key not in self._endings or self._endings[key].time < due:
            self._cancel_ending(key)
            self._endings[key] = self._timers.enterabs(due, 0, end)

    def _cancel_ending(self, key: Hashable) -> None:
        with contextlib.suppress(KeyError, ValueError):  # There is none, or it has come.
            self._timers.cancel(self._endings.pop(key))


def _living(node: Node) -> Node:
    if not node.alive:
        raise Refused(f"{node.id} is dead. Restart it first.")
    return node


def _signal(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
