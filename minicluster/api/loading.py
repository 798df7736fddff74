"""Name code without importing it: the one way across the layers."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from typing import Any

from minicluster.api.errors import Refused

# Installed beside `minicluster`, under names that a user's own module may have too.
SIBLING_PACKAGES = ("am", "task_runtime", "shuffle_handler")
_INSTALLED_IN = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def check_not_hidden(package: str) -> None:
    """Raises Refused if importing this package of ours would give someone else's module."""
    _check_not_hidden(package, sys.modules.get(package), *sys.path)


@functools.lru_cache(maxsize=16)
def _check_not_hidden(package: str, *circumstances: object) -> None:
    spec = importlib.util.find_spec(package)
    ours = os.path.join(_INSTALLED_IN, package, "__init__.py")
    found = spec.origin if spec else None
    if found and found != ours and os.path.realpath(found) != os.path.realpath(ours):
        raise Refused(
            f"{found} hides minicluster's own package {package!r}. Rename it, or move it into a "
            f"package of yours. The names {', '.join(SIBLING_PACKAGES)} are taken."
        )


def load(target: str) -> Any:
    """The object that "module:attr" names."""
    module, _, attribute = target.partition(":")
    if (package := module.partition(".")[0]) in SIBLING_PACKAGES:
        check_not_hidden(package)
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
