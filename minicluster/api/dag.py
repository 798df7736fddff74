"""A job as its author builds it. Each part is checked as it is added; `layout` checks the whole."""

from __future__ import annotations

import inspect
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from minicluster.api.arguments import is_text, path_text
from minicluster.api.config import Config
from minicluster.api.connectors import Sink, Source
from minicluster.api.edges import EdgeKind, ScatterGather
from minicluster.api.errors import InvalidDAG
from minicluster.api.layout import lay_out
from minicluster.api.loading import Deferred
from minicluster.api.managers import MAX_TASKS, VertexManager
from minicluster.api.processor import Processor
from minicluster.fs import filesystem, is_url
from minicluster.fs.local import normalized

if TYPE_CHECKING:
    from minicluster.api.processor import ProcessorLike

MAX_VERTICES = 10_000
MAX_EDGES = 50_000
MAX_NAME_LENGTH = 1000
_MAX_RESOURCE = 2**31 - 1
_Connector = TypeVar("_Connector", Source, Sink)


@dataclass(eq=False)
class Vertex:
    """One step of a job, run as `parallelism` tasks. `DAG.vertex` makes it."""

    name: str
    processor: ProcessorLike = field(repr=False)
    parallelism: int | None
    sources: dict[str, Source] = field(repr=False)
    sinks: dict[str, Sink] = field(repr=False)
    conf: Config = field(repr=False)
    memory_mb: int | None = field(repr=False)
    vcores: int | None = field(repr=False)
    env: dict[str, str] = field(repr=False)
    hints: list[tuple[str, ...]] = field(repr=False)
    manager: VertexManager | Deferred | None = field(repr=False)

    @property
    def members(self) -> tuple[Vertex, ...]:
        return (self,)


@dataclass(eq=False)
class VertexGroup:
    """Vertices that feed one merged input, or share sinks. `DAG.group` makes it."""

    name: str
    members: tuple[Vertex, ...]
    sinks: dict[str, Sink] = field(repr=False)


@dataclass(eq=False)
class Edge:
    source: Vertex | VertexGroup
    destination: Vertex
    kind: EdgeKind
    name: str | None

    @property
    def input_name(self) -> str:
        return self.name or self.source.name

    @property
    def output_name(self) -> str:
        return self.name or self.destination.name


