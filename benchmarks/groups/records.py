"""One ordered shuffle of pairs, written and read in Python, for each kind of key and value."""

from __future__ import annotations

import datetime as dt
import enum
import operator
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import minicluster as mc
from benchmarks import rivals
from benchmarks.model import Benchmark, BenchmarkFailed, Figures, Run

MAPS, REDUCERS = 4, 2
_PRIME = 1_000_000_007
_URL = "https://www.example.com/catalogue/products/by-department/"
_BLOB = random.Random(0).randbytes(1 << 20)
_VECTOR = np.arange(16.0)
_NEW_YEAR = dt.datetime(2025, 1, 1)

Groups = Iterable[tuple[Any, Iterable[Any]]]


@dataclass
class Visit:
    page: str
    seconds: float


class Level(enum.StrEnum):
    DEBUG = enum.auto()
    INFO = enum.auto()
    ERROR = enum.auto()


_LEVELS = list(Level)


class Place(NamedTuple):
    shelf: int
    label: str


class Case(NamedTuple):
    pair: Callable[[int], tuple[Any, Any]]  # From a number; all are distinct.
    records: int = 3_000_000  # At scale 1.
    shuffled: bool = True  # Else the numbers rise.
    combiner: Callable[[Any, Iterable[Any]], Any] | None = None
    partitioner: Callable[[Any, int], int] | None = None
    order: Callable[[Any], Any] | None = None  # For keys that Python cannot compare.


CASES = {
    "int-keys": Case(lambda n: (n, 1)),
    "float-keys": Case(lambda n: (n / 7, 1)),
    "short-keys": Case(lambda n: (f"{n:x}", 1)),
    "long-keys": Case(lambda n: (f"{n:010}" * 20, 1), 1_000_000),
    "url-keys": Case(lambda n: (f"{_URL}{n % 30}/item?id={n}", 1)),
    "non-ascii-keys": Case(lambda n: (f"ключ-{n}-鍵", 1)),
    "tuple-keys": Case(lambda n: ((n % 1000, f"u{n}"), 1)),
    "datetime-keys": Case(lambda n: (_NEW_YEAR + dt.timedelta(0, n), 1)),
    "utc-keys": Case(lambda n: (dt.datetime.fromtimestamp(n, dt.UTC), 1)),
    "numpy-keys": Case(lambda n: (np.int64(n), 1), 1_000_000),
    "named-tuple-keys": Case(lambda n: (Place(n % 1000, f"u{n}"), 1), 1_000_000),
    "mixed-keys": Case(
        lambda n: ((n, n + 0.5, str(n), (n, "x"))[n % 4], 1),
        order=lambda key: (type(key) is tuple, type(key) is str, key),
    ),
    "date-keys": Case(lambda n: (dt.date.fromordinal(730_000 + n % 10_000), 1)),
    "none-among-keys": Case(
        lambda n: ((f"u{n}", n % 7) if n % 10 else None, 1), order=lambda key: key or ()
    ),
    "ragged-keys": Case(lambda n: (("a", f"b{n % 100}", f"c{n}")[: 1 + n % 3], 1)),
    "huge-keys": Case(lambda n: (f"{n:05000}", 1), 50_000),
    "bytes-keys": Case(lambda n: (n.to_bytes(16), 1)),
    "wide-int-keys": Case(lambda n: (n << 90 | n, 1), 1_000_000),
    "decimal-keys": Case(lambda n: (Decimal(n) / 8, 1), 1_000_000),
    "enum-keys": Case(lambda n: (_LEVELS[n % len(_LEVELS)], 1)),
    "few-keys": Case(lambda n: (f"k{n % 100}", 1)),
    "hot-key": Case(lambda n: (0 if n % 10 else n, 1)),
    "sorted-keys": Case(lambda n: (n, 1), shuffled=False),
    "no-values": Case(lambda n: (n, None)),
    "float-values": Case(lambda n: (n % 10_000, n / 7)),
    "decimal-values": Case(lambda n: (n % 10_000, Decimal(n).scaleb(-2))),
    "tuple-values": Case(lambda n: (n % 10_000, ("left", n))),
    "dict-values": Case(lambda n: (n % 10_000, {"id": n, "page": "home", "seconds": n / 7})),
    "text-values": Case(lambda n: (n % 10_000, f"{n:0500}"), 1_000_000),
    "list-values": Case(lambda n: (n % 10_000, [n, 1, 2][: 1 + n % 3]), 1_000_000),
    "array-values": Case(lambda n: (n % 10_000, _VECTOR[: 8 + n % 8]), 300_000),
    "object-values": Case(lambda n: (n % 10_000, Visit("home", n / 7))),
    "blob-values": Case(lambda n: (n, _BLOB[n % 1000 :]), 1000),
    "skewed-values": Case(lambda n: (n, _BLOB[: 10 if n % 1000 else n % 400_000]), 1_000_000),
    "python-combiner": Case(lambda n: (f"k{n % 10_000}", 1), combiner=lambda _, ones: sum(ones)),
    "python-partitioner": Case(lambda n: (n, 1), partitioner=operator.mod),
}


