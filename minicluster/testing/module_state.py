"""Keep what one test's tasks do to the job's modules from reaching the next test's.

On a cluster that state goes with the containers. In local mode tasks run in pytest's process.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from minicluster.api.dag import DAG
from minicluster.api.errors import InvalidDAG
from minicluster.client.client import Client
from minicluster.client.code import local_files
from minicluster.client.handle import DAGHandle
from minicluster.client.pickling import JobPickler
from minicluster.testing.job_code import definitions, is_the_jobs

_MISSING = object()


class ForgetfulClient(Client):
    """On closing, it puts the modules of its DAGs back as they were when first submitted."""

    @functools.cached_property
    def _snapshot(self) -> _Snapshot:
        return _Snapshot()

    def submit(self, dag: DAG, **options: Any) -> DAGHandle:
        if isinstance(dag, DAG):
            pickler = JobPickler()
            code: list[object] = [vertex.processor for vertex in dag.vertices.values()]
            code += [edge.kind for edge in dag.edges]
            with contextlib.suppress(InvalidDAG):  # Submitting says it better.
                pickler.dumps(code, "the DAG")
            # A class that travels by value is the same object when it arrives in this process.
            self._snapshot.add_classes(c for c in definitions(*code) if isinstance(c, type))
            self._snapshot.add_modules(file.path for file in local_files(pickler.imports))
        return super().submit(dag, **options)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._snapshot.restore()


class _Snapshot:
    """Restores in place, so that whoever holds one of the objects still holds the real one."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        self._undo: list[Callable[[], object]] = []
        self._not_imported: set[str] = set()

    def add_classes(self, classes: Iterable[type]) -> None:
        self._add(list(classes))

    def add_modules(self, paths: Iterable[str]) -> None:
        wanted = set(paths)
        modules = [module for module in list(sys.modules.values()) if _path(module) in wanted]
        self._not_imported |= wanted - set(map(_path, modules))
        for module in modules:
            if self._seen.setdefault(id(module), token := (module,)) is token:
                self._add(self._add_attributes(module))

    def restore(self) -> None:
        while self._undo:
            self._undo.pop()()
        for name, module in list(sys.modules.items()) if self._not_imported else ():
            if _path(module) in self._not_imported:
                del sys.modules[name]
        self._not_imported.clear()

    def _add(self, pending: list[Any]) -> None:
        while pending:
            value = pending.pop()
            if type(value) in (str, int, float, bytes) or id(value) in self._seen:
                continue
            self._seen[id(value)] = value
            if isinstance(value, dict | list | set | deque):
                self._undo.append(functools.partial(_refill, value, value.copy()))
                pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, tuple):
                pending += value
            elif isinstance(value, FunctionType):
                pending += [value.__defaults__] if is_the_jobs(value) else []
            elif isinstance(value, functools._lru_cache_wrapper):
                self._undo.append(value.cache_clear)
            elif is_the_jobs(value if isinstance(value, type) else type(value)):
                pending += self._add_attributes(value)

    def _add_attributes(self, owner: object) -> list[Any]:
        saved = _attributes(owner)
        self._undo.append(functools.partial(_reset_attributes, owner, saved))
        return list(saved.values())


def _path(module: ModuleType) -> str | None:
    path: str | None = getattr(module, "__dict__", {}).get("__file__")
    return path


def _attributes(owner: object) -> dict[str, Any]:
    attributes = getattr(owner, "__dict__", {}).items()
    return {name: value for name, value in attributes if not name.startswith("__")}


def _reset_attributes(owner: object, saved: dict[str, Any]) -> None:
    now = _attributes(owner)
    with contextlib.suppress(AttributeError):  # It is frozen, and was only caching.
        for name in now.keys() - saved.keys():
            if not isinstance(now[name], ModuleType):
                delattr(owner, name)
        for name, value in saved.items():
            if now.get(name, _MISSING) is not value:
                setattr(owner, name, value)


def _refill(container: Any, content: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(content)
