"""Results go to stdout and everything else to stderr. No text is let steer the terminal."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence

import click

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {"SUCCEEDED": "green", "FAILED": "red", "ERROR": "red", "KILLED": "yellow"}


def colour_of(state: str) -> str:
    return _COLOURS.get(state, "cyan")


def printable(text: str) -> str:
    """With control characters spelt out, except newline and TAB."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def in_words(error: Exception) -> str:
    """Without the number that Python puts before an OSError."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."


def show(text: str) -> None:
    click.echo(printable(text))


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Not rich's, whose import would take a third of the time of `status`.
    lines = [header, *([one_line(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        text = "  ".join(map(str.ljust, line, widths)).rstrip()
        click.secho(text, bold=line is header)
