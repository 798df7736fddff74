"""The `-k` options of KeyFieldBasedPartitioner and KeyFieldBasedComparator."""

from __future__ import annotations

import re
from typing import NamedTuple

from minicluster.api.errors import InvalidConfig

_KEY = re.compile(r"-k([1-9]\d{0,8})(?:\.([1-9]\d{0,8}))?[nr]*(?:,(\d{1,9})(?:\.(\d{1,9}))?[nr]*)?")


class KeyField(NamedTuple):
    """A stretch of a key. Fields and bytes count from 1, and a last one of 0 means "to the end"."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    numeric: bool = False
    reverse: bool = False


def parse_key_fields(name: str, options: str) -> tuple[KeyField, ...]:
    """`name` is that of the property which holds `options`."""
    fields, common = [], ""
    for word in re.sub(r"-k\s+", "-k", options).split():
        if re.fullmatch("-[nr]+", word):
            common += word
        elif match := _KEY.fullmatch(word):
            numbers = [int(n or default) for n, default in zip(match.groups(), "1100", strict=True)]
            fields.append((numbers, re.sub("[^nr]", "", word)))
        else:
            raise InvalidConfig(
                f"{name} has {word!r}. It takes -n, -r and -kF[.C][nr][,F[.C][nr]], as in -k2,2nr."
            )
    if common and not fields:
        fields.append(([1, 1, 0, 0], ""))
    return tuple(
        KeyField(a, b, c, d, "n" in (own or common), "r" in (own or common))
        for (a, b, c, d), own in fields
    )
