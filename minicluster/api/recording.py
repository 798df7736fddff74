"""What an attempt leaves for `verify`: its records in a comparable form, and notes on what it did.

A recording is a run of pickles of `Written`. The file of notes beside it is a pickled list of
`Opened` and `Placed`. Neither holds any of the job's own classes.
"""

from __future__ import annotations

import datetime as dt
import enum
import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

PAIR = ("key", "value")
NOTES = ".notes"
Use = Literal["reads", "imports", "writes", "replaces", "appends to"]

_PLAIN = frozenset({type(None), bool, int, str, bytes, dt.date, dt.timedelta})
_BRACKETS = {"tuple": "()", "list": "[]", "set": "{}", "dict": "{}"}
_MAX_DEPTH = 50


class Written(NamedTuple):
    output: str
    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]  # Of frozen values.


class Opened(NamedTuple):
    """A file outside the container's folder."""

    path: str
    use: Use
    code: str  # The file and line that opened it.
    line: int


class Placed(NamedTuple):
    """An answer of the job's partitioner."""

    output: str
    key: Any  # Frozen. For a BatchPartitioner, the whole row.
    partitions: int
    is_real_count: bool
    partition: int


class Frozen(NamedTuple):
    """A container or object. The items of a dict are (key, value)."""

    kind: str
    items: tuple[Any, ...] = ()

    def __repr__(self) -> str:
        if self.kind not in _BRACKETS:
            return self.kind + (f"({', '.join(map(repr, self.items))})" if self.items else "")
        shown = (f"{i[0]!r}: {i[1]!r}" if self.kind == "dict" else repr(i) for i in self.items)
        return ", ".join(shown).join(_BRACKETS[self.kind])


def recording_path(folder: str, vertex: int, task: int, attempt: int, container: str) -> str:
    """A recovered master may use an attempt's number again, but not its container."""
    return os.path.join(folder, f"{vertex}-{task}-{attempt}-{container}")


def freeze(value: Any, above: tuple[int, ...] = ()) -> Any:
    """A hashable copy. Equal content gives equal copies, whatever the order of sets and dicts."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if isinstance(value, float):
        return float(value) if value == value else Frozen("nan")
    if isinstance(value, Decimal):
        return Frozen("nan") if value.is_nan() else Decimal(value)
    if id(value) in above or len(above) > _MAX_DEPTH:
        return Frozen("...")
    above += (id(value),)
    if isinstance(value, Mapping):
        pairs = ((freeze(key, above), freeze(item, above)) for key, item in value.items())
        return Frozen("dict", tuple(sorted(pairs, key=repr)))
    if isinstance(value, set | frozenset):
        return Frozen("set", tuple(sorted(_each(value, above), key=repr)))
    if isinstance(value, tuple | list):
        return Frozen("tuple" if isinstance(value, tuple) else "list", _each(value, above))
    return _freeze_object(value, above)


def _each(values: Iterable[Any], above: tuple[int, ...]) -> tuple[Any, ...]:
    return tuple([freeze(value, above) for value in values])


def _freeze_object(value: Any, above: tuple[int, ...]) -> Any:
    if isinstance(value, dt.datetime | dt.time | enum.Enum | os.PathLike):
        return Frozen(str(value))
    if name := getattr(value, "__qualname__", None):
        return Frozen(str(name))
    if type(value).__module__.startswith(("numpy", "pyarrow")):
        for method in ("tolist", "to_pylist", "as_py"):
            if hasattr(value, method):
                return freeze(getattr(value, method)(), above)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return Frozen(type(value).__name__)  # Refusing it is up to the output.
    if isinstance(reduced, str):
        return Frozen(reduced)
    state, *sequences = reduced[2:5] or [None]
    parts = [argument for argument in reduced[1] if not isinstance(argument, type)]
    parts += [] if state is None else [state]
    parts += [list(sequence) for sequence in sequences if sequence is not None]
    return Frozen(type(value).__name__, _each(parts, above))
