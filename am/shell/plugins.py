"""What every caller of plugins needs: to load one, and to run it off the master's loop."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from minicluster.fs import blobs
from minicluster.rpc.plan_pb2 import Blob

T = TypeVar("T")


def load_plugin(blob: Blob) -> Any:
    """The plugin, or None if the plan has none here."""
    return pickle.loads(blobs.fetch(blob)) if blob.WhichOneof("place") else None


class Loop(Protocol):
    """The master's one thread, as those on and off it see it."""

    def post(self, action: Callable[..., None], *arguments: Any) -> None:
        """From any thread: run `action` in a coming turn."""

    def run_aside(
        self,
        work: Callable[[], T],
        done: Callable[[T], None],
        failed: Callable[[BaseException], None],
    ) -> None:
        """Run `work`, which may block, off the loop. Its outcome comes back on it."""
