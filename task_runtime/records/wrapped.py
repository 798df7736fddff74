"""A column for an edge's values that are plain ones in a wrapper, and sort and hash as those do.

These are NumPy scalars or named tuples of one class, or times in one zone that Arrow would give
back as another object. The column is a struct of the plain values, whose one field has the pickle
of the class or zone in its name.
"""

from __future__ import annotations

import datetime as dt
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from task_runtime.records import arrays, times

NUMPY_SCALARS = frozenset(dtype.type for dtype in arrays.NUMBER_DTYPES.values())

_PREFIX = "minicluster.as."
_STRUCT = pa.struct([]).id


def is_wrapped(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind.num_fields and kind[0].name.startswith(_PREFIX))


def is_named_tuple(kind: type) -> bool:
    """And its instances hold nothing but their items."""
    return issubclass(kind, tuple) and hasattr(kind, "_make") and not kind.__dictoffset__


def wrap(plain: pa.Array, wrapper: bytes) -> pa.Array:
    return pa.StructArray.from_arrays([plain], [field_name(wrapper)])


def field_name(wrapper: bytes) -> str:
    return _PREFIX + wrapper.hex()


def values_of(column: pa.Array, to_values: Callable[[pa.Array], list[Any]]) -> list[Any]:
    wrapper, plain = pickle.loads(_wrapper_of(column)), column.field(0)
    if isinstance(wrapper, dt.tzinfo):
        return times.values_of(plain, wrapper)
    if wrapper in NUMPY_SCALARS:
        return list(arrays.fixed_values(plain))
    return list(map(partial(tuple.__new__, wrapper), to_values(plain)))


def picklable(column: pa.Array, values: Iterable[Any]) -> Iterator[Any]:
    """Some of the column's values, such that their pickles name a class as the column does."""
    wrapper = _wrapper_of(column)
    return (_Named(wrapper, tuple(each)) if isinstance(each, tuple) else each for each in values)


class _Named(NamedTuple):
    wrapper: bytes
    items: tuple[Any, ...]

    def __reduce__(self) -> Any:
        return _named_tuple, tuple(self)


def _named_tuple(wrapper: bytes, items: tuple[Any, ...]) -> Any:
    return tuple.__new__(pickle.loads(wrapper), items)


def _wrapper_of(column: pa.Array) -> bytes:
    return bytes.fromhex(column.type[0].name.removeprefix(_PREFIX))
