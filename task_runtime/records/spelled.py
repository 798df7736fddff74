"""A column for an edge's exact numbers that no Arrow type holds as they are.

These are integers past 64 bits, and decimals whose scales differ. The column is their text,
wrapped in their class.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from task_runtime.records import arrays, wrapped

# Any integer or plain decimal fraction of up to so many characters fits this type.
_EXACT = pa.decimal256(76, 36)
_MOST_CHARACTERS = {int: 40, Decimal: 38}
_WRAPPERS = {kind: pickle.dumps(kind, 5) for kind in _MOST_CHARACTERS}
_CLASSES = {wrapped.field_name(wrapper): kind for kind, wrapper in _WRAPPERS.items()}


def class_of(kind: pa.DataType) -> type | None:
    """None for a column of any other sort."""
    return _CLASSES.get(kind[0].name) if wrapped.is_wrapped(kind) else None


def build(kind: type, values: Sequence[Any]) -> pa.Array | None:
    """None if one of them is too long, has an exponent, or is not finite."""
    most = _MOST_CHARACTERS[kind]
    if kind is int and max(map(abs, values)) >= 10**most:  # `str` may refuse such a one.
        return None
    texts = list(map(str.encode, map(str, values)))
    if max(map(len, texts)) > most or b"".join(texts).translate(None, b"-.0123456789"):
        return None
    return wrapped.wrap(arrays.from_bytes(texts, pa.string()), _WRAPPERS[kind])


def exact(column: pa.Array) -> pa.Array:
    """The same numbers, at one scale."""
    return column.field(0).cast(_EXACT)
