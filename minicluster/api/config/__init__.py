"""Settings: checked once where they are given, then layered from cluster down to vertex.

Each key is defined once, in the module of the part that reads it.
"""

from __future__ import annotations

import functools
import json
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, overload

from minicluster.api.config import (
    cartesian,
    cluster,
    formats,
    locality,
    master,
    shuffle,
    sorting,
    testing,
)
from minicluster.api.config.inert import INERT_TEZ_KEYS
from minicluster.api.config.key import DEFINED, Key, T
from minicluster.api.errors import InvalidConfig

__all__ = [
    "DEFINED",
    "Config",
    "Key",
    "cartesian",
    "cluster",
    "formats",
    "locality",
    "master",
    "shuffle",
    "sorting",
    "testing",
]

_OWN_PREFIXES = ("tez.", "yarn.", "minicluster.")
_MISTYPED = 0.9  # How like one of ours any other key must be to get a warning.


class Config(Mapping[str, Any]):
    """The settings that were given. Looking up a known key that was not gives its default."""

    def __init__(self, checked: Mapping[str, Any] | None = None) -> None:
        self._values = dict(checked or {})

    @classmethod
    def check(cls, given: Mapping[str, Any] | None) -> Config:
        """Raises InvalidConfig for a mistyped key or a bad value."""
        if not isinstance(given, Mapping | None):
            raise InvalidConfig(
                f'conf is a dict such as {{"key": value}}, not a {type(given).__name__}.'
            )
        conf = cls({name: _check(name, value) for name, value in (given or {}).items()})
        for first in conf:
            last = first.removesuffix(".min-src-fraction") + ".max-src-fraction"
            if first in DEFINED and last in DEFINED:
                conf.check_order(DEFINED[first], DEFINED[last])
        return conf

    def check_order(self, first: Key[float], last: Key[float]) -> None:
        """For the two ends of a slow start. An end that was not given follows the beginning."""
        if last.name in self and self[last] < self[first]:
            raise InvalidConfig(f"{first.name} must not be above {last.name}.")

    @classmethod
    def from_json(cls, text: str) -> Config:
        return cls(json.loads(text) if text else None)

    def to_json(self) -> str:
        return json.dumps(self._values) if self._values else ""

    def __or__(self, overrides: Config) -> Config:
        return Config(self._values | overrides._values) if overrides else self

    @overload
    def __getitem__(self, key: Key[T]) -> T: ...

    @overload
    def __getitem__(self, key: str) -> Any: ...

    def __getitem__(self, key: Key[Any] | str) -> Any:
        if isinstance(key, Key):
            return self._values.get(key.name, key.default)
        return self._values[key] if key in self._values else DEFINED[key].default

    def __contains__(self, key: object) -> bool:
        return (key.name if isinstance(key, Key) else key) in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Config({self._values})"


@functools.lru_cache(maxsize=1024)
def _nearest(name: str, likeness: float) -> str:
    import difflib

    return "".join(difflib.get_close_matches(name.lower(), DEFINED, n=1, cutoff=likeness))


def _check(name: object, value: Any) -> Any:
    if not isinstance(name, str):
        raise InvalidConfig(f"Config keys are strings, not {name!r}.")
    if name in DEFINED:
        return DEFINED[name].parse(value)
    if name in INERT_TEZ_KEYS:
        warnings.warn(f"{name} is a Tez or YARN key that has no effect here.", stacklevel=5)
    elif name.lower().strip().startswith(_OWN_PREFIXES):
        raise InvalidConfig(f"Unknown config key {name!r}. Did you mean {_nearest(name, 0)!r}?")
    elif "." in name and (meant := _nearest(name, _MISTYPED)):
        warnings.warn(f"{name} is taken as your own key. Did you mean {meant}?", stacklevel=5)
    try:
        return json.loads(json.dumps(value, default=os.fspath))
    except (TypeError, ValueError):
        raise InvalidConfig(
            f"The value of {name!r} is a {type(value).__name__}. Config holds text, numbers, "
            "booleans, paths, and lists and dicts of those: give other objects to the processor."
        ) from None
