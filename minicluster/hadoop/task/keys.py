"""Hadoop's partitioners and its KeyFieldBasedComparator, on whole columns of keys."""

from __future__ import annotations

import functools
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minicluster.hadoop.job import KeyRules
from minicluster.hadoop.keyfields import KeyField
from minicluster.hadoop.task import lines
from minicluster.hadoop.task.lines import Lines, Vector

_HASHED_AT_ONCE_BYTES = 2**18
_NUMBER = r"^(?P<sign>-?)0*(?P<whole>\d*)(?:\.(?P<fraction>\d*[1-9]))?"


def partitions(rules: KeyRules, records: pa.RecordBatch, count: int) -> Vector:
    keys = records["key"]
    if count == 1 or not len(keys):
        return np.zeros(len(keys), np.uint32)
    offsets = lines.offsets_and_data(keys)[0]
    marks = np.arange(offsets[0], offsets[-1], _HASHED_AT_ONCE_BYTES // 2)
    cuts = sorted({0, *np.searchsorted(offsets, marks).tolist(), len(keys)})
    hashes = np.concatenate([_hash_keys(rules, keys[a:b]) for a, b in pairwise(cuts)])
    numbers: Vector = (hashes & np.uint32(0x7FFFFFFF)) % np.uint32(count)
    return numbers


def _hash_keys(rules: KeyRules, keys: pa.Array) -> Vector:
    if rules.partition_by is None:
        offsets, data = lines.offsets_and_data(keys)
        signed = data[offsets[0] : offsets[-1]].view(np.int8)
        offsets = offsets.astype(np.intp) - offsets[0]
        return _hash(signed, offsets[:-1], offsets[1:], np.uint32(1))
    # KeyFieldBasedPartitioner takes the key through a Java string.
    text = str(lines.to_block(b"\n", keys), "utf-8", "replace")
    hashes = np.zeros(len(keys), np.uint32)
    if not rules.partition_by:
        units = np.frombuffer(text.encode("utf-16-le"), "<u2")
        ends = np.flatnonzero(units == ord("\n"))
        return _hash(units, np.append(0, ends[:-1] + 1), ends, hashes)
    block = Lines(text.encode(), rules.separator)
    for field in rules.partition_by:
        hashes = _hash(block.data.view(np.int8), *_stretches(block, field), hashes)
    return hashes


def _hash(units: Vector, starts: Vector, ends: Vector, seeds: Vector | np.uint32) -> Vector:
    """Java's `h = 31 * h + unit` over each stretch, in 32 bits.

    31 has an inverse modulo 2**32. So with unit i weighted by 31**-(i + 1), a stretch's hash is a
    difference of running sums, times 31**end.
    """
    size = len(units) + 1
    powers, inverses = _usual_powers() if size <= _HASHED_AT_ONCE_BYTES else _powers(size)
    sums = np.zeros(size, np.uint32)
    sums[1:] = units
    sums *= inverses[:size]
    np.cumsum(sums, out=sums)
    hashes: Vector = (sums[ends] - sums[starts] + seeds * inverses[starts]) * powers[ends]
    return hashes


def _powers(count: int) -> Vector:
    """Of 31, and of its inverse."""
    table = np.ones((2, count), np.uint32)
    table[0, 1:], table[1, 1:] = 31, pow(31, -1, 2**32)
    return np.multiply.accumulate(table, axis=1, out=table)


_usual_powers = functools.cache(functools.partial(_powers, _HASHED_AT_ONCE_BYTES))


def _stretches(block: Lines, field: KeyField) -> tuple[Vector, Vector]:
    """Where a key is too short to have the stretch, it starts at the key's end."""
    starts = np.minimum(block.field_starts(field.first_field) + field.first_byte - 1, block.ends)
    if not field.last_field:
        ends = block.ends
    elif field.last_byte:
        ends = np.minimum(block.field_starts(field.last_field) + field.last_byte, block.ends)
    else:
        ends = block.field_ends(field.last_field)
    return starts, np.maximum(starts, ends)


def sort_columns(rules: KeyRules, keys: pa.Array) -> dict[str, pa.Array]:
    """For each field to sort by, bytes that ascend as it does. A missing field is the lowest."""
    if not rules.sort_by:
        return {}
    block = Lines(bytes(lines.to_block(b"\n", keys)), rules.separator)
    columns = {}
    for index, field in enumerate(rules.sort_by):
        starts, ends = _stretches(block, field)
        texts = block.slices(starts, ends)
        present = lines.binary_array(np.arange(len(keys) + 1), starts < block.ends)
        form = _numeric_form(texts) if field.numeric else texts
        columns[f"field{index}"] = lines.join(b"", present, form)
    return columns


def _numeric_form(texts: pa.Array) -> pa.Array:
    """Exact at any length. As in `sort -n`, a number ends at the first byte that is not its own."""
    sign, whole, fraction = pc.extract_regex(texts, _NUMBER).flatten()
    digits = lines.join(b"", whole, fraction)
    magnitudes = np.diff(lines.offsets_and_data(whole)[0]).astype(">u4").view(np.uint8)
    size = lines.join(b"", lines.binary_array(np.arange(len(texts) + 1) * 4, magnitudes), digits)
    offsets, data = lines.offsets_and_data(size)
    below_zero = lines.join(b"", b"-", lines.binary_array(offsets, ~data), b"\xff")
    empty = lines.scalar(b"")
    negative = pc.and_(pc.not_equal(sign, empty), pc.not_equal(digits, empty))
    return pc.if_else(negative, below_zero, lines.join(b"", b"0", size))


def in_key_order(rules: KeyRules, records: pa.Table) -> pa.RecordBatch:
    """For a combiner. Its keys repeat, so only the distinct ones are compared."""
    keys, values = (column.combine_chunks() for column in records.columns)
    encoded = keys.dictionary_encode()
    columns = sort_columns(rules, encoded.dictionary) | {"key": encoded.dictionary}
    directions = [*("descending" if f.reverse else "ascending" for f in rules.sort_by), "ascending"]
    order = pc.sort_indices(pa.table(columns), list(zip(columns, directions, strict=True)))
    ranks = np.empty(len(order), np.int64)
    ranks[lines.to_vector(order)] = np.arange(len(order)) << 32
    packed = ranks[lines.to_vector(encoded.indices)] | np.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return lines.records_of(keys, values).take(lines.numbers(packed))
