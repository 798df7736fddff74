"""Read dates as people spell them, where the spelling can mean only one day."""

from __future__ import annotations

import contextlib
import datetime as dt
import functools

# Not 01/02/2024, which is in January or February by the writer's country.
_SPELLINGS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)


@functools.lru_cache(maxsize=2**15)
def read_date(text: str) -> dt.date | None:
    for spelling in _SPELLINGS:
        with contextlib.suppress(ValueError):
            return dt.datetime.strptime(text.strip(), spelling).date()
    return None
