"""A stable sort by several columns, in the order of `minicluster.api.keys`.

Columns become 64-bit digits. NumPy sorts as many of a digit's bits as fit in one word beside the
row's position, and only rows that are still tied are looked at again.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from task_runtime.records import arrays
from task_runtime.records.arrays import Vector
from task_runtime.sort.digits import Words, comparable, components, number_digits

# A digit of text is 7 bytes, then how many bytes are left, up to 8.
_DIGIT_BYTES = 7
_TEXT_MASKS = np.array([~(2**64 - 1 >> 8 * min(n, 7)) % 2**64 for n in range(9)], np.uint64)
# Arrow ranks the strings that are still tied after this many digits, or are this few.
_MOST_DIGITS = 12
_FEW_ROWS = 256
_PROBED_ROWS = 1024
_LONG_BYTES = 20
_EVERY_ROW = slice(None)

Positions = Vector | slice


class Sorter:
    """Call `by` for each column, the most significant first."""

    def __init__(self, rows: int) -> None:
        self._rows = rows
        # Row `order[i]` belongs at position i. None while nothing has moved.
        self.order: Vector | None = None
        # Whether the row at each position equals the one before it, so far.
        self.tied = np.ones(rows, np.bool_)
        self.tied[:1] = False

    def by(self, column: pa.Array, descending: bool = False) -> None:
        if parts := components(column):
            for part in parts:
                self.by(part, descending)
            return
        if column.null_count == self._rows or not self.tied.any():
            return
        column = comparable(column)
        valid = arrays.validity(column)
        if valid is not None:
            self.by_digits(valid, descending)
        if column.type.id in arrays.OFFSET_DTYPES:
            if valid is None and _has_few_long_values(column):
                self.by_digits(_ranks_by_dictionary(column), descending)
            else:
                self._by_text(column, valid, descending)
        else:
            for digits in number_digits(column):
                self.by_digits(digits if valid is None else digits * valid, descending)

    def by_digits(self, digits: Vector, descending: bool = False) -> None:
        """Sort by unsigned numbers, one for each row."""
        at = self._still_tied(_EVERY_ROW)
        self._split(at, digits[self._rows_at(at)].astype(np.uint64, copy=False), descending)

    def _by_text(self, column: pa.Array, valid: Vector | None, descending: bool) -> None:
        words = Words(column)
        lengths = words.lengths if valid is None else words.lengths * valid
        at = self._still_tied(_EVERY_ROW)
        depth = 0
        for round_number in range(_MOST_DIGITS):
            rows = self._rows_at(at)
            left = lengths[rows] - depth
            if round_number and not (longer := left > 0).all():
                at = _select(at, longer)
                rows, left = self._rows_at(at), left[longer]
            if len(left) < _FEW_ROWS:
                break
            np.minimum(left, 8, out=left)
            digits = words.at(rows, depth).byteswap(inplace=True)
            digits &= _TEXT_MASKS.take(left)
            digits |= left.astype(np.uint8)
            depth += _DIGIT_BYTES
            if self._split(at, digits, descending):
                at = self._still_tied(at)
            elif not round_number and valid is None:
                # One byte is held back, or a string that ends there would pass for finished.
                depth = max(depth, _common_prefix(column) - 1)
        rows = self._rows_at(at)
        rest = column if isinstance(rows, slice) else arrays.take([column], rows)[0]
        if len(rest):
            self._split(at, arrays.fixed_values(pc.rank(rest, tiebreaker="dense")), descending)

    def _rows_at(self, at: Positions) -> Positions:
        return at if self.order is None else self.order[at]

    def _still_tied(self, at: Positions) -> Positions:
        """Those of these positions that equal a neighbour."""
        if self.order is None:
            return at
        keep = self._has_tie(at)
        return at if keep.all() else _select(at, keep)

    def _has_tie(self, at: Positions) -> Vector:
        flags = self.tied[at].copy()
        flags[:-1] |= flags[1:]
        return flags

    def _split(self, at: Positions, digits: Vector, descending: bool) -> bool:
        """Order the tied groups at these positions by their digits. True if any was split."""
        if descending:
            digits = ~digits
        split = False
        while len(digits):
            groups = None
            if self.order is not None:
                at, digits, groups = self._uneven_groups(at, digits)
                if not len(digits):
                    break
            lowest = digits.min()
            bits = int(digits.max() - lowest).bit_length()
            if not bits:
                break
            split = True
            digits = digits - lowest
            group_bits = 0 if groups is None else int(groups[-1]).bit_length()
            room = 64 - group_bits - (len(digits) - 1).bit_length()
            unsorted_bits = max(0, bits - room)
            packed = digits >> np.uint64(unsorted_bits) if unsorted_bits else digits
            if groups is not None and group_bits:
                packed |= groups << np.uint64(bits - unsorted_bits)
            moved = self._sort(at, packed)
            if not unsorted_bits:
                break
            keep = self._has_tie(at)
            at = _select(at, keep)
            digits = digits[moved[keep]] & np.uint64(2**unsorted_bits - 1)
        return split

    def _uneven_groups(self, at: Positions, digits: Vector) -> tuple[Positions, Vector, Vector]:
        """Leave out the groups whose digits are all equal, and number the others."""
        tied = self.tied[at]
        differs = digits[1:] != digits[:-1]
        differs &= tied[1:]
        if not differs.any():
            return at, digits[:0], digits[:0]
        groups = np.add.accumulate(~tied, dtype=np.int64)
        if len(digits) >= _FEW_ROWS:
            uneven = np.zeros(groups[-1] + 1, np.bool_)
            uneven[groups[1:][differs]] = True
            if not uneven[1:].all():
                keep = uneven[groups]
                at, digits, groups = _select(at, keep), digits[keep], groups[keep]
        return at, digits, groups.view(np.uint64)

    def _sort(self, at: Positions, packed: Vector) -> Vector:
        """Returns where among `at` each row came from. `packed` is used up."""
        position_bits = (len(packed) - 1).bit_length()
        moved = np.arange(len(packed), dtype=np.uint64)
        packed <<= np.uint64(position_bits)
        packed |= moved
        packed.sort()
        origins = np.bitwise_and(packed, np.uint64(2**position_bits - 1), out=moved).view(np.int64)
        packed >>= np.uint64(position_bits)
        if self.order is None and isinstance(at, slice):
            self.order = origins
        else:
            if self.order is None:
                self.order = np.arange(self._rows)
            self.order[at] = self.order[at][origins]
        self.tied[slice(1, None) if isinstance(at, slice) else at[1:]] = packed[1:] == packed[:-1]
        return origins


def _select(at: Positions, keep: Vector) -> Vector:
    return np.flatnonzero(keep) if isinstance(at, slice) else at[keep]


def _has_few_long_values(column: pa.Array) -> bool:
    """Equal strings stay tied to their last digit, so it is quicker to sort each only once."""
    rows = len(column)
    if rows < 16 * _PROBED_ROWS or column.nbytes < rows * _LONG_BYTES:
        return False
    (probe,) = arrays.take([column], np.arange(_PROBED_ROWS) * (rows // _PROBED_ROWS))
    return len(probe.unique()) < _PROBED_ROWS * 0.9


def _ranks_by_dictionary(column: pa.Array) -> Vector:
    encoded = column.dictionary_encode()
    count = len(encoded.dictionary)
    sorter = Sorter(count)
    sorter.by(encoded.dictionary)
    ranks = np.zeros(count, np.uint64)
    ranks[_EVERY_ROW if sorter.order is None else sorter.order] = np.arange(count)
    return ranks[arrays.fixed_values(encoded.indices)]


def _common_prefix(column: pa.Array) -> int:
    ends = [end.as_buffer().to_pybytes() for end in pc.min_max(column).values()]
    return len(os.path.commonprefix(ends))  # noqa: RUF071


def changes(column: pa.Array) -> Vector:
    """For each row after the first, whether it differs from the one before."""
    changed = np.zeros(len(column) - 1, np.bool_)
    for flags in _differences(column):
        changed |= flags
    return changed


def _differences(column: pa.Array) -> Iterator[Vector]:
    if parts := components(column):
        yield from map(changes, parts)
        return
    if column.null_count == len(column) or len(column) == 1:
        return
    column = comparable(column)
    valid = arrays.validity(column)
    if column.type.id in arrays.OFFSET_DTYPES:
        found = [arrays.booleans(pc.not_equal(column.slice(1), column.slice(0, len(column) - 1)))]
    else:
        found = [digits[1:] != digits[:-1] for digits in number_digits(column)]
    if valid is None:
        yield from found
    else:
        yield valid[1:] != valid[:-1]
        yield from (flags & valid[1:] for flags in found)
