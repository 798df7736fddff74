"""A column for an edge's values that are plain ones in a wrapper, and sort and hash as those do.

These are NumPy scalars, named tuples, or members of an enum of integers or text, all of one class;
or times in one zone that Arrow would give back as another object. The column is a struct of the
plain values, whose one field has the pickle of the class or zone in its name.
"""

from __future__ import annotations

import datetime as dt
import enum
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from task_runtime.records import arrays, times

NUMPY_SCALARS = frozenset(dtype.type for dtype in arrays.NUMBER_DTYPES.values())

_PREFIX = "minicluster.as."
_STRUCT = pa.struct([]).id


def is_wrapped(kind: pa.DataType) -> bool:
    return bool(kind.id == _STRUCT and kind.num_fields and kind[0].name.startswith(_PREFIX))


@lru_cache(64)
def is_scalar(kind: type) -> bool:
    """Whether its instances cannot change, and can be made again from a number or text."""
    if not issubclass(kind, enum.Enum):
        return kind in NUMPY_SCALARS or kind is np.str_
    base = int if issubclass(kind, int) else str
    members = kind.__members__.values()
    return issubclass(kind, base) and all(
        type(member._value_) is base and base.__eq__(member, member._value_) for member in members
    )


def holds_enums(column: pa.Array) -> bool:
    return isinstance(pickle.loads(_wrapper_of(column)), enum.EnumType)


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
    values = to_values(plain)
    if isinstance(wrapper, enum.EnumType):
        members: dict[Any, Any] = {value: wrapper(value) for value in set(values)}
        return list(map(members.__getitem__, values))
    return list(map(wrapper if wrapper is np.str_ else partial(tuple.__new__, wrapper), values))


def picklable(column: pa.Array, values: Iterable[Any]) -> Iterator[Any]:
    """Some of the column's values, such that their pickles name a class as the column does."""
    wrapper = _wrapper_of(column)
    for each in values:
        if isinstance(each, enum.Enum):
            yield _Named(wrapper, each._value_)
        else:
            yield _Named(wrapper, tuple(each)) if isinstance(each, tuple) else each


class _Named(NamedTuple):
    wrapper: bytes
    plain: Any

    def __reduce__(self) -> Any:
        return _rewrapped, tuple(self)


def _rewrapped(wrapper: bytes, plain: Any) -> Any:
    kind = pickle.loads(wrapper)
    return tuple.__new__(kind, plain) if type(plain) is tuple else kind(plain)


def _wrapper_of(column: pa.Array) -> bytes:
    return bytes.fromhex(column.type[0].name.removeprefix(_PREFIX))
