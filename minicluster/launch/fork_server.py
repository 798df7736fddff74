"""The parent of a node's containers: it forks them, watches them and reports their ends.

It talks to its node manager in pickles over a socket pair that only those two hold, and ends,
with all its descendants, when that closes.
"""

from __future__ import annotations

import os
import pickle
import selectors
import signal
import socket
import struct
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from minicluster.api.config import Config, cluster
from minicluster.launch import container, processes, system
from minicluster.launch.layout import tree_bytes

HEADER = struct.Struct("!Q")
_MAX_ORDER_BYTES = 2**17
# A little work may not show in a process's pulse, so one check in this many measures it anyway.
_MOST_RESTS = 8
_IDLE_SLOWING = 4


class Kill(NamedTuple):
    container: str


class Started(NamedTuple):
    container: str
    pid: int


class NotStarted(NamedTuple):
    container: str
    error: str


class Exited(NamedTuple):
    container: str
    code: int
    excess_use_bytes: int  # What it used, if it was killed for that.
    was_silent: bool  # It was killed for staying stopped.
    exceeded_log_bytes: int  # The limit, if it was killed for printing more.


def frame(message: container.Launch | Kill | Started | NotStarted | Exited) -> bytes:
    body = pickle.dumps(message)
    return HEADER.pack(len(body)) + body


def order(supervisor: socket.socket, modules: list[str]) -> socket.socket:
    """Ask for a fork server that has these modules. The link to it can be written to at once."""
    ours, theirs = socket.socketpair()
    with theirs:
        names = "\n".join(modules).encode()[:_MAX_ORDER_BYTES]
        socket.send_fds(supervisor, [names], [theirs.fileno()])
    return ours


def receive_order(node_manager: socket.socket) -> tuple[str, socket.socket | None]:
    """The modules and the link of an order. A message of another kind has no link."""
    text, descriptors, _, _ = socket.recv_fds(node_manager, _MAX_ORDER_BYTES, 1)
    link = socket.socket(fileno=descriptors[0]) if descriptors else None
    return text.decode(errors="replace"), link


@dataclass
class _Container:
    id: str
    limit_bytes: int
    silence_limit_s: float
    log_dir: Path
    is_master: bool
    silent_s: float = 0
    excess_use_bytes: int = 0
    exceeded_log_bytes: int = 0
    activity: object = None
    has_children: bool = False
    is_resting: bool = False
    checks: int = 0

    @property
    def is_silent(self) -> bool:
        return 0 < self.silence_limit_s < self.silent_s


class ForkServer:
    def __init__(self, link: socket.socket, conf: Config) -> None:
        self._link = link
        self._checks_memory = conf[cluster.MEMORY_CHECK]
        self._check_interval_s = conf[cluster.MEMORY_CHECK_INTERVAL_MS] / 1000
        self._log_limit_bytes = conf[cluster.LOG_LIMIT_BYTES]
        self._containers: dict[int, _Container] = {}
        self._families: dict[int, list[int]] = {}
        self._families_as_of: int | None = None

    def run(self) -> None:
        self._children = processes.Children()
        try:
            self._serve()
        except (EOFError, ConnectionError):
            pass  # The node manager is gone, or has a newer fork server.
        finally:
            self._children.kill_all()

    def _serve(self) -> None:
        selector = selectors.DefaultSelector()
        selector.register(self._link, selectors.EVENT_READ, self._obey)
        selector.register(self._children, selectors.EVENT_READ, self._reap)
        last_check = time.monotonic()
        while not self._children.asked_to_end:
            next_check = last_check + self._pause_s() if self._containers else None
            for key, _ in selector.select(next_check and next_check - time.monotonic()):
                key.data()
            if next_check is None:
                last_check = time.monotonic()
            elif time.monotonic() >= next_check:
                self._check()
                last_check = time.monotonic()

    def _pause_s(self) -> float:
        """An idle session's master may stay for hours."""
        idle = all(c.is_master and c.is_resting for c in self._containers.values())
        return self._check_interval_s * (_IDLE_SLOWING if idle else 1)

    def _receive(self, size: int) -> bytes:
        received = bytearray()
        while len(received) < size:
            if not (part := self._link.recv(size - len(received))):
                raise EOFError
            received += part
        return bytes(received)

    def _obey(self) -> None:
        (size,) = HEADER.unpack(self._receive(HEADER.size))
        request = pickle.loads(self._receive(size))
        if isinstance(request, Kill):
            for pid, running in self._containers.items():
                if running.id == request.container:
                    os.kill(pid, signal.SIGKILL)
        else:
            self._link.sendall(frame(self._launch(request)))

    def _launch(self, launch: container.Launch) -> Started | NotStarted:
        context = launch.context
        try:
            pid = processes.fork(launch.process_name, partial(container.enter, launch))
        except OSError as error:
            return NotStarted(context.id, str(error))
        self._containers[pid] = _Container(
            context.id,
            context.memory_mb * 2**20,
            launch.silence_limit_ms / 1000,
            Path(context.log_dir),
            is_master=not context.vcores,
        )
        return Started(context.id, pid)

    def _reap(self) -> None:
        exits = [
            Exited(
                ended.id, code, ended.excess_use_bytes, ended.is_silent, ended.exceeded_log_bytes
            )
            for pid, code in self._children.reap().items()
            if (ended := self._containers.pop(pid, None))
        ]
        if exits:
            # A container is reported gone only when everything that it started is.
            self._children.kill_all(spare=self._containers)
            self._link.sendall(b"".join(map(frame, exits)))

    def _check(self) -> None:
        """Ask the kernel: a task that holds the GIL could send no heartbeat, and yet is alive.

        Checks are counted, so that time in which the whole node was stopped is not.
        """
        for pid, running in self._containers.items():
            stopped, activity = system.pulse(pid)
            running.silent_s = running.silent_s + self._check_interval_s if stopped else 0
            running.is_resting = activity == running.activity and not stopped
            running.activity, running.checks = activity, running.checks + 1
            # Measuring containers that do nothing is most of what an idle node would do.
            if not running.is_resting or running.has_children or not running.checks % _MOST_RESTS:
                self._measure(pid, running)
            if running.is_silent or running.exceeded_log_bytes or running.excess_use_bytes:
                os.kill(pid, signal.SIGKILL)

    def _measure(self, pid: int, running: _Container) -> None:
        newest_pid = system.newest_pid()
        if newest_pid is None or newest_pid != self._families_as_of:
            self._families, self._families_as_of = self._children.descendants.by_child(), newest_pid
        family, limit_bytes = self._families.get(pid, ()), running.limit_bytes
        running.has_children = len(family) > 1
        if 0 < self._log_limit_bytes < tree_bytes(running.log_dir):
            running.exceeded_log_bytes = self._log_limit_bytes
        if not self._checks_memory or system.resident_bytes(family) <= limit_bytes:
            return
        if system.private_bytes(family) <= limit_bytes:
            return
        # Once more, since a child that came or went during a reading is counted twice.
        used_bytes = system.private_bytes(self._children.descendants.by_child().get(pid, ()))
        if used_bytes > limit_bytes:
            running.excess_use_bytes = used_bytes
