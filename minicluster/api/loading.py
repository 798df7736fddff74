"""Name code without importing it: the one way across the layers."""

from __future__ import annotations

import importlib
from typing import Any


def load(target: str) -> Any:
    """The object that "module:attr" names."""
    module, _, attribute = target.partition(":")
    return getattr(importlib.import_module(module), attribute)


def _build(target: str, arguments: tuple[Any, ...]) -> Any:
    return load(target)(*arguments)


class Deferred:
    """A built-in plugin as the client describes it. It unpickles as `load(target)(*arguments)`."""

    def __init__(self, target: str, *arguments: Any) -> None:
        self.target = target
        self.arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _build, (self.target, self.arguments)
