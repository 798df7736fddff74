"""Convert a job's command-line arguments by the annotations of its function."""

from __future__ import annotations

import contextlib
import datetime
import enum
import inspect
import itertools
import types
import typing
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

import click

from minicluster.api.errors import Refused
from minicluster.cli import WORDS

_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_KINDS: dict[Any, Any] = {int: click.INT, float: click.FLOAT, bool: click.BOOL}


def bind(
    target: str, function: Callable[..., Any], words: Sequence[str], command: str = "submit"
) -> inspect.BoundArguments:
    """Words fill the parameters in order. `--name value` and `--name=value` fill one by name."""
    signature = inspect.signature(function)
    usage = " ".join(
        ["Usage: minicluster", command, target, *map(_usage, signature.parameters.values())]
    )
    _check_none_was_taken(target, signature, command)
    try:
        positional, named = _split(words, signature)
        bound = signature.bind(*positional, **named)
    except TypeError as error:
        raise Refused(f"Wrong arguments for {target}: {error}.\n{usage}") from None
    for name, given in bound.arguments.items():
        parameter = signature.parameters[name]
        kind = _kind_of(parameter, function)
        try:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(_convert(word, kind) for word in given)
            elif parameter.kind is Parameter.VAR_KEYWORD:
                bound.arguments[name] = {key: _convert(word, kind) for key, word in given.items()}
            else:
                bound.arguments[name] = _convert(given, kind)
        except (click.BadParameter, ValueError, TypeError, ArithmeticError) as error:
            raise Refused(f"Bad value for {name.upper()}: {error}\n{usage}") from None
    return bound


def _check_none_was_taken(target: str, signature: inspect.Signature, command: str) -> None:
    """The command's own options may follow TARGET, so one of the job's could be taken for it."""
    if not (ctx := click.get_current_context(silent=True)):
        return
    ours = {option for parameter in ctx.command.params for option in parameter.opts}
    after = itertools.dropwhile(target.__ne__, ctx.meta.get(WORDS, ()))
    for word in itertools.takewhile("--".__ne__, after):
        option = word.partition("=")[0]
        if option.startswith("--") and option in ours and _by_name(option, signature):
            raise Refused(
                f"Both {command} and {target} take {option}. Put it before {target} if it is for "
                f"{command}, and after `--` if it is for the job."
            )


def _by_name(option: str, signature: inspect.Signature) -> Parameter | None:
    parameter = signature.parameters.get(_name_of(option))
    return parameter if parameter and parameter.kind in _BY_NAME else None


def _name_of(option: str) -> str:
    return option[2:].replace("-", "_")


def _split(words: Sequence[str], signature: inspect.Signature) -> tuple[list[str], dict[str, str]]:
    positional, named = [], {}
    takes_any = any(p.kind is Parameter.VAR_KEYWORD for p in signature.parameters.values())
    rest = iter(words)
    for word in rest:
        if not word.startswith("--"):
            positional.append(word)
            continue
        option, equals, value = word.partition("=")
        parameter = _by_name(option, signature)
        if not parameter and not takes_any:
            raise TypeError(f"there is no option {option}")
        if not equals:
            is_flag = parameter and parameter.default is False
            value = "true" if is_flag else next(rest, "")
            if not value:
                raise TypeError(f"{option} needs a value")
        named[_name_of(option)] = value
    return positional, named


def _usage(parameter: Parameter) -> str:
    word = parameter.name.upper()
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return f"[{word}]..."
    if parameter.kind is Parameter.VAR_KEYWORD:
        return "[--NAME=VALUE]..."
    if parameter.kind is Parameter.KEYWORD_ONLY:
        word = f"--{parameter.name.replace('_', '-')}={word}"
    return word if parameter.default is Parameter.empty else f"[{word}]"


def _kind_of(parameter: Parameter, function: Callable[..., Any]) -> Any:
    kind = parameter.annotation
    if kind is Parameter.empty:
        return type(parameter.default) if type(parameter.default) in _KINDS else str
    # One at a time, since others may name what is imported only for type checkers.
    alone = types.SimpleNamespace(__annotations__={"kind": kind})
    try:
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(alone, scope)["kind"]
    except NameError:
        return str


def _convert(word: str, kind: Any) -> Any:
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        *earlier, last = (part for part in parts if part is not type(None))
        for part in earlier:
            with contextlib.suppress(click.BadParameter, ValueError):
                return _convert(word, part)
        return _convert(word, last)
    if origin is typing.Literal:
        return _choose(word, {str(choice): choice for choice in parts})
    if origin is tuple and len(parts) > 1 and ... not in parts:
        if len(words := word.split(",")) != len(parts):
            raise ValueError(f"{word!r} is not {len(parts)} values with commas between them.")
        return tuple(map(_convert, words, parts))
    if origin in (list, tuple, set, Sequence):
        items = [_convert(item, parts[0] if parts else str) for item in word.split(",") if word]
        return items if origin is Sequence else origin(items)
    if kind in _KINDS:
        return _KINDS[kind].convert(word, None, None)
    if not isinstance(kind, type) or kind in (Any, object) or inspect.isabstract(kind):
        return word
    if issubclass(kind, enum.Enum):
        return _choose(
            word, {str(member.value): member for member in kind} | dict(kind.__members__)
        )
    if issubclass(kind, datetime.date):
        return kind.fromisoformat(word)
    make: Callable[[str], Any] = str.encode if kind is bytes else kind
    return make(word)


def _choose(word: str, choices: dict[str, Any]) -> Any:
    return choices[click.Choice(list(choices)).convert(word, None, None)]
