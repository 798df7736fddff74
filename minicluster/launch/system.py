"""The calls that differ between Linux and other systems. Elsewhere, psutil stands in."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import sys
from collections.abc import Iterable

_LINUX = sys.platform == "linux"
# Elsewhere, system libraries crash in a forked child.
CONTAINERS_CAN_FORK = _LINUX

_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_libc = ctypes.CDLL(None, use_errno=True)


def _prctl(option: int, argument: ctypes.c_ulong | bytes) -> None:
    if _LINUX and _libc.prctl(option, argument, *[ctypes.c_ulong(0)] * 3):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")


def set_name(name: str) -> None:
    """What `ps` and `top` call this process."""
    _prctl(_PR_SET_NAME, name.encode())


def adopt_orphans() -> None:
    """Descendants that lose their parent become our children, so that none can slip away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def signal_when_orphaned(parent: int, number: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))
    if os.getppid() != parent:
        signal.raise_signal(number)


def _read_proc(pid: int | str, name: str) -> bytes:
    """Empty if the process is gone."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def name_of(pid: int) -> str:
    return _read_proc(pid, "comm").decode(errors="replace").strip()


def newest_pid() -> int | None:
    """While it stays the same, no process has been started. None where that cannot be told."""
    return int(_read_proc("sys", "kernel/ns_last_pid") or 0) or None


def pulse(pid: int) -> tuple[bool, object]:
    """Whether a signal (not a debugger) has stopped it, and something that changes as it works."""
    if _LINUX:
        stat = _read_proc(pid, "stat")
        return stat.rpartition(b")")[2].startswith(b" T"), stat
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_STOPPED, process.cpu_times()
    return False, None


def is_stopped(pid: int) -> bool:
    return pulse(pid)[0]


def forbid_writing(pid: int, forbidden: bool) -> None:
    """Have the kernel refuse the process every byte of a file. Only Linux can, for another."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    limits = (0, limits[1]) if forbidden else limits
    if pid == os.getpid():
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    elif _LINUX:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


class Descendants:
    """Finds the descendants of this process, which must adopt orphans."""

    def __init__(self) -> None:
        # A stranger never becomes ours, so it is read once. The inode tells a reused pid apart.
        self._strangers: set[tuple[int, int]] = set()

    def by_child(self, of: int | None = None) -> dict[int, list[int]]:
        """For each child of this process, or `of` a descendant: itself and all below it."""
        if not _LINUX:
            import psutil

            families = {}
            for child in psutil.Process(of).children():
                with contextlib.suppress(psutil.Error):
                    families[child.pid] = [p.pid for p in (child, *child.children(recursive=True))]
            return families

        with os.scandir("/proc") as entries:
            present = {(int(e.name), e.inode()) for e in entries if e.name.isdigit()}
        self._strangers &= present
        unknown = dict(present - self._strangers)
        me = os.getpid()
        children: dict[int, list[int]] = {}
        for pid in unknown:
            if pid != me and (stat := _read_proc(pid, "stat")):
                parent = int(stat.rpartition(b")")[2].split(maxsplit=2)[1])
                children.setdefault(parent, []).append(pid)
        roots = [0, *(pid for pid, _ in self._strangers)]
        strangers = _with_all_below(roots, children)[len(roots) :]
        self._strangers.update((pid, unknown[pid]) for pid in strangers)
        return {child: _with_all_below([child], children) for child in children.get(of or me, ())}


def _with_all_below(roots: list[int], children: dict[int, list[int]]) -> list[int]:
    found = list(roots)
    for pid in found:
        found += children.get(pid, ())
    return found


def resident_bytes(pids: Iterable[int]) -> int:
    """Cheap to read, but counts a shared page once for each process."""
    if _LINUX:
        statms = filter(None, (_read_proc(pid, "statm") for pid in pids))
        return sum(int(statm.split()[1]) for statm in statms) * _PAGE_BYTES
    return private_bytes(pids)


def private_bytes(pids: Iterable[int]) -> int:
    """Memory that no file backs, with a shared page divided among its sharers. Slow to read."""
    total = 0
    for pid in pids:
        if _LINUX:
            for line in _read_proc(pid, "smaps_rollup").splitlines():
                if line.startswith((b"Pss_Anon:", b"SwapPss:")):
                    total += int(line.split()[1]) * 1024
        else:
            import psutil

            with contextlib.suppress(psutil.Error):
                total += psutil.Process(pid).memory_full_info().uss
    return total
