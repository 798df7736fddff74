"""The definition of a config key: its type, default and allowed values."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from minicluster.api.errors import InvalidConfig

T = TypeVar("T", bool, int, float, str)

DEFINED: dict[str, Key[Any]] = {}
_BOOLEANS = {"true": True, "false": False}
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True, eq=False)
class Key(Generic[T]):
    """Creating one defines it. Its type is that of its default."""

    name: str
    default: T
    meaning: str
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    prefix: str = ""  # May stand before a choice, as a package does before a Java class.
    is_size: bool = False  # May be written as 64k or 128m.

    def __post_init__(self) -> None:
        if DEFINED.setdefault(self.name, self) is not self:
            raise ValueError(f"{self.name} is defined twice.")

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        bounds: list[str] = [f"at least {self.minimum}"] * (self.minimum is not None)
        bounds += [f"at most {self.maximum}"] * (self.maximum is not None)
        kind = "bytes, as 65536, 64k or 128m" if self.is_size else _KINDS[type(self.default)]
        return ", ".join([kind, *bounds])

    def parse(self, given: object) -> T:
        """The typed value of `given`, which may be typed already or be text."""
        if given is not None or "none" in self.choices:
            with contextlib.suppress(KeyError, ValueError):
                return cast("T", self._convert(str(given).strip().removeprefix(self.prefix)))
        raise InvalidConfig(f"{self.name} must be {self.allowed}, not {given!r}.")

    def _convert(self, text: str) -> object:
        kind = type(self.default)
        if kind is bool:
            return _BOOLEANS[text.lower()]
        if kind is str:
            return {c.lower(): c for c in self.choices}[text.lower()] if self.choices else text
        if self.is_size and (size := re.fullmatch(r"(\d+) *([kmg]?)(?:i?b)?", text.lower())):
            text = str(int(size[1]) * _UNITS[size[2]])
        number = int(text) if kind is int else float(text)
        low = float("-inf") if self.minimum is None else self.minimum
        high = float("inf") if self.maximum is None else self.maximum
        if not low <= number <= high:
            raise ValueError(text)
        return number
