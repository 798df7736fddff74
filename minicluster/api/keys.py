"""The canonical form of a key: bytes that are equal and ordered as keys are.

None < numbers by exact value (1 = 1.0 = True; NaNs equal and last) < str < bytes < date
< naive datetime < aware datetime < tuple. No form is a prefix of another, so forms can be joined,
and inverted to reverse their order. The kernels in `task_runtime.sort` must agree with this.
"""

from __future__ import annotations

import datetime as dt
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any

KEY_TYPES = "None, bool, int, float, Decimal, str, bytes, date, datetime, or a tuple of these"
TUPLE_START, TUPLE_END = b"\x0e", b"\x00"

_NONE = b"\x01"
_MINUS_INFINITY, _NEGATIVE, _ZERO, _POSITIVE = b"\x02", b"\x03", b"\x04", b"\x05"
_INFINITY, _NAN = b"\x06", b"\x07"
_STR, _BYTES, _DATE, _NAIVE, _AWARE = b"\x08", b"\x09", b"\x0a", b"\x0b", b"\x0c"
_INVERSE = bytes(range(255, -1, -1))
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)


def encode_key(key: Any) -> bytes:
    """Raises TypeError for what cannot be a key."""
    encode = _ENCODERS.get(type(key))
    if encode:
        return encode(key)
    plain = plain_key(key)
    if type(plain) is dt.datetime:  # A pandas Timestamp is finer than the datetime it extends.
        return _datetime(plain, getattr(key, "nanosecond", 0))
    return encode_key(plain)


def invert(form: bytes) -> bytes:
    return form.translate(_INVERSE)


def plain_key(key: Any) -> Any:
    """The equal of `key` among the built-in types: it may be of a subclass, or NumPy's."""
    if type(key) in _ENCODERS:
        return key
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, dt.datetime):
        if key != key:
            raise TypeError(f"{key!r} cannot be a key. Write None for a missing time.")
        return dt.datetime.combine(key.date(), key.timetz())
    if isinstance(key, dt.date):
        return dt.date(key.year, key.month, key.day)
    for base in (int, float, bytes, tuple, Decimal):
        if isinstance(key, base):
            return base(key)  # type: ignore[arg-type]
    if type(key).__module__ == "numpy" and (isinstance(key, numbers.Real) or _is_numpy_bool(key)):
        item = key.item()
        if type(item) in (int, float, bool):
            return item
    shown = repr(key)
    raise TypeError(f"A key is {KEY_TYPES}, not {type(key).__name__}: {shown[:80]}")


def epoch_microseconds(moment: dt.datetime) -> int:
    since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or dt.timedelta())
    return since // _MICROSECOND


def encode_instant(nanoseconds: int, aware: bool) -> bytes:
    """The form of a datetime. Arrow's timestamps can be finer than Python's."""
    return (_AWARE if aware else _NAIVE) + (nanoseconds + 2**95).to_bytes(12)


def _is_numpy_bool(key: Any) -> bool:
    return type(key).__name__ in ("bool", "bool_")


def _digits(negative: bool, magnitude: int, digits: str) -> bytes:
    """A number that is not zero: its power of ten, then its significant digits."""
    body = (magnitude + 2**63).to_bytes(8) + digits.rstrip("0").encode() + b"\x00"
    return _NEGATIVE + invert(body) if negative else _POSITIVE + body


def _decimal(number: Decimal) -> bytes:
    if number.is_nan():
        return _NAN
    if number.is_infinite():
        return _MINUS_INFINITY if number.is_signed() else _INFINITY
    if not number:
        return _ZERO
    mantissa = f"{number.copy_abs():e}".partition("e")[0]
    return _digits(number.is_signed(), number.adjusted(), mantissa.replace(".", ""))


def _integer(number: int) -> bytes:
    if not number:
        return _ZERO
    if number.bit_length() > 1024:  # `str` refuses very long integers.
        return _decimal(Decimal(number))
    digits = str(abs(number))
    return _digits(number < 0, len(digits) - 1, digits)


def _datetime(moment: dt.datetime, nanosecond: int = 0) -> bytes:
    nanoseconds = epoch_microseconds(moment) * 1000 + nanosecond
    return encode_instant(nanoseconds, moment.utcoffset() is not None)


def _terminated(data: bytes) -> bytes:
    return data.replace(b"\x00", b"\x00\xff") + b"\x00\x00"


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: _NONE,
    bool: _integer,
    int: _integer,
    float: lambda key: _decimal(Decimal.from_float(key)),
    Decimal: _decimal,
    str: lambda key: _STR + _terminated(key.encode("utf-8", "surrogatepass")),
    bytes: lambda key: _BYTES + _terminated(key),
    dt.date: lambda key: _DATE + key.toordinal().to_bytes(4),
    dt.datetime: _datetime,
    tuple: lambda key: TUPLE_START + b"".join(map(encode_key, key)) + TUPLE_END,
}
