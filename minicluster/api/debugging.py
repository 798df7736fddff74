"""In local mode a task may be stopped in a debugger, and then no timeout should fire."""

from __future__ import annotations

import sys
import traceback


def a_thread_is_in_the_debugger() -> bool:
    return "bdb" in sys.modules and any(
        frame.f_globals.get("__name__") == "bdb"
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    )
