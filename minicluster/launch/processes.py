"""Fork children, notice their ends, and leave none behind. For single-threaded processes."""

from __future__ import annotations

import contextlib
import gc
import importlib
import itertools
import os
import signal
import socket
import sys
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from typing import NoReturn

from minicluster.launch import system

_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_WATCHED_SIGNALS = (*_ENDING_SIGNALS, signal.SIGCHLD)


def fork(
    name: str,
    main: Callable[[], object],
    *,
    keep: Collection[int] = (),
    when_orphaned: signal.Signals = signal.SIGKILL,
) -> int:
    """Run `main` in a child with default signal handling and only the descriptors to `keep`."""
    parent = os.getpid()
    # The collector would otherwise write to, and so copy, every page of inherited objects.
    gc.freeze()

    def child() -> None:
        signal.set_wakeup_fd(-1)
        for number in _WATCHED_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        system.signal_when_orphaned(parent, when_orphaned)
        system.set_name(name)
        for descriptor in map(int, os.listdir("/dev/fd")):
            if descriptor > 2 and descriptor not in keep:
                with contextlib.suppress(OSError):  # The listing's own.
                    os.close(descriptor)
        main()

    return os.fork() or run_and_exit(child)


def preload(modules: Iterable[str]) -> None:
    """Import these for the children to come."""
    gc.disable()
    for module in modules:
        # The process that needs it will meet the same error, and has someone to tell.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    gc.freeze()
    gc.enable()


def run_and_exit(main: Callable[[], object]) -> NoReturn:
    """Exit as Python would, but wait for no thread or exit handler: those can hang."""
    code = 1
    try:
        main()
        code = 0
    except SystemExit as request:
        if isinstance(request.code, int | None):
            code = (request.code or 0) % 256
        else:
            print(request.code, file=sys.stderr)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        os._exit(code)


class Children:
    """This process's children, adopted ones included. It can be given to `select`.

    It becomes readable when a child has ended or a signal asks this process to end.
    """

    def __init__(self) -> None:
        system.adopt_orphans()
        self.asked_to_end = False
        self.descendants = system.Descendants()
        self._signals, self._wakeup = socket.socketpair()
        self._signals.setblocking(False)
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        for number in _WATCHED_SIGNALS:
            signal.signal(number, self._note)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def _note(self, number: int, _frame: object) -> None:
        self.asked_to_end |= number in _ENDING_SIGNALS

    def fileno(self) -> int:
        return self._signals.fileno()

    def reap(self) -> dict[int, int]:
        """The exit code of each child that has ended since the last call. Negative: a signal."""
        with contextlib.suppress(BlockingIOError):
            self._signals.recv(4096)
        return dict(_ended_children())

    def kill_all(self, spare: Container[int] = ()) -> None:
        """Returns when the only descendants left are the children to `spare` and their own."""
        untouchable: set[int] = set()
        while _has_children():
            families = self.descendants.by_child()
            victims = [pid for pid in families if pid not in spare and pid not in untouchable]
            if not victims:
                return
            pids = [pid for child in victims for pid in families[child]]
            # All are frozen first, so that none takes another's end for a failure, or forks.
            for number, pid in itertools.product((signal.SIGSTOP, signal.SIGKILL), pids):
                try:
                    os.kill(pid, number)
                except PermissionError:  # It ran sudo, say. Waiting for it would never end.
                    untouchable.add(pid)
                except ProcessLookupError:
                    pass
            for child in set(victims) - untouchable:
                os.waitpid(child, 0)


def _has_children() -> bool:
    if not hasattr(os, "waitid"):
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _ended_children() -> Iterator[tuple[int, int]]:
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
