"""The code that a vertex runs, and what it sees of its task."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from minicluster.api.config import Config
    from minicluster.api.counters import Counter
    from minicluster.api.ports import Input, Output
    from minicluster.api.registry import Registry


class Context(Protocol):
    """The `ctx` of a processor: one attempt of one task. Indices and attempts count from 0."""

    @property
    def app_id(self) -> str: ...

    @property
    def vertex(self) -> str: ...

    @property
    def task_index(self) -> int: ...

    @property
    def attempt(self) -> int: ...

    @property
    def parallelism(self) -> int: ...

    @property
    def node(self) -> str: ...

    @property
    def conf(self) -> Config: ...

    @property
    def env(self) -> Mapping[str, str]: ...

    @property
    def work_dir(self) -> str:
        """The container's private folder, which holds what `DAG.ship` was given."""

    @property
    def registry(self) -> Registry: ...

    def input(self, name: str | None = None) -> Input:
        """Named after the edge, else the vertex, group or source. Optional if there is one."""

    def output(self, name: str | None = None) -> Output:
        """Named after the edge, else the vertex or sink. Optional if there is one."""

    def counter(self, group: str, name: str) -> Counter:
        """Only the task's final successful attempt counts."""

    def progress(self, fraction: float) -> None: ...

    def keep_alive(self) -> None:
        """Counts as progress, for work whose share done is unknown."""

    def send_event(
        self, event: Any, *, vertex: str | None = None, source: str | None = None
    ) -> None:
        """Send to the manager of `vertex` (default: this one), or its `source`'s initializer."""


class Processor:
    """A processor with state or hooks. Each attempt gets its own copy."""

    def initialize(self, ctx: Context) -> None:
        """Called before `run`."""

    def run(self, ctx: Context) -> None:
        raise NotImplementedError

    def handle_events(self, ctx: Context, events: Sequence[Any]) -> None:
        """Called with what the vertex's manager sent to this task."""

    def close(self, ctx: Context) -> None:
        """Called after `run`."""


ProcessorLike: TypeAlias = Callable[[Context], object] | Processor | type[Processor]
