"""Objects that outlive a task in a reused container."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar, get_args

Scope = Literal["vertex", "dag", "application"]
T = TypeVar("T")


class Registry:
    """`ctx.registry`. A cache, never a channel: the next task may run in another container."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Scope, Any]] = {}

    def put(self, key: Hashable, value: Any, scope: Scope = "vertex") -> None:
        """Keep `value` until the container moves on to another vertex, DAG or application."""
        if scope not in get_args(Scope):
            raise ValueError(f"Unknown registry scope {scope!r}. Use one of {get_args(Scope)}.")
        self._entries[key] = scope, value

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self._entries[key][1] if key in self._entries else default

    def get_or_create(self, key: Hashable, create: Callable[[], T], scope: Scope = "vertex") -> T:
        if key not in self._entries:
            self.put(key, create(), scope)
        value: T = self._entries[key][1]
        return value

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def delete(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def clear(self, *scopes: Scope) -> None:
        self._entries = {k: entry for k, entry in self._entries.items() if entry[0] not in scopes}
