"""Read a job's code for the lines that could explain a difference."""

from __future__ import annotations

import contextlib
import dis
import functools
import linecache
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from minicluster.client.code import is_local
from minicluster.client.pickling import with_nested

_NAMES: dict[str, str] = {
    "random": "random choice choices shuffle sample randint randrange uniform gauss getrandbits "
    "Random default_rng uuid1 uuid4 urandom token_hex",
    "clock": "time time_ns now utcnow today monotonic perf_counter",
    "place": "getpid gethostname getcwd node work_dir id",
    "hash": "hash __hash__",
    "set": "set frozenset BUILD_SET",
    "global": "STORE_GLOBAL",
    "registry": "registry",
    "attempt": "attempt",
    "task": "task_index parallelism",
    "order": "next list tuple join max min sorted enumerate zip islice deque dict "
    "setdefault append UNPACK_EX",
    "batches": "batches",
    "environment": "environ getenv env",
    "files": "open exists isfile is_file glob listdir read_text read_bytes",
}
_CHANGES = (
    "STORE_SUBSCR STORE_ATTR DELETE_SUBSCR STORE_DEREF next "
    "append appendleft extend insert add update setdefault pop popleft remove discard clear"
)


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
    pending, seen = list(roots), {}
    while pending:
        value = pending.pop(0)
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, functools.partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, MethodType):
            pending += [value.__func__, value.__self__]
        elif isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            pending.append(value.__wrapped__)
        elif isinstance(value, FunctionType | type):
            if is_the_jobs(value):
                found[value] = None
                pending += _used_by(value)
        elif is_the_jobs(type(value)):
            pending += [type(value), *getattr(value, "__dict__", {}).values()]
    return list(found)


def _used_by(definition: type | FunctionType) -> list[Any]:
    if isinstance(definition, type):
        return [*vars(definition).values(), *definition.__bases__]
    names = [name for code in with_nested(definition.__code__) for name in code.co_names]
    used = list(_outer_variables(definition).values())
    for module in [value for value in used if isinstance(value, ModuleType) and is_the_jobs(value)]:
        used += [vars(module)[name] for name in names if name in vars(module)]
    return used


def _outer_variables(function: FunctionType) -> dict[str, Any]:
    """Globals, closed-over variables and defaults: all that outlives a call."""
    code, known = function.__code__, function.__globals__
    outer = {n: known[n] for each in with_nested(code) for n in each.co_names if n in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            outer[name] = cell.cell_contents
    parameters = code.co_varnames[: code.co_argcount]
    return outer | dict(zip(parameters[::-1], (function.__defaults__ or ())[::-1], strict=False))


def suspects(roots: Iterable[object], kind: str) -> list[Line]:
    """The lines that do something of this kind, in the code that `roots` lead to."""
    found = definitions(*roots)
    shared = {name for cls in found if isinstance(cls, type) for name in _state(vars(cls))}
    wanted = set(_NAMES[kind].split())
    lines = []
    for function in (each for each in found if isinstance(each, FunctionType)):
        state = shared | _state(_outer_variables(function))
        for line, words in _words_by_line(function.__code__):
            changes_state = words & state and not words.isdisjoint(_CHANGES.split())
            if words & wanted or (kind == "global" and changes_state):
                lines.append(line)
    return list(dict.fromkeys(lines))


def first_line(code: object) -> list[Line]:
    """Where a function or class of the job begins."""
    functions = (each.__code__ for each in definitions(code) if isinstance(each, FunctionType))
    return [Line(each.co_filename, each.co_firstlineno) for each in functions][:1]


def _state(variables: Any) -> set[str]:
    return {
        name
        for name, value in variables.items()
        if not isinstance(value, FunctionType | str | bytes | tuple | frozenset | None)
        and not (isinstance(value, ModuleType | type) and not is_the_jobs(value))
    }


def _words_by_line(function: CodeType) -> Iterator[tuple[Line, set[str]]]:
    """The names that each line uses, and the names of its instructions."""
    words: defaultdict[int, set[str]] = defaultdict(set)
    for code in with_nested(function):
        for step in dis.get_instructions(code):
            if step.positions and step.positions.lineno and not step.opname.startswith("IMPORT"):
                named = isinstance(step.argval, str) and step.opname != "LOAD_CONST"
                words[step.positions.lineno] |= {step.opname, step.argval if named else ""}
    return ((Line(function.co_filename, number), words[number]) for number in sorted(words))
