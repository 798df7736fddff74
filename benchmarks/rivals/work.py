"""What a rival is asked to do."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

SLOTS = 2
# Past this, an object for each map and reducer costs more than sending every bucket to everyone.
MOST_BUCKETS = 1000

Pairs = Iterable[tuple[Any, Any]]


class Shuffle(NamedTuple):
    emit: Callable[[int], Pairs]
    maps: int
    reduce: Callable[[Pairs], Any]
    reducers: int
    partitioner: Callable[[Any, int], int] | None = None

    def buckets(self, task: int) -> list[list[Any]]:
        partitioner, reducers = self.partitioner, self.reducers
        buckets: list[list[Any]] = [[] for _ in range(reducers)]
        for pair in self.emit(task):
            # The hash of None differs from process to process.
            at = partitioner(pair[0], reducers) if partitioner else hash(pair[0] or 0) % reducers
            buckets[at].append(pair)
        return buckets

    def reduce_buckets(self, *buckets: Pairs) -> Any:
        return self.reduce(chain(*buckets))

    def reduce_pickled(self, everything: Sequence[bytes], reducer: int) -> Any:
        return self.reduce(pickle.loads(everything[reducer]))


def pickled_by_reducer(*outputs: Sequence[Pairs]) -> deque[bytes]:
    """One task that holds all buckets spares the scheduler a link for each map and reducer."""
    return deque(pickle.dumps(list(chain(*buckets))) for buckets in zip(*outputs, strict=True))


class Rival(Protocol):
    def map_reduce(
        self, function: Callable[[Any], Any], items: Iterable[Any], finish: Callable[[Any], Any]
    ) -> Any:
        """`finish` is given the list of what `function` returns."""

    def shuffle(self, job: Shuffle) -> list[Any]:
        """What each reducer returns."""

    def close(self) -> None: ...


class FutureRival:
    """A rival whose tasks can take others' results without those passing through the client."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        raise NotImplementedError

    def result(self, future: Any) -> Any:
        raise NotImplementedError

    def map_reduce(
        self, function: Callable[[Any], Any], items: Iterable[Any], finish: Callable[[Any], Any]
    ) -> Any:
        parts = [self.submit(function, item) for item in items]
        return self.result(self.submit(on_list, finish, *parts))


def on_list(function: Callable[[list[Any]], Any], *items: Any) -> Any:
    return function(list(items))