class DAG:
    """A job: vertices that run code, and edges that move records between them."""

    def __init__(self, name: str, conf: Mapping[str, Any] | None = None) -> None:
        self.name = _name(name, "A DAG")
        self.conf = Config.check(conf)
        self.vertices: dict[str, Vertex] = {}
        self.groups: dict[str, VertexGroup] = {}
        self.edges: list[Edge] = []
        self.shipped: list[str] = []
        self._joined: set[tuple[Vertex, Vertex]] = set()

    def __repr__(self) -> str:
        return f"DAG({self.name!r}, vertices={list(self.vertices)})"

    def vertex(
        self,
        name: str,
        processor: ProcessorLike,
        parallelism: int | None = None,
        *,
        sources: Mapping[str, Source] | None = None,
        sinks: Mapping[str, Sink] | None = None,
        conf: Mapping[str, Any] | None = None,
        memory_mb: int | None = None,
        vcores: int | None = None,
        env: Mapping[str, object] | None = None,
        hints: Sequence[str | Iterable[str] | None] | None = None,
        manager: VertexManager | Deferred | None = None,
    ) -> Vertex:
        """Add a vertex.

        With no `parallelism` (or Tez's -1) the task count follows from its inputs. `hints` names,
        for each task, the node or nodes where it should run.
        """
        self._check_new_name(name, "A vertex")
        self._check_size(len(self.vertices) + 1, MAX_VERTICES, "vertices")
        who = f"Vertex {name!r}"
        _check_processor(processor, who)
        if not isinstance(manager, VertexManager | Deferred | None):
            raise InvalidDAG(f"{who} needs a VertexManager instance as manager, not {manager!r}.")
        tasks = None if parallelism == -1 else _count(parallelism, who, "parallelism", 0, MAX_TASKS)
        vertex = self.vertices[name] = Vertex(
            name,
            processor,
            tasks,
            _connectors(sources, Source, who),
            _connectors(sinks, Sink, who),
            Config.check(conf),
            _count(memory_mb, who, "memory_mb", 1, _MAX_RESOURCE),
            _count(vcores, who, "vcores", 1, _MAX_RESOURCE),
            _environment(env or {}, who),
            _hints(hints, tasks, who),
            manager,
        )
        return vertex

    def group(
        self, name: str, *vertices: Vertex | str, sinks: Mapping[str, Sink] | None = None
    ) -> VertexGroup:
        """Add a union of vertices. An edge from it is one input; its sinks are committed once."""
        self._check_new_name(name, "A group")
        members = tuple(self._find_vertex(vertex) for vertex in vertices)
        if not members or len(set(members)) < len(members):
            raise InvalidDAG(f"Group {name!r} needs at least one vertex, and each only once.")
        shared = _connectors(sinks, Sink, f"Group {name!r}")
        group = self.groups[name] = VertexGroup(name, members, shared)
        return group

    def edge(
        self,
        source: Vertex | VertexGroup | str,
        destination: Vertex | str,
        kind: EdgeKind | None = None,
        name: str | None = None,
    ) -> Edge:
        """Send what `source` writes to `destination`: by default, partitioned and sorted by key."""
        start, end = self._find(source), self._find_vertex(destination)
        who = f"The edge from {start.name!r} to {end.name!r}"
        if not isinstance(kind, EdgeKind | None):
            raise InvalidDAG(f"{who} needs a kind such as ScatterGather(), not {kind!r}.")
        self._check_size(len(self._joined) + len(start.members), MAX_EDGES, "edges")
        for member in start.members:
            if (member, end) in self._joined:
                raise InvalidDAG(
                    f"There is already an edge from {member.name!r} to {end.name!r}, and a pair "
                    "can have only one. Tag the records, or put a vertex in between."
                )
        edge = Edge(start, end, kind or ScatterGather(), None if name is None else _name(name, who))
        self._joined.update((member, end) for member in start.members)
        self.edges.append(edge)
        return edge

    def ship(self, *paths: str | os.PathLike[str] | ModuleType) -> None:
        """Put files, folders and packages in every task's `ctx.work_dir`, as they are at submit.

        A zip or tar archive is unpacked into a folder of its own name. Python code among them
        can be imported.
        """
        for path in paths:
            if isinstance(path, ModuleType):
                path = next(iter(getattr(path, "__path__", ())), None) or inspect.getfile(path)
            if is_url(absolute := path_text(path)):
                absolute = filesystem(absolute).absolute(absolute)
            else:
                absolute = normalized(os.path.expanduser(path))
            if absolute not in self.shipped:
                self.shipped.append(absolute)

    def verify(self) -> None:
        """Raise InvalidDAG if the DAG as a whole breaks a rule. Submitting does this too."""
        lay_out(self)

    def _check_size(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise InvalidDAG(
                f"DAG {self.name!r} would have more than the limit of {limit:,} {what}. Use the "
                "tasks of one vertex for like work, and one DAG for each round of a loop."
            )

    def _check_new_name(self, name: str, what: str) -> None:
        if _name(name, what) in self.vertices or name in self.groups:
            raise InvalidDAG(f"DAG {self.name!r} already has a vertex or group named {name!r}.")

    def _find(self, given: Vertex | VertexGroup | str) -> Vertex | VertexGroup:
        name = given.name if isinstance(given, Vertex | VertexGroup) else str(given)
        found = self.vertices.get(name) or self.groups.get(name)
        if found is None or not (found is given or isinstance(given, str)):
            raise InvalidDAG(
                f"{given!r} is not in DAG {self.name!r}. Use what its vertex() or group() returned."
            )
        return found

    def _find_vertex(self, given: Vertex | str) -> Vertex:
        found = self._find(given)
        if isinstance(found, VertexGroup):
            raise InvalidDAG(f"Group {found.name!r} can only be an edge's source. Name a vertex.")
        return found


def all_sinks(dag: DAG) -> Iterator[tuple[Vertex | VertexGroup, str, Sink]]:
    """Each with its owner and its name."""
    for owners in (dag.vertices, dag.groups):
        for owner in owners.values():
            yield from ((owner, name, sink) for name, sink in owner.sinks.items())


def _name(name: object, what: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InvalidDAG(f"{what} needs a name that is text and not blank, not {name!r}.")
    if len(name) > MAX_NAME_LENGTH or not is_text(name):
        raise InvalidDAG(
            f"{what} needs a name of at most {MAX_NAME_LENGTH:,} characters, with no undecodable "
            f"bytes, not {name!r:.80}."
        )
    return name


def _count(given: Any, who: str, what: str, low: int, high: int) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool) or not hasattr(given, "__index__") or not low <= given <= high:
        raise InvalidDAG(
            f"{who} has {what}={given!r}. Give a whole number from {low} to {high:,}, or None."
        )
    return operator.index(given)


def _check_processor(processor: Any, who: str) -> None:
    run = getattr(processor, "run", None if isinstance(processor, type) else processor)
    if not callable(run) or getattr(run, "__func__", run) is Processor.run:
        raise InvalidDAG(
            f"{who} needs a function of ctx, or a Processor with run(self, ctx), not {processor!r}."
        )
    lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
    if any(test(run) for test in lazy):
        raise InvalidDAG(
            f"{who} has a generator or async function as processor, whose body would never run. "
            "Use a plain function that writes to ctx.output()."
        )
    if isinstance(processor, type):
        if not _takes(processor, 0):
            raise InvalidDAG(
                f"{who} needs an instance of {processor.__name__}, with its arguments."
            )
    elif not _takes(run, 1):
        raise InvalidDAG(
            f"{who} has a processor that cannot be called with ctx alone. Write it as f(ctx), or "
            "run(self, ctx), and give it other arguments with functools.partial."
        )


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-ins do not say.
    return True


def _connectors(
    given: Mapping[str, _Connector] | None, kind: type[_Connector], who: str
) -> dict[str, _Connector]:
    what = kind.__name__.lower()
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(c, kind) for c in given.values()):
        raise InvalidDAG(
            f'{who} needs {what}s such as {{"name": Text{kind.__name__}(path)}}, not {given!r}.'
        )
    return {_name(name, f"{who}: a {what}"): connector for name, connector in given.items()}


def _environment(env: Mapping[str, object], who: str) -> dict[str, str]:
    if not isinstance(env, Mapping) or any(value is None for value in env.values()):
        raise InvalidDAG(f'{who} needs an env such as {{"NAME": "value"}}, with no None in it.')
    texts = {name: str(value) for name, value in env.items()}
    for name, value in texts.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name + value:
            raise InvalidDAG(f"{who} has env {name!r}: {value!r}, which no process can be given.")
        if not is_text(name + value):
            raise InvalidDAG(f"{who} has env {name!r}: {value!r}, which holds undecodable bytes.")
    return texts


def _hints(
    hints: Sequence[str | Iterable[str] | None] | None, tasks: int | None, who: str
) -> list[tuple[str, ...]]:
    if hints is None:
        return []
    is_list = isinstance(hints, Sized) and not isinstance(hints, str | Mapping)
    if not (is_list and len(hints) == tasks and all(isinstance(h, Iterable | None) for h in hints)):
        raise InvalidDAG(
            f"{who} has parallelism {tasks}, so hints must be a list of that length: "
            "a node id, a list of them or None for each task."
        )
    return [(hint,) if isinstance(hint, str) else tuple(map(str, hint or ())) for hint in hints]
