"""Keep a record as it was when it was written, without Arrow."""

from __future__ import annotations

import copy
import datetime
from typing import Any

IMMUTABLE = frozenset((type(None), bool, int, float, str, bytes, datetime.date, datetime.datetime))


def snapshot(value: Any) -> Any:
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    # Flat containers are the usual case, and deepcopy takes several times as long over them.
    if kind is dict and IMMUTABLE.issuperset(map(type, [*value, *value.values()])):
        return value.copy()
    if (kind is tuple or kind is list) and IMMUTABLE.issuperset(map(type, value)):
        return value[:]
    return copy.deepcopy(value)
