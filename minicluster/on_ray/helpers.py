"""Small processes that serve an actor or the client, and tidy up however that one ends.

Each holds one end of a socket, and acts when the other closes. It is nobody's child, because Ray
kills the children of a worker. A process of an application holds a shared lock on that
application's folder on its node, so whoever gets the folder exclusively knows that all are gone.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path

from minicluster.api.config import Config, Key, cluster
from minicluster.fs import filesystem, scratch
from minicluster.launch import cleanup, fork_server, processes
from minicluster.launch.layout import Run, StateDir, locked, remove_tree
from minicluster.launch.starter import FORKING_ENVIRONMENT

# How long the containers of a killed client are given to go, before their files are removed.
_LAST_WRITES_S = 3


def start(
    helper: Callable[..., None], *arguments: str, keep: Collection[int] = ()
) -> socket.socket:
    """Run one of this module's helpers. It inherits the descriptors to `keep`."""
    ours, theirs = socket.socketpair()
    with theirs:
        words = [helper.__name__, str(theirs.fileno()), *arguments]
        subprocess.run(
            [sys.executable, "-P", "-m", __name__, *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd="/",
            env=os.environ | FORKING_ENVIRONMENT,
            pass_fds=[theirs.fileno(), *keep],
            start_new_session=True,
            check=True,
        )
    return ours


def node_settings(conf: Config) -> str:
    """Only these go on a helper's command line, since users' own keys may hold secrets."""
    names = {key.name for key in vars(cluster).values() if isinstance(key, Key)}
    return Config({name: conf[name] for name in names & conf.keys()}).to_json()


def finish(link: socket.socket) -> None:
    """Returns when the helper has ended."""
    with link:
        link.shutdown(socket.SHUT_WR)
        link.recv(1)


def occupy(application_dir: str) -> int:
    """The lock lasts as long as the descriptor."""
    Path(application_dir).mkdir(exist_ok=True)
    descriptor = os.open(application_dir, os.O_RDONLY | os.O_DIRECTORY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def remove_when_vacant(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError), locked(folder):
        remove_tree(folder)


def clear_staging(staging_dir: str, history_dir: Path) -> None:
    from minicluster.client.bundles import WORKSHOP

    remove_tree(history_dir / WORKSHOP)
    scratch.sweep(staging_dir)
    filesystem(staging_dir).remove(staging_dir)


def make_fork_servers(link: socket.socket, conf_json: str, cache_dir: str) -> None:
    """For a container actor, what the supervisor does for a node manager."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (order := fork_server.receive_order(link))[1]:
        with order[1] as server_link:
            processes.preload(order[0].split())
            main = fork_server.ForkServer(server_link, Config.from_json(conf_json)).run
            keep = [server_link.fileno()]
            processes.fork("mc-fork-server", main, keep=keep, when_orphaned=signal.SIGTERM)
    with contextlib.suppress(ChildProcessError):
        os.wait()  # With SIGCHLD ignored, this waits for all.
    remove_tree(Path(cache_dir))


def new_node_folder(parent: str) -> tuple[Path, socket.socket]:
    """A scratch folder, and the link to the helper that removes it.

    The helper makes it too: an actor may be killed at any moment, also before its helper runs.
    """
    link = start(keep_node_folder, os.path.abspath(parent or tempfile.gettempdir()))
    with link.makefile("rb") as answers:
        made = pickle.load(answers)
    if isinstance(made, OSError):
        link.close()
        raise made
    return made, link


def keep_node_folder(link: socket.socket, parent: str) -> None:
    try:
        os.makedirs(parent, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="minicluster-ray-", dir=parent))
    except OSError as error:
        link.sendall(pickle.dumps(error))
        return
    with contextlib.suppress(ConnectionError):
        link.sendall(pickle.dumps(folder))
        link.recv(1)
    for application_dir in list(folder.iterdir()):
        remove_when_vacant(application_dir)
    remove_tree(folder)


def tidy_after_client(link: socket.socket, home: str, stamp: str, staging: str, conf: str) -> None:
    """`staging` holds a folder for each application. A client that closes has removed those."""
    link.recv(1)
    run, files = Run(StateDir(Path(home)), stamp), filesystem(staging)
    try:
        entries = files.list(staging) if files.stat(staging) else []
        if left := [entry.path for entry in entries if entry.kind == "folder"]:
            time.sleep(_LAST_WRITES_S)
        for staging_dir in left:
            clear_staging(staging_dir, run.state.history / os.path.basename(staging_dir))
        files.remove(staging)
    finally:
        cleanup.clear_run(run, Config.from_json(conf))


if __name__ == "__main__" and not os.fork():
    _, name, descriptor, *given = sys.argv
    own_end = socket.socket(fileno=int(descriptor))
    processes.run_and_exit(lambda: globals()[name](own_end, *given))
