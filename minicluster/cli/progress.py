"""Show a DAG's progress on stderr until it ends: bars on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from minicluster.cli.output import colour_of, one_line, say
from minicluster.journal.history import FINAL_STATES
from minicluster.journal.words import count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from minicluster.client.handle import DAGHandle
    from minicluster.journal.history import DAGStatus, VertexStatus

_REFRESH_S = 0.1
_LINE_INTERVAL_S = 1.0
# Every task beyond the first wave waits for room. That is news only if nothing runs for this long.
_WAIT_NOTICE_S = 0.3

_Display = Callable[["DAGStatus"], None]


def follow(handle: DAGHandle, wait: Callable[[float], object], *, bars: bool = True) -> None:
    """Until `wait(timeout)` stops raising TimeoutError. Ctrl-C kills the DAG."""
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    busy_at = time.monotonic()
    with (_bars if bars and is_terminal else _lines)() as display:
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    wait(_REFRESH_S)
                    break
                status = handle.status()
                if any(vertex.running for vertex in status.vertices.values()):
                    busy_at = time.monotonic()
                stalled = time.monotonic() - busy_at > _WAIT_NOTICE_S
                display(status if stalled else status._replace(waiting=""))
        except KeyboardInterrupt:
            handle.kill()
            display(handle.status())
            raise
        display(handle.status())


def _tasks(vertex: VertexStatus) -> str:
    total = "?" if vertex.parallelism is None else f"{vertex.parallelism:,}"
    return f"{vertex.succeeded:,}/{total}"


def _attempts(vertex: VertexStatus) -> str:
    notes = [f"{vertex.running:,} running"] if vertex.running else []
    notes += [count(vertex.failed, "failed attempt")] if vertex.failed else []
    return ", ".join(notes)


@contextlib.contextmanager
def _lines() -> Iterator[_Display]:
    shown = waiting = ""
    shown_at = 0.0

    def display(status: DAGStatus) -> None:
        nonlocal shown, shown_at, waiting
        if status.waiting and status.waiting != waiting:
            say(f"Waiting: {status.waiting}")
        waiting = status.waiting
        line = "; ".join(
            f"{one_line(name)} {_tasks(vertex)}" + (f" ({n})" if (n := _attempts(vertex)) else "")
            for name, vertex in status.vertices.items()
        )
        due = status.state in FINAL_STATES or time.monotonic() - shown_at > _LINE_INTERVAL_S
        if line != shown and due and status.state != "NEW":
            say(line)
            shown, shown_at = line, time.monotonic()

    yield display


@contextlib.contextmanager
def _bars() -> Iterator[_Display]:
    from rich.console import Console
    from rich.live import Live

    began = time.monotonic()
    with Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as live:
        yield lambda status: live.update(_draw(status, time.monotonic() - began), refresh=True)


def _draw(status: DAGStatus, seconds: float) -> RenderableType:
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, max_width=24)
    table.add_column()
    table.add_column(no_wrap=True, justify="right")
    table.add_column(no_wrap=True)
    for name, vertex in status.vertices.items():
        colour = colour_of(vertex.state)
        done = vertex.succeeded or vertex.state == "SUCCEEDED"
        bar = ProgressBar(
            vertex.parallelism or 1, done, width=24, complete_style=colour, finished_style=colour
        )
        state = vertex.state.lower() if vertex.state in FINAL_STATES else ""
        note = Text(", ".join(filter(None, [state, _attempts(vertex)])), colour)
        table.add_row(Text(one_line(name), "bold"), bar, _tasks(vertex), note)
    if status.state in FINAL_STATES:
        return table
    if status.waiting:
        return Group(table, Text(f"{seconds:.1f} s  Waiting: {one_line(status.waiting)}", "yellow"))
    doing = "starting" if status.state == "NEW" else status.state.lower()
    return Group(table, Text(f"{seconds:.1f} s  {doing}", "dim"))
