"""Look at where other threads are: to say where one is stuck, or that it is only being debugged."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable
from types import FrameType

Call = tuple[FrameType, int]  # With its current line.


def stack_of(thread: int | None) -> list[Call]:
    """Outermost first. Empty if the thread has ended."""
    top = sys._current_frames().get(thread or 0)
    return list(traceback.walk_stack(top))[::-1] if top else []


def format_stack(calls: Iterable[Call]) -> str:
    return "".join(traceback.StackSummary.extract(calls).format()).rstrip()


def a_thread_is_in_the_debugger() -> bool:
    """In local mode a task or a plugin may be, and then no timeout should fire."""
    return "bdb" in sys.modules and any(
        frame.f_globals.get("__name__") == "bdb"
        for thread in sys._current_frames()
        for frame, _ in stack_of(thread)
    )
