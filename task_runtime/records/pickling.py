"""Pickle records one by one, without repeating in each the classes that travel by value."""

from __future__ import annotations

import enum
import pickle
import weakref
from collections.abc import Iterable
from types import FunctionType, SimpleNamespace
from typing import Any

import cloudpickle
import xxhash

# Definitions ride in an output's report, which is journalled. Past this, records carry their own.
_DEFINITIONS_LIMIT_BYTES = 256 * 1024

_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


class Pickled(bytes):
    """An object as it was when it was written."""

    __slots__ = ()


def shared_class(digest: int) -> type:
    return _classes[digest]


def load_definitions(definitions: Iterable[bytes]) -> list[type]:
    """Records that use these classes can be unpickled for as long as the result is kept."""
    loaded = []
    for definition in definitions:
        digest = xxhash.xxh3_64_intdigest(definition)
        loaded.append(_classes.get(digest) or _classes.setdefault(digest, pickle.loads(definition)))
    return loaded


class RecordPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """With `share_classes`, another process needs `load_definitions(self.definitions)` first."""

    def __init__(self, share_classes: bool = False) -> None:
        self._parts: list[bytes] = []
        super().__init__(SimpleNamespace(write=self._parts.append), pickle.HIGHEST_PROTOCOL)
        self.definitions: list[bytes] = []
        self._room = _DEFINITIONS_LIMIT_BYTES if share_classes else 0
        self._reductions: dict[type, Any] = {}
        self._members: dict[tuple[type, str], Pickled] = {}

    def snapshot(self, value: Any) -> Pickled:
        if type(type(value)) is not enum.EnumType or value._name_ is None:
            return self._dumps(value)
        if (member := (type(value), value._name_)) not in self._members:
            self._members[member] = self._dumps(value)
        return self._members[member]

    def _dumps(self, value: Any) -> Pickled:
        try:
            pickle.Pickler.dump(self, value)
            return Pickled(b"".join(self._parts))
        except Exception as error:
            raise TypeError(
                f"A record must be picklable, and this {type(value).__name__} is not: {error}"
            ) from error
        finally:
            self._parts.clear()
            # `clear_memo` would stay as slow as the largest object has made it.
            self.memo: dict[int, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, type):
            is_users_function = type(obj) is FunctionType and obj is not shared_class
            return super().reducer_override(obj) if is_users_function else NotImplemented
        if obj in self._reductions:
            return self._reductions[obj]
        reduction = super().reducer_override(obj)
        if reduction is not NotImplemented:
            if self._room <= 0:
                return reduction
            reduction = self._share(obj)
        self._reductions[obj] = reduction
        return reduction

    def _share(self, cls: type) -> Any:
        definition = cloudpickle.dumps(cls)
        digest = xxhash.xxh3_64_intdigest(definition)
        _classes[digest] = cls
        self.definitions.append(definition)
        self._room -= len(definition)
        return shared_class, (digest,)