def _pairs(name: str, records: int, task: int) -> rivals.Pairs:
    numbers: Iterable[int] = range(task * records // MAPS, (task + 1) * records // MAPS)
    if CASES[name].shuffled:
        numbers = (n * 618_033_989 % _PRIME for n in numbers)
    return map(CASES[name].pair, numbers)


def _summary(name: str, groups: Groups) -> Iterator[tuple[Any, Any]]:
    """The keys and records, counted."""
    keys = records = 0
    for _, values in groups:
        keys += 1
        records += len(list(values))
    yield keys, keys if CASES[name].combiner else records


def _listing(name: str, groups: Groups) -> Iterator[tuple[Any, Any]]:
    combiner = CASES[name].combiner
    return ((key, combiner(key, values) if combiner else list(values)) for key, values in groups)


Reader = Callable[[str, Groups], Iterator[tuple[Any, Any]]]


def _write(name: str, records: int, ctx: mc.Context) -> None:
    ctx.output().write_all(_pairs(name, records, ctx.task_index))


def _read(name: str, reader: Reader, ctx: mc.Context) -> None:
    ctx.output().write(ctx.task_index, list(reader(name, ctx.input())))


def _on_cluster(client: mc.Client, name: str, records: int, reader: Reader) -> list[Any]:
    case, dag = CASES[name], mc.DAG(name)
    write = dag.vertex("write", partial(_write, name, records), MAPS)
    read = dag.vertex(
        "read", partial(_read, name, reader), REDUCERS, sinks={"out": mc.CollectSink()}
    )
    dag.edge(write, read, mc.ScatterGather(combiner=case.combiner, partitioner=case.partitioner))
    return [part for _, part in client.run(dag).collected("out")]


def _grouped(pairs: rivals.Pairs) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _bare_emit(name: str, records: int, task: int) -> rivals.Pairs:
    pairs = _pairs(name, records, task)
    return _listing(name, _grouped(pairs).items()) if CASES[name].combiner else pairs


def _bare_reduce(name: str, reader: Reader, pairs: rivals.Pairs) -> list[Any]:
    groups = _grouped(pairs)
    return list(reader(name, ((key, groups[key]) for key in sorted(groups, key=CASES[name].order))))


def _on_rival(name: str, records: int, reader: Reader, rival: rivals.Rival) -> list[Any]:
    emit, reduce = partial(_bare_emit, name, records), partial(_bare_reduce, name, reader)
    return rival.shuffle(rivals.Shuffle(emit, MAPS, reduce, REDUCERS, CASES[name].partitioner))


def _check_listings(client: mc.Client, name: str, records: int) -> None:
    order = CASES[name].order or (lambda key: key)

    def in_order(*parts: list[Any]) -> list[Any]:
        return sorted((group for part in parts for group in part), key=lambda g: order(g[0]))

    parts = _on_cluster(client, name, records, _listing)
    if any(part != in_order(part) for part in parts):
        raise BenchmarkFailed("A task's keys are out of order.")
    pairs = chain.from_iterable(_pairs(name, records, task) for task in range(MAPS))
    # Arrays cannot be compared with ==.
    if repr(in_order(*parts)) != repr(_bare_reduce(name, _listing, pairs)):
        raise BenchmarkFailed("The groups differ from those of a dict.")


def _measure(name: str, run: Run) -> Figures:
    """The timed runs only count what they read. A smaller one is compared record by record."""
    records = max(MAPS, round(CASES[name].records * run.scale))
    _check_listings(run.client, name, max(MAPS, records // 30))
    figures, answers = rivals.compare(
        run,
        partial(_on_cluster, run.client, name, records, _summary),
        partial(_on_rival, name, records, _summary),
    )
    counted = [[sum(part[0][i] for part in parts) for i in (0, 1)] for parts in answers]
    if any(each != counted[0] for each in counted):
        raise BenchmarkFailed(f"We and the rivals read {counted} keys and records.")
    return figures


BENCHMARKS = [
    Benchmark(name, partial(_measure, name), rivals.METRICS, has_peers=False) for name in CASES
]
