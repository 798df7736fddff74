"""Sorted records read as `(key, values)`, holding only a small piece of them as objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import numpy as np

from task_runtime.records import arrays
from task_runtime.records.columns import to_values
from task_runtime.records.layout import Records
from task_runtime.records.presenting import small_pieces, values_of
from task_runtime.sort.kernel import changes
from task_runtime.sort.order import canonical_forms


class _Expired:
    def __iter__(self) -> NoReturn:
        raise RuntimeError(
            "A key's values expire when the next key is read. Use them at once, or keep "
            "list(values)."
        )

    __next__ = __iter__


_EXPIRED: Any = _Expired()


class Values:
    """The values of one key: an iterator, which expires when the next key is read."""

    __slots__ = ("_rest",)
    _rest: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rest)  # Loops then run without calling back into Python.

    def __next__(self) -> Any:
        return next(self._rest)


class _Piece(NamedTuple):
    records: Records
    starts: list[int]  # The rows at which a new key begins. Any before the first go on with one.


class Groups:
    """Iterate over this once. `tick` is called for each piece."""

    def __init__(self, source: Iterator[Records], tick: Callable[[], None]) -> None:
        self._pieces = _pieces(source, tick)
        self._next: _Piece | None = None
        self._next_values: list[Any] | None = None
        self._passed_keys = self._passed_records = 0
        self._starts: Iterator[int] = iter(())
        self._current = _Piece(None, [])  # type: ignore[arg-type]

    def counts(self) -> tuple[int, int]:
        """How many keys the reader has been given, and how many records they have so far."""
        starts = self._current.starts
        unread = self._starts.__length_hint__()  # type: ignore[attr-defined]
        records = self._current.records.rows - starts[-unread] if unread else 0
        return self._passed_keys - unread, self._passed_records - records

    def __iter__(self) -> Iterator[tuple[Any, Values]]:
        self._advance()
        while (piece := self._next) is not None:
            records, starts = self._current = piece
            values = self._next_values or values_of(records)
            key_column = records.key
            if len(starts) < records.rows:
                (key_column,) = arrays.take([key_column], np.array(starts))
            keys = to_values(key_column)
            self._passed_keys += len(starts)
            self._passed_records += records.rows - starts[0]
            self._starts = iter(starts)
            for stop, key, start in zip(starts[1:], keys, self._starts):  # noqa: B905
                group = Values()
                group._rest = iter(values[start:stop])
                yield key, group
                group._rest = _EXPIRED
            group = Values()
            group._rest = chain.from_iterable(self._last_group(group, values[next(self._starts) :]))
            yield keys[-1], group
            group._rest = _EXPIRED
            while self._next is piece or (self._next is not None and not self._next.starts):
                self._advance()

    def _last_group(self, group: Values, values: list[Any]) -> Iterator[list[Any]]:
        """A piece's last key may go on for any number of pieces."""
        yield values
        while True:
            if group._rest is _EXPIRED:
                iter(_EXPIRED)
            self._advance()
            if self._next is None:
                return
            records, starts = self._next
            if starts:
                if starts[0]:
                    self._next_values = values_of(records)
                    yield self._next_values[: starts[0]]
                return
            yield values_of(records)

    def _advance(self) -> None:
        self._next, self._next_values = next(self._pieces, None), None
        if self._next is not None:
            records, starts = self._next
            self._passed_records += starts[0] if starts else records.rows


def _pieces(source: Iterator[Records], tick: Callable[[], None]) -> Iterator[_Piece]:
    previous: Records | None = None
    for records in source:
        for piece in small_pieces(records):
            tick()
            starts = (np.flatnonzero(changes(piece.key)) + 1).tolist()
            if starts_a_key(previous, piece):
                starts.insert(0, 0)
            previous = piece
            yield _Piece(piece, starts)


def starts_a_key(previous: Records | None, records: Records) -> bool:
    """Whether the first of `records` has another key than the last of those before."""
    if previous is None:
        return True
    return canonical_forms(previous.key)(previous.rows - 1) != canonical_forms(records.key)(0)
