"""Keep gRPC from harming the children that a user's process forks.

gRPC's fork handlers abort about one child in four if a call is under way, as one always is while
a client is open. Without them every child is sound, but would hang if it used gRPC itself.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from minicluster.api.errors import Refused

FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"

open_channels: weakref.WeakSet[Any] = weakref.WeakSet()
_lock = threading.Lock()
_inherited_grpc = False


@contextlib.contextmanager
def starting_grpc() -> Iterator[None]:
    """For making a channel or server. gRPC reads its settings at the first."""
    if _inherited_grpc and os.environ.get(FORK_SUPPORT, "0").lower() not in ("1", "true"):
        raise Refused(
            "This process was forked while its parent had a cluster or client open, and gRPC does "
            "not survive a fork. Close those first, or use multiprocessing.get_context('spawn')."
        )
    with _lock, contextlib.ExitStack() as stack:
        if FORK_SUPPORT not in os.environ:
            os.environ[FORK_SUPPORT] = "0"
            stack.callback(os.environ.pop, FORK_SUPPORT, None)
        yield


def _note_fork() -> None:
    global _inherited_grpc, _lock
    _inherited_grpc, _lock = _inherited_grpc or bool(open_channels), threading.Lock()


os.register_at_fork(after_in_child=_note_fork)
