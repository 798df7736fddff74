"""Find an edge's key and `sort_by` columns in what is written, or say what is wrong with it."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache

import pyarrow as pa

from minicluster.api.edges import Shuffle
from minicluster.api.keys import KEY_TYPES
from task_runtime.records.layout import Layout, layout_of
from task_runtime.sort.digits import is_key_type


def edge_layout(schema: pa.Schema, pairs: bool, shuffle: Shuffle, port: str) -> Layout:
    """Raises TypeError or ValueError if records of this schema cannot go on the edge."""
    descending = () if isinstance(shuffle.descending, bool) else shuffle.descending
    options = shuffle.keyed, shuffle.key, shuffle.sort_by, descending
    return _checked_layout(layout_of(schema, (0,), pairs), *options, port)


@lru_cache(256)
def _checked_layout(
    written: Layout,
    keyed: bool,
    key: tuple[str, ...],
    sort_by: tuple[str, ...],
    descending: tuple[str, ...],
    port: str,
) -> Layout:
    names = written.names
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Output {port!r} got two columns named {twice[0]!r}. Rename one.")
    if written.pairs:
        # A pair says itself what its key is, whatever the edge calls that in batches.
        descending = tuple(name for name in descending if name not in key)
        key = ()
    key = key or (names[0],)
    for option, wanted in ("key", key), ("sort_by", sort_by), ("descending", descending):
        if missing := [name for name in wanted if name not in names]:
            cure = "Use write_row or write_batch" if written.pairs else "Correct either"
            raise ValueError(
                f"The edge's {option} names {missing[0]!r}, but what was written to output "
                f"{port!r} has the columns {names}. {cure}."
            )
    if key[0] in sort_by:
        raise ValueError(
            f"sort_by names {key[0]!r}, which is the key of output {port!r}, being its first "
            "column. Name the key with key=."
        )
    if unsorted := [name for name in descending if name not in key + sort_by]:
        raise ValueError(
            f"descending names {unsorted[0]!r}, but the key of output {port!r} is its first "
            f"column, {key[0]!r}. Add {unsorted[0]!r} to key= or sort_by=."
        )
    for name in key + sort_by if keyed else ():
        if not is_key_type(kind := written.types[names.index(name)]):
            raise TypeError(
                f"Column {name!r} of output {port!r} has the type {kind}, so it cannot be a key "
                f"or order values. Those are {KEY_TYPES}."
            )
    return layout_of(written.schema, tuple(map(names.index, key)), written.pairs)
