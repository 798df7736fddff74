"""Read a job's source for state that outlives a task: who changes it, and who reads it."""

from __future__ import annotations

import ast
import functools
import linecache
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

from minicluster.testing.job_code import Line, definitions, functions, is_the_jobs, outer_variables
from minicluster.testing.verifying.suspects import words_by_line

_CHANGING_METHODS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse"),
}
_UNCHANGING = (FunctionType, str, bytes, tuple, frozenset, int, float, type(None))

_Path = tuple[str, ...]  # `a.b[0].c` is ("a", "b", "[]", "c").
# A statement that does nothing but change a variable "collects". Other changes give a value back.
_Kind = Literal["reads", "changes", "collects"]


@dataclass(frozen=True)
class _Use:
    name: str
    line: Line
    kind: _Kind
    outer: dict[str, Any]
    module: dict[str, Any]

    @property
    def variable(self) -> tuple[str, str]:
        return self.line.file, self.name

    @property
    def value(self) -> object:
        return self.outer.get(self.name)


class Collected(NamedTuple):
    """A variable that tasks add to, and that no task reads."""

    name: str
    lines: list[Line]
    readers: list[Line]  # In the module's other functions.


def changed(roots: Iterable[object]) -> list[Line]:
    return [use.line for use in _uses(roots) if use.kind != "reads"]


def mentioned(roots: Iterable[object]) -> list[Line]:
    return [use.line for use in _uses(roots) if not isinstance(use.value, _UNCHANGING)]


def set_by_the_client(roots: Iterable[object]) -> list[Line]:
    """Where code that runs in no task changes a global that tasks read."""
    return [use.line for use in _other_uses(_uses(roots)) if use.kind != "reads"]


def only_collected(roots: Iterable[object]) -> Iterator[Collected]:
    uses = _uses(roots)
    for variable in dict.fromkeys(use.variable for use in uses):
        own = [use for use in uses if use.variable == variable]
        is_plain = isinstance(own[0].value, list | dict | set | deque | int | float)
        if is_plain and all(use.kind == "collects" for use in own):
            readers = [use.line for use in _other_uses(own) if use.kind == "reads"]
            yield Collected(own[0].name, [use.line for use in own], readers)


def _other_uses(uses: list[_Use]) -> list[_Use]:
    """Of the same globals, by the rest of their modules."""
    known = {use.line for use in uses}
    globals_ = [use for use in uses if use.name in use.module and use.module[use.name] is use.value]
    modules = {use.line.file: use.module for use in globals_}
    variables = {use.variable for use in globals_}
    everything = _uses(value for module in modules.values() for value in list(module.values()))
    return [use for use in everything if use.variable in variables and use.line not in known]


def _uses(roots: Iterable[object]) -> list[_Use]:
    roots = list(roots)
    classes = (each for each in definitions(*roots) if isinstance(each, type))
    of_classes = {
        name
        for cls in classes
        for name, value in vars(cls).items()
        if not (name.startswith("__") or hasattr(value, "__get__"))
    }
    return [use for function in functions(*roots) for use in _uses_in(function, of_classes)]


def _uses_in(function: FunctionType, of_classes: set[str]) -> Iterator[_Use]:
    code, outer = function.__code__, outer_variables(function)
    for number, words in words_by_line(code).items():
        for path, kind in _paths_by_line(code.co_filename).get(number, ()):
            name, *attributes = path
            value = outer.get(name)
            if of_class := [each for each in attributes if each in of_classes]:
                # Setting it on an instance only hides the class's.
                is_state = kind != "reads" and path != ("self", of_class[0])
                name = of_class[0]
            elif isinstance(value, ModuleType | type) and not is_the_jobs(value):
                is_state = "environ" in attributes and kind != "reads"
            elif name in code.co_varnames:  # A parameter: only its default lasts.
                is_state = not isinstance(value, _UNCHANGING)
            else:
                is_state = name in outer or (name in words and "STORE_GLOBAL" in words)
            if is_state:
                yield _Use(name, Line(code.co_filename, number), kind, outer, function.__globals__)


def _paths_by_line(file: str) -> dict[int, list[tuple[_Path, _Kind]]]:
    return _paths_in("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=64)
def _paths_in(source: str) -> dict[int, list[tuple[_Path, _Kind]]]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # It has been edited since, or is a notebook's.
        return {}
    kinds: dict[ast.Name, tuple[_Path, _Kind]] = {}
    for node in nodes:  # From the outside in, so the widest reading of a name comes first.
        if isinstance(node, ast.Name):
            kinds.setdefault(node, ((node.id,), "reads"))
        for root, path in filter(None, map(_root, _targets(node))):
            if not isinstance(node, ast.stmt):
                kinds.setdefault(root, (path, "changes"))
                continue
            # In `n[k] = n.get(k, 0) + 1`, reading is part of collecting.
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and each.id == root.id:
                    kinds.setdefault(each, (path, "collects"))
    by_line: dict[int, list[tuple[_Path, _Kind]]] = {}
    for name, use in kinds.items():
        by_line.setdefault(name.lineno, []).append(use)
    return by_line


def _targets(node: ast.AST) -> list[ast.expr]:
    """What it changes."""
    match node:
        case ast.Assign(targets=targets) | ast.Delete(targets=targets):
            return targets
        case ast.AugAssign(target=target) | ast.Call(ast.Name("next"), [target, *_]):
            return [target]
        case ast.Call(ast.Attribute(owner, method)) if method in _CHANGING_METHODS:
            return [ast.Attribute(owner, "()")]
        case ast.Expr(ast.Call(ast.Attribute()) as call):
            return _targets(call)
    return []


def _root(node: ast.expr, path: _Path = ()) -> tuple[ast.Name, _Path] | None:
    match node:
        case ast.Name(name):
            return node, (name, *path)
        case ast.Attribute(owner, attribute):
            return _root(owner, (attribute, *path))
        case ast.Subscript(owner) | ast.Call(owner):
            return _root(owner, ("[]", *path))
    return None
