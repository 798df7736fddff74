"""Dask, with two worker processes of one thread."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any
from uuid import uuid4

import dask
import distributed
from dask.task_spec import Task

from benchmarks.rivals.work import (
    MOST_BUCKETS,
    SLOTS,
    FutureRival,
    Pairs,
    Shuffle,
    pickled_by_reducer,
)

_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class Engine(FutureRival):
    def __init__(self) -> None:
        dask.config.set(_SETTINGS)
        self._client = distributed.Client(
            n_workers=SLOTS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, pure=False)

    def result(self, future: Any) -> Any:
        return future.result()

    def shuffle(self, job: Shuffle) -> list[Any]:
        run = uuid4().hex
        maps = [Task((f"map-{run}", m), _opaque_buckets, job, m) for m in range(job.maps)]
        reduce: Callable[..., Any]
        if job.maps * job.reducers > MOST_BUCKETS:
            graph = [*maps, Task(f"all-{run}", pickled_by_reducer, *(t.ref() for t in maps))]
            reduce = job.reduce_pickled
            inputs = [[graph[-1].ref(), r] for r in range(job.reducers)]
        else:
            picks = [
                [Task((f"pick-{run}", m, r), _pick, t.ref(), r) for m, t in enumerate(maps)]
                for r in range(job.reducers)
            ]
            graph, reduce = [*maps, *chain(*picks)], job.reduce_buckets
            inputs = [[t.ref() for t in own] for own in picks]
        last = [Task((f"reduce-{run}", r), reduce, *given) for r, given in enumerate(inputs)]
        return list(self._client.get({t.key: t for t in graph + last}, [t.key for t in last]))

    def close(self) -> None:
        self._client.shutdown()


def _opaque_buckets(job: Shuffle, task: int) -> deque[list[Any]]:
    """Dask would walk through every item of a list, which takes ten times as long as the job."""
    return deque(job.buckets(task))


def _pick(buckets: Sequence[Pairs], reducer: int) -> Pairs:
    return deque(buckets[reducer])
