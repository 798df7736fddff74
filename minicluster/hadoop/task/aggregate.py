"""`-reducer aggregate`: a key such as `LongValueSum:x` says how its values are folded."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from minicluster.api.errors import FatalError
from minicluster.hadoop.task import lines

_ROWS_AT_ONCE = 2**14

# The key, a value, and how many times in a row it came.
Runs = Iterable[tuple[bytes, bytes, int]]


def _histogram(runs: Runs) -> Counter[bytes]:
    counts: Counter[bytes] = Counter()
    for _, value, times in runs:
        item, tab, count = value.rpartition(b"\t")
        counts[item if tab else value] += (int(count) if tab else 1) * times
    return counts


def _histogram_report(runs: Runs) -> list[bytes]:
    counts = sorted(_histogram(runs).values())
    mean = sum(counts) / len(counts)
    deviation = math.sqrt(sum((count - mean) ** 2 for count in counts) / len(counts))
    whole = b"%d\t%d\t%d\t%d" % (len(counts), counts[0], counts[len(counts) // 2], counts[-1])
    return [b"\t".join([whole, java_double(mean), java_double(deviation)])]


def java_double(number: float) -> bytes:
    """As `Double.toString` writes it."""
    if not math.isfinite(number):
        return str(Decimal(number)).encode()
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(exponent)}".encode()


_Fold = Callable[[Runs], Iterable[bytes]]
_REPORTS: dict[bytes, _Fold] = {
    b"LongValueSum": lambda runs: [b"%d" % sum([int(v) * times for _, v, times in runs])],
    b"LongValueMax": lambda runs: [b"%d" % max(int(v) for _, v, _ in runs)],
    b"LongValueMin": lambda runs: [b"%d" % min(int(v) for _, v, _ in runs)],
    b"DoubleValueSum": lambda runs: [java_double(sum(float(v) * times for _, v, times in runs))],
    b"StringValueMax": lambda runs: [max(v for _, v, _ in runs)],
    b"StringValueMin": lambda runs: [min(v for _, v, _ in runs)],
    b"UniqValueCount": lambda runs: [b"%d" % len({v for _, v, _ in runs})],
    b"ValueHistogram": _histogram_report,
}
_PARTIALS = _REPORTS | {
    b"UniqValueCount": lambda runs: dict.fromkeys(v for _, v, _ in runs),
    b"ValueHistogram": lambda runs: [b"%b\t%d" % item for item in _histogram(runs).items()],
}


def aggregate(batches: Iterable[pa.RecordBatch], *, final: bool) -> Iterator[pa.RecordBatch]:
    """`batches` are in key order. Unless `final`, the result can be aggregated again."""
    pairs = _fold(itertools.chain.from_iterable(map(_runs, batches)), final)
    while some := list(itertools.islice(pairs, _ROWS_AT_ONCE)):
        yield lines.records_of(*(lines.from_values(list(c)) for c in zip(*some, strict=True)))


def _runs(batch: pa.RecordBatch) -> Runs:
    keys, values = batch["key"], batch["value"]
    changes = pc.or_(pc.not_equal(keys[1:], keys[:-1]), pc.not_equal(values[1:], values[:-1]))
    firsts = np.append(0, np.flatnonzero(lines.to_vector(changes)) + 1)
    rows, times = lines.numbers(firsts), np.diff(firsts, append=len(keys)).tolist()
    return zip(keys.take(rows).to_pylist(), values.take(rows).to_pylist(), times, strict=True)


def _fold(runs: Runs, final: bool) -> Iterator[tuple[bytes, bytes]]:
    folds = _REPORTS if final else _PARTIALS
    for key, group in itertools.groupby(runs, operator.itemgetter(0)):
        kind, colon, name = key.partition(b":")
        if not colon or kind not in folds:
            raise FatalError(
                f"The aggregate reducer got the key {key!r:.200}. A key is KIND:NAME, where KIND "
                f"is one of {b', '.join(folds).decode()}."
            )
        try:
            values = folds[kind](group)
        except ValueError as error:
            raise FatalError(f"The aggregate key {key!r:.200} needs numbers: {error}") from None
        for value in values:
            yield name if final else key, value
