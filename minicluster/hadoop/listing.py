"""What `hadoop fs -ls`, `-du` and `-count` print."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from minicluster.cli.output import one_line
from minicluster.fs import Entry, filesystem
from minicluster.hadoop.paths import user_name

Spell = Callable[[str], str]


def content(entry: Entry) -> Sequence[Entry]:
    """What a folder holds, or else the file itself."""
    return filesystem(entry.path).list(entry.path) if entry.kind == "folder" else [entry]


def ls(entries: Sequence[Entry], spell: Spell, flags: Collection[str]) -> None:
    owner = user_name()
    for entry in entries:
        listed = [entry] if "d" in flags else list(content(entry))
        if "t" in flags or "S" in flags:
            listed.sort(key=lambda e: -e.modified if "t" in flags else -e.size_bytes)
        if "r" in flags:
            listed.reverse()
        if "R" in flags and "d" not in flags:
            listed = [below for child in listed for below in _walk(child)]
        elif listed and entry.kind == "folder" and not {"d", "C"} & set(flags):
            _print(f"Found {len(listed)} items")
        for each in listed:
            is_folder = each.kind == "folder"
            mode = "drwxr-xr-x   -" if is_folder else f"-rw-r--r-- {each.replication:3}"
            moment = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.modified))
            facts = f"{mode} {owner} supergroup {_size(each.size_bytes, flags):>10} {moment} "
            _print(("" if "C" in flags else facts) + spell(each.path))


def du(entries: Sequence[Entry], spell: Spell, flags: Collection[str]) -> None:
    for entry in entries if "s" in flags else [e for given in entries for e in content(given)]:
        below = list(_walk(entry))
        size = sum(each.size_bytes for each in below)
        with_replicas = sum(each.size_bytes * each.replication for each in below)
        _print(f"{_size(size, flags)}  {_size(with_replicas, flags)}  {spell(entry.path)}")


def count(entries: Sequence[Entry], spell: Spell, flags: Collection[str]) -> None:
    for entry in entries:
        below = list(_walk(entry))
        folders = sum(each.kind == "folder" for each in below)
        size = _size(sum(each.size_bytes for each in below), flags)
        _print(f"{folders:12} {len(below) - folders:12} {size:>18} {spell(entry.path)}")


def _walk(entry: Entry) -> Iterator[Entry]:
    yield entry
    if entry.kind == "folder" and not entry.is_link:
        for child in content(entry):
            yield from _walk(child)


def _size(size_bytes: int, flags: Collection[str]) -> str:
    power = (size_bytes.bit_length() - 1) // 10
    if "h" not in flags or power < 1:
        return str(size_bytes)
    return f"{size_bytes / 1024**power:.1f}".removesuffix(".0") + " " + "KMGTPE"[power - 1]


def _print(line: str) -> None:
    """A program gets names exactly, and a terminal with their control characters spelt out."""
    sys.stdout.buffer.write(os.fsencode(one_line(line) if sys.stdout.isatty() else line) + b"\n")
