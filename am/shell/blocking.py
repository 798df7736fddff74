"""Notice a plugin that blocks the master's loop, which then can tell nobody itself."""

from __future__ import annotations

import threading
from itertools import dropwhile
from types import FrameType

from am.shell.planner import Planner
from minicluster.api.config import Config, master
from minicluster.api.debugging import Call, a_thread_is_in_the_debugger, format_stack, stack_of
from minicluster.api.tracebacks import is_ours

# Looks are counted instead of seconds, so a master that was paused blames nobody.
_LOOKS = 10


def wait_unless_blocked(loop: threading.Thread, conf: Config) -> str:
    """Wait for the thread to end. If it stays in one call to a plugin instead, say where."""
    limit_s = conf[master.PLUGIN_TIMEOUT_S]
    seen: FrameType | None = None
    still_looks = 0
    while True:
        loop.join(limit_s / _LOOKS or None)
        if not loop.is_alive():
            return ""
        frames = _plugin_frames(loop)
        call = frames[0][0] if frames and not a_thread_is_in_the_debugger() else None
        seen, still_looks = call, still_looks + 1 if call and call is seen else 0
        if still_looks == _LOOKS:
            return (
                f"A plugin has blocked the application master for {limit_s:g} s "
                f"({master.PLUGIN_TIMEOUT_S.name}). Vertex and edge managers must return at once: "
                "do slow work in an initializer or a task. It was here:\n" + format_stack(frames)
            )


def _plugin_frames(thread: threading.Thread) -> list[Call]:
    """From where the planner, which calls every manager, went into someone else's code."""
    stack = stack_of(thread.ident)
    planning = dropwhile(lambda at: at[0].f_code is not Planner.advance.__code__, stack)
    return list(dropwhile(lambda at: is_ours(at[0]), planning))
