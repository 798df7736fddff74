"""A job's partitioner, asked more than once: one that depends only on the key cannot mind."""

from __future__ import annotations

import contextlib
import pickle
import random
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minicluster.api.edges import BatchPartitioner, Partitioner
from minicluster.api.recording import Placed, freeze

_SAMPLE = 200
# A prime. An address modulo a power of two is the same for all objects.
_OTHER_COUNT = 7


class Questioned:
    """`way` is a choice of `testing.PARTITIONER`."""

    def __init__(self, function: Any, way: str, chance: random.Random) -> None:
        self._function = function
        self._way = way
        self._chance = chance
        self._count = 0

    def placements(self, output: str) -> Iterator[Placed]:
        """Its answers for a sample of what it has seen, asked forwards and backwards."""
        keys = self._sampled_keys() if self._count else []
        forwards = range(len(keys))
        for count in dict.fromkeys([self._count, _OTHER_COUNT]) if keys else ():
            with contextlib.suppress(Exception):  # It need not work for another count.
                for order in forwards, forwards[::-1]:
                    for row, answer in zip(order, self._ask_sample(order, count), strict=True):
                        yield Placed(output, keys[row], count, count == self._count, int(answer))

    def _sampled_keys(self) -> list[Any]:
        raise NotImplementedError

    def _ask_sample(self, order: Sequence[int], count: int) -> Sequence[Any]:
        raise NotImplementedError


class _ByKey(Questioned):
    def __init__(self, function: Any, way: str, chance: random.Random) -> None:
        super().__init__(function, way, chance)
        self._sample: dict[Any, None] = {}
        self._copies: deque[Any] = deque(maxlen=_SAMPLE)  # Held, so that their addresses differ.

    def __call__(self, key: Any, count: int) -> Any:
        self._count = count
        if len(self._sample) < _SAMPLE:
            with contextlib.suppress(TypeError):  # A key column of lists.
                self._sample[key] = None
        if self._way == "once":
            return self._function(key, count)
        asked = count if self._way == "again" else _OTHER_COUNT
        answers = [self._ask(key, asked) for _ in range(self._chance.randint(1, 3))]
        return answers[-1] % count

    def _ask(self, key: Any, count: int) -> Any:
        self._copies.append(copy := pickle.loads(pickle.dumps(key)))
        return self._function(copy, count)

    def _sampled_keys(self) -> list[Any]:
        return list(map(freeze, self._sample))

    def _ask_sample(self, order: Sequence[int], count: int) -> Sequence[Any]:
        keys = list(self._sample)
        return [self._ask(keys[row], count) for row in order]


class _ByBatch(Questioned):
    def __call__(self, batch: Any, count: int) -> Any:
        if not self._count:
            self._count, self._sample = count, batch.take(np.arange(min(_SAMPLE, len(batch))))
        if self._way == "once":
            return self._function(batch, count)
        order = self._chance.sample(range(len(batch)), len(batch))
        answers = self._function(batch.take(order), count if self._way == "again" else _OTHER_COUNT)
        return np.asarray(answers)[np.argsort(order)] % count

    def _sampled_keys(self) -> list[Any]:
        """It may go by any column, so only whole rows that are equal must stay together."""
        with contextlib.suppress(ValueError):  # Python has no type for some of Arrow's.
            return list(map(freeze, self._sample.to_pylist()))
        return []

    def _ask_sample(self, order: Sequence[int], count: int) -> Sequence[Any]:
        return list(np.asarray(self._function(self._sample.take(list(order)), count)))


def questioned(
    given: Partitioner, way: str, chance: random.Random
) -> tuple[Partitioner, Questioned | None]:
    """What takes the partitioner's place, and what can tell of its answers later."""
    if isinstance(given, BatchPartitioner):
        by_batch = _ByBatch(given.function, way, chance)
        return BatchPartitioner(by_batch), by_batch
    if callable(given):
        by_key = _ByKey(given, way, chance)
        return by_key, by_key
    return given, None
