"""Faults for `client.run(dag, faults=[...])`. They fire on events, so no test needs a sleep.

`after=(vertex, n)` fires when the vertex's nth task succeeds, and no attempt starts or succeeds
until the fault is in place. Without it, the fault fires before the first attempt. A `node` is an
id, or `(vertex, task)` for the node that ran that task. A fault that never fires fails the DAG,
unless it is `optional`.
"""

from __future__ import annotations

import ast
import dataclasses
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from minicluster.api.errors import Refused

__all__ = [
    "CorruptOutput",
    "CutLink",
    "FailAttempt",
    "Fault",
    "FillDisk",
    "InvalidFault",
    "KillAM",
    "KillContainer",
    "KillNode",
    "LoseOutput",
    "PauseNode",
    "RestartRM",
    "SlowAttempt",
    "read_faults",
]

Place = str | tuple[str, int]
Trigger = tuple[str, int] | None
Moment = Literal["start", "end"]


class InvalidFault(Refused, ValueError):
    """The fault is malformed, could never fire, or cannot be done in this mode."""


@dataclass(frozen=True, repr=False)
class Fault:
    """Its `repr` is its line in a file of faults."""

    needs_cluster: ClassVar[bool] = True
    optional: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        for name in (parameter.name for parameter in dataclasses.fields(self)):
            given = getattr(self, name)
            value = _plain(given)
            expected, is_valid = _PARAMETERS[name]
            if not is_valid(value):
                kind = type(self).__name__
                raise InvalidFault(f"The `{name}` of {kind} must be {expected}, not {given!r}.")
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        arguments = []
        for parameter in sorted(dataclasses.fields(self), key=lambda p: bool(p.kw_only)):
            value = getattr(self, parameter.name)
            if parameter.default is dataclasses.MISSING:
                arguments.append(repr(value))
            elif value != parameter.default:
                arguments.append(f"{parameter.name}={value!r}")
        return f"{type(self).__name__}({', '.join(arguments)})"


@dataclass(frozen=True, repr=False)
class KillNode(Fault):
    """SIGKILL a node's processes. It stays dead until it is restarted."""

    node: Place
    after: Trigger = None


@dataclass(frozen=True, repr=False)
class PauseNode(Fault):
    """SIGSTOP a node's processes, and resume them `seconds` later."""

    node: Place
    seconds: float
    after: Trigger = None


@dataclass(frozen=True, repr=False)
class CutLink(Fault):
    """For `seconds`, each of two nodes drops the other's connections for shuffle and file data."""

    a: Place
    b: Place
    seconds: float
    after: Trigger = None


@dataclass(frozen=True, repr=False)
class FillDisk(Fault):
    """The node's tasks can write no file, until the cluster is healed."""

    node: Place
    after: Trigger = None


@dataclass(frozen=True, repr=False)
class KillAM(Fault):
    """SIGKILL the application master."""

    after: Trigger = None


@dataclass(frozen=True, repr=False)
class RestartRM(Fault):
    """SIGKILL the resource manager, and start another."""

    after: Trigger = None


@dataclass(frozen=True, repr=False)
class LoseOutput(Fault):
    """Delete what the task wrote to its edges, as it succeeds."""

    needs_cluster = False
    vertex: str
    task: int
    attempts: int = 1


@dataclass(frozen=True, repr=False)
class CorruptOutput(Fault):
    """Flip bits in each partition that the task wrote, as it succeeds."""

    needs_cluster = False
    vertex: str
    task: int
    attempts: int = 1


@dataclass(frozen=True, repr=False)
class KillContainer(Fault):
    """SIGKILL the task's container: before its processor runs, or once it has written all."""

    vertex: str
    task: int
    attempts: int = 1
    at: Moment = "start"


@dataclass(frozen=True, repr=False)
class FailAttempt(Fault):
    """Raise an error in the task: before its processor runs, or once it has written all."""

    needs_cluster = False
    vertex: str
    task: int
    attempts: int = 1
    at: Moment = "start"


@dataclass(frozen=True, repr=False)
class SlowAttempt(Fault):
    """The task's first attempt makes no progress for `seconds` before its processor runs."""

    needs_cluster = False
    vertex: str
    task: int
    seconds: float


def _plain(value: Any) -> Any:
    """A Vertex stands for its name, a Node for its id, and a list for a tuple."""
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    return getattr(value, "name", None) or getattr(value, "id", value)


def _is_whole(value: object, least: int) -> bool:
    return type(value) is int and least <= value < 2**31


def _is_duration(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= sys.float_info.max


def _is_pair(value: Any, least: int) -> bool:
    is_two = isinstance(value, tuple) and len(value) == 2
    return is_two and isinstance(value[0], str) and _is_whole(value[1], least)


_PLACE = "a node's id or (vertex, task)", lambda v: isinstance(v, str) or _is_pair(v, 0)
_PARAMETERS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "node": _PLACE,
    "a": _PLACE,
    "b": _PLACE,
    "after": ("(vertex, n), with n from 1", lambda v: v is None or _is_pair(v, 1)),
    "seconds": ("a number from 0", _is_duration),
    "vertex": ("a vertex or its name", lambda v: isinstance(v, str)),
    "task": ("a whole number from 0", lambda v: _is_whole(v, 0)),
    "attempts": ("a whole number from 1", lambda v: _is_whole(v, 1)),
    "at": ('"start" or "end"', lambda v: v in ("start", "end")),
    "optional": ("True or False", lambda v: isinstance(v, bool)),
}


def read_faults(path: str | os.PathLike[str]) -> list[Fault]:
    """Read a file that has a fault on each line, written as in Python. None of it is run."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
        module = ast.parse("\n".join(line.strip() for line in lines))
    except SyntaxError as error:
        raise InvalidFault(f"{path}, line {error.lineno or 1}: {error.msg}. {_HOW}") from None
    except OSError as error:
        raise InvalidFault(f"Cannot read the faults in {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InvalidFault(f"Cannot read the faults in {path} as UTF-8 text: {error}.") from None
    except (RecursionError, MemoryError):  # How Python's parser refuses deep nesting.
        raise InvalidFault(f"{path} is nested too deeply. {_HOW}") from None
    faults = []
    for statement in module.body:
        value = statement.value if isinstance(statement, ast.Expr) else statement
        for call in value.elts if isinstance(value, ast.Tuple | ast.List) else [value]:
            try:
                faults.append(_evaluate(call))
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidFault(f"{path}, line {call.lineno}: {error}") from None
    if not faults:
        raise InvalidFault(f"{path} holds no fault. {_HOW}")
    return faults


_HOW = 'Write one fault to a line, such as KillNode("node-1", after=("map", 2)).'


def parse_fault(text: str) -> Fault:
    """The fault whose `repr` this is."""
    try:
        return _evaluate(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ValueError) as error:
        raise InvalidFault(f"Cannot read the fault {text!r}: {error}") from None


def _evaluate(call: ast.AST) -> Fault:
    if not isinstance(call, ast.Call):
        raise ValueError(f"This is no fault. {_HOW}")
    kinds = {kind.__name__: kind for kind in Fault.__subclasses__()}
    name = ast.unparse(call.func).rpartition(".")[2]
    if name not in kinds:
        raise ValueError(f"There is no fault {name}. There are {', '.join(kinds)}.")
    try:
        arguments = [ast.literal_eval(argument) for argument in call.args]
        keywords = {str(named.arg): ast.literal_eval(named.value) for named in call.keywords}
    except ValueError:
        raise ValueError(f"Arguments must be plain values, with names in quotes. {_HOW}") from None
    return kinds[name](*arguments, **keywords)
