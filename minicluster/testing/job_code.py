"""Find the functions and classes that are a job's own, and the variables that they reach."""

from __future__ import annotations

import contextlib
import dis
import functools
import linecache
import os
import sys
from collections import deque
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from minicluster.client.code import is_local
from minicluster.client.pickling import with_nested

_LARGEST_TABLE_OF_CODE = 100  # A larger dict or list is taken for data.


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.number}: {linecache.getline(*self).strip()}"


def short_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def is_the_jobs(definition: type | FunctionType | ModuleType) -> bool:
    name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    module = sys.modules.get(name or "")
    return module is None or name == "__main__" or is_local(module)


def definitions(*roots: object) -> list[type | FunctionType]:
    """The job's own functions and classes that these callables or objects lead to."""
    found: dict[type | FunctionType, None] = {}
    pending: deque[Any] = deque(roots)
    seen = {}
    while pending:
        value = pending.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, functools.partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, MethodType):
            pending += [value.__func__, value.__self__]
        elif isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            pending.append(value.__wrapped__)
        elif isinstance(value, property | functools.cached_property):
            pending.append(value.fget if isinstance(value, property) else value.func)
        elif type(value) in (dict, list, tuple):
            items = value.values() if isinstance(value, dict) else value
            pending += items if len(items) <= _LARGEST_TABLE_OF_CODE else ()
        elif isinstance(value, FunctionType | type):
            if is_the_jobs(value):
                found[value] = None
                pending += _used_by(value)
        elif is_the_jobs(type(value)):
            pending += [type(value), *getattr(value, "__dict__", {}).values()]
    return list(found)


def functions(*roots: object) -> list[FunctionType]:
    return [each for each in definitions(*roots) if isinstance(each, FunctionType)]


def _used_by(definition: type | FunctionType) -> list[Any]:
    if isinstance(definition, type):
        return [*vars(definition).values(), *definition.__bases__]
    names = [name for code in with_nested(definition.__code__) for name in code.co_names]
    used = list(outer_variables(definition).values())
    for module in [value for value in used if isinstance(value, ModuleType) and is_the_jobs(value)]:
        used += [vars(module)[name] for name in names if name in vars(module)]
    return used


def outer_variables(function: FunctionType) -> dict[str, Any]:
    """Globals, closed-over variables and defaults: all that outlives a call."""
    code, known = function.__code__, function.__globals__
    outer = {name: known[name] for name in _global_names(code) if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            outer[name] = cell.cell_contents
    parameters = code.co_varnames[: code.co_argcount]
    outer |= zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False)
    return outer | (function.__kwdefaults__ or {})


@functools.lru_cache(maxsize=1024)
def _global_names(function: CodeType) -> list[str]:
    """`co_names` has attributes too."""
    steps = (step for code in with_nested(function) for step in dis.get_instructions(code))
    return [step.argval for step in steps if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))]
