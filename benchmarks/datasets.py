"""Our own inputs, and checks of outputs against answers worked out in one process."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from benchmarks.model import BenchmarkFailed, Dataset

FILES = 8
WORDS_PER_LINE = 12


def _generate_words(folder: Path, scale: float, files: int = FILES) -> None:
    random = np.random.default_rng(1)
    letters = _strings(random, 500_000, 9, b"a", b"z").to_pylist()
    sizes = random.integers(3, 10, len(letters))
    vocabulary = np.array([word[:n] for word, n in zip(letters, sizes, strict=True)], dtype=object)
    weights = 1 / np.arange(1, len(vocabulary) + 1)
    shape = files, _scaled(2_400_000 // files, scale), WORDS_PER_LINE
    texts = random.choice(vocabulary, shape, p=weights / weights.sum())
    for path, lines in zip(_new_parts(folder / "input", "txt", files), texts, strict=True):
        path.write_text("".join(" ".join(line) + "\n" for line in lines.tolist()))


@cache
def _expected_counts(data: Path) -> Counter[str]:
    expected: Counter[str] = Counter()
    for path in _parts(data / "input"):
        expected.update(path.read_text().split())
    return expected


def _check_counts(data: Path, out: Path) -> None:
    expected, rows = _expected_counts(data), _pairs(out, "word", "count")
    _require(len(rows) == len(expected) and dict(rows) == expected, out, "has the wrong counts")


def _check_words(data: Path, out: Path) -> None:
    _check_counts(data, out)
    counts = [count for _, count in _pairs(out, "word", "count")]
    _require(counts == sorted(counts, reverse=True), out, "is not in order of falling count")


def _generate_sort(folder: Path, scale: float) -> None:
    random = np.random.default_rng(2)
    rows = _scaled(10_000_000 // FILES, scale)
    for path in _new_parts(folder / "input", "parquet"):
        widths = {"key": 10, "payload": 90}
        _write(path, {name: _strings(random, rows, n, b" ", b"~") for name, n in widths.items()})


def _check_sort(data: Path, out: Path) -> None:
    balance = sum(map(_hash_row, _rows(data / "input", "key", "payload")))
    previous = ""
    for row in _rows(out, "key", "payload"):
        _require(previous <= row[0], out, "is not in key order")
        previous = row[0]
        balance -= _hash_row(row)
    _require(balance == 0, out, "does not hold the rows of the input")


def _generate_join(folder: Path, scale: float) -> None:
    random = np.random.default_rng(3)
    known = _scaled(2_000_000, scale)
    keys = random.choice(1 << 40, known + known // 19, replace=False)  # 5% are not in `dim`.
    dims = np.array_split(keys[:known], 2)
    for path, part in zip(_new_parts(folder / "dim", "parquet", 2), dims, strict=True):
        _write(path, {"key": part, "category": random.integers(0, 1000, len(part))})
    rows = _scaled(20_000_000 // FILES, scale)
    for path in _new_parts(folder / "fact", "parquet"):
        _write(path, {"key": random.choice(keys, rows), "amount": random.integers(1, 10_000, rows)})


@cache
def _expected_totals(data: Path) -> list[tuple[int, int]]:
    categories = dict(_rows(data / "dim", "key", "category"))
    expected: Counter[int] = Counter()
    for key, amount in _rows(data / "fact", "key", "amount"):
        if key in categories:
            expected[categories[key]] += amount
    return sorted(expected.items())


def _check_join(data: Path, out: Path) -> None:
    totals = sorted(_rows(out, "category", "total"))
    _require(totals == _expected_totals(data), out, "has the wrong totals")


def _generate_links(folder: Path, scale: float) -> None:
    random = np.random.default_rng(4)
    pages, links = _scaled(1_000_000, scale), _scaled(10_000_000, scale)
    sources = np.sort(random.integers(0, pages, links))
    targets = (pages * random.random(links) ** 3).astype(np.int64)  # A few pages get most links.
    columns = {"source": sources, "target": targets, "share": 1 / np.bincount(sources)[sources]}
    for part, path in enumerate(_new_parts(folder / "links", "parquet")):
        _write(path, {name: np.array_split(each, FILES)[part] for name, each in columns.items()})
    _write(folder / "pages.parquet", {"page": np.arange(pages)})


@cache
def _expected_ranks(data: Path) -> Any:
    sources, targets = map(np.asarray, pq.read_table(data / "links").columns[:2])
    ranks = np.ones(pq.read_metadata(data / "pages.parquet").num_rows)
    degrees = np.bincount(sources)[sources]
    for _ in range(10):
        ranks = 0.15 + 0.85 * np.bincount(targets, ranks[sources] / degrees, len(ranks))
    return ranks


def _check_ranks(data: Path, out: Path) -> None:
    found, ranks = pq.read_table(out)["rank"].to_numpy(), _expected_ranks(data)
    _require(found.shape == ranks.shape and np.allclose(found, ranks), out, "has the wrong ranks")


def _scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def _strings(
    random: np.random.Generator, count: int, width: int, first: bytes, last: bytes
) -> pa.Array:
    data = random.integers(ord(first), ord(last), count * width, np.uint8, endpoint=True)
    fixed = pa.Array.from_buffers(pa.binary(width), count, [None, pa.py_buffer(data)])
    return fixed.cast(pa.binary()).cast(pa.string())


def _new_parts(folder: Path, extension: str, count: int = FILES) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    return [folder / f"part-{n:05}.{extension}" for n in range(count)]


def _write(path: Path, columns: dict[str, Any]) -> None:
    table = pa.table(columns)
    pq.write_table(table, path, row_group_size=250_000, compression="none", use_dictionary=False)


def _parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("part-*"))


def _rows(folder: Path, first: str, second: str) -> Iterator[tuple[Any, Any]]:
    for path in _parts(folder):
        for batch in pq.ParquetFile(path).iter_batches():
            yield from zip(batch[first].to_pylist(), batch[second].to_pylist(), strict=True)


def _pairs(folder: Path, text: str, number: str) -> list[tuple[str, int]]:
    if any(folder.glob("*.parquet")):
        return list(_rows(folder, text, number))
    lines = [line.split("\t") for path in _parts(folder) for line in path.read_text().splitlines()]
    return [(word, int(count)) for word, count in lines]


def _hash_row(row: tuple[str, str]) -> int:
    return xxh3_64_intdigest("\0".join(row).encode())


def _require(holds: bool, out: Path, complaint: str) -> None:
    if not holds:
        raise BenchmarkFailed(f"The output {out.name!r} {complaint}.")


WORDS = Dataset("wordcount", _generate_words, _check_words)
WORD_COUNTS = WORDS._replace(check=_check_counts)  # In any order.
WORDS_IN_ONE_FILE = Dataset("one-file", partial(_generate_words, files=1), _check_words)
WORDS_IN_SMALL_FILES = Dataset("small-files", partial(_generate_words, files=10_000), _check_words)
SORT = Dataset("sort", _generate_sort, _check_sort)
JOIN = Dataset("join", _generate_join, _check_join)
LINKS = Dataset("links", _generate_links, _check_ranks)
