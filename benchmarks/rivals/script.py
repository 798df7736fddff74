"""Two bare processes, with neither scheduler, checksums nor a bound on memory: a floor."""

from __future__ import annotations

import multiprocessing
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate, chain
from typing import Any

from benchmarks.rivals.work import SLOTS, Pairs, Shuffle


class Engine:
    def __init__(self) -> None:
        # Children of one fork server agree on the hash of a string.
        self._pool = ProcessPoolExecutor(SLOTS, multiprocessing.get_context("forkserver"))

    def map_reduce(
        self, function: Callable[[Any], Any], items: Iterable[Any], finish: Callable[[Any], Any]
    ) -> Any:
        return finish(list(self._pool.map(function, items)))

    def shuffle(self, job: Shuffle) -> list[Any]:
        """A map leaves one file, with a pickle for each reducer."""
        with tempfile.TemporaryDirectory() as folder:
            offsets = self._pool.map(partial(_map_to_file, folder, job), range(job.maps))
            reduce = partial(_reduce_files, folder, job)
            return list(self._pool.map(reduce, zip(*offsets, strict=True)))

    def close(self) -> None:
        self._pool.shutdown()


def _map_to_file(folder: str, job: Shuffle, task: int) -> list[int]:
    with open(f"{folder}/{task}", "wb") as file:
        return [0, *accumulate(file.write(pickle.dumps(each)) for each in job.buckets(task))][:-1]


def _reduce_files(folder: str, job: Shuffle, offsets: Iterable[int]) -> Any:
    def buckets() -> Iterator[Pairs]:
        for task, offset in enumerate(offsets):
            with open(f"{folder}/{task}", "rb") as file:
                file.seek(offset)
                yield pickle.load(file)

    return job.reduce(chain.from_iterable(buckets()))
