"""Where things are in the state directory, and which clusters in it are alive.

    runs/<stamp>/        one start of a cluster: its address and scratch data; removed on stop
    logs/<stamp>.log     what that cluster's own processes printed
    history/<app id>/    an application's record, journal and container logs
    dfs/<name>/          the file system of the cluster with that name; kept on stop

A run is alive while its folder is locked. The kernel drops the lock with the last holder, so
neither a crash nor a reused pid can make a dead cluster look alive.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

_STAMP = re.compile(r"\d{13}")


def home() -> Path:
    """$MINICLUSTER_HOME, or else the user's state directory. It may not exist yet."""
    if given := os.environ.get("MINICLUSTER_HOME"):
        return Path(given).expanduser().absolute()
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (state if state.is_absolute() else Path.home() / ".local/state") / "minicluster"


class StateDir:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or home()
        self.runs = self.path / "runs"
        self.logs = self.path / "logs"
        self.history = self.path / "history"

    def create(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        for folder in (self.runs, self.logs, self.history):
            folder.mkdir(0o700, exist_ok=True)
            # Tokens will lie in it, and what looks like our leftovers will be deleted.
            status = folder.stat()
            if status.st_uid != os.geteuid() or status.st_mode & 0o077:
                raise PermissionError(f"{folder} is not minicluster's own, or is open to others")

    def all_runs(self) -> list[Run]:
        return [Run(self, stamp) for stamp in _stamps(self.runs, "")]

    def logged_runs(self) -> list[Run]:
        return [Run(self, stamp) for stamp in _stamps(self.logs, ".log")]


def _stamps(folder: Path, suffix: str) -> list[str]:
    """Oldest first. Other names are not ours, and so are never removed."""
    names = (path.name.removesuffix(suffix) for path in folder.glob(f"*{suffix}"))
    return sorted(filter(_STAMP.fullmatch, names))


class Run:
    """One start of a cluster. Its stamp is the time of that start, in milliseconds."""

    def __init__(self, state: StateDir, stamp: str) -> None:
        self.state = state
        self.stamp = stamp
        self.path = state.runs / stamp
        self.log = state.logs / f"{stamp}.log"
        self.name_file = self.path / "name"
        self.address_file = self.path / "address.json"
        self.staging = self.path / "staging"

    def node_dir(self, node: str) -> Path:
        return self.path / node

    def dfs_dir(self, cluster_name: str) -> Path:
        """The name node's database, and a folder of blocks for each node."""
        return self.state.path / "dfs" / cluster_name if cluster_name else self.path / "dfs"

    def is_alive(self) -> bool:
        try:
            with locked(self.path, fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            return False

    def is_named(self, name: str) -> bool:
        try:
            return self.name_file.read_bytes() == name.encode()
        except (FileNotFoundError, NotADirectoryError):
            return False


@contextlib.contextmanager
def locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Lock a folder. A process that inherits the descriptor keeps the lock afterwards."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


def write_atomically(file: Path, text: str) -> None:
    partial = file.with_name(f".{file.name}.partial")
    partial.touch(0o600)
    partial.write_text(text)
    partial.replace(file)


def remove_tree(folder: Path) -> None:
    """Remove it if it is there, even where a task left read-only folders in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IRWXU)
            for child in folder.iterdir():
                remove_tree(child)
        shutil.rmtree(folder, ignore_errors=True)


def tree_bytes(folder: Path) -> int:
    total = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def tail(file: Path, limit_bytes: int = 4096) -> str:
    """The end of a log, or nothing if it cannot be read."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - limit_bytes))
            return stream.read(limit_bytes).decode(errors="replace").strip()
    except OSError:
        return ""
