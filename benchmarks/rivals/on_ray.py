"""Plain Ray tasks, on two nodes of one CPU. It starts only under `isolated_ray.run`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any

import ray

from benchmarks.isolated_ray import RayCluster
from benchmarks.rivals.work import MOST_BUCKETS, SLOTS, FutureRival, Shuffle, pickled_by_reducer


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class Engine(FutureRival):
    def __init__(self) -> None:
        os.environ["PYTHONHASHSEED"] = "0"  # Its workers must agree on the hash of a string.
        self._cluster = RayCluster(SLOTS, apart=False, options=[f"--object-store-memory={2**32}"])
        ray.init(self._cluster.address, logging_level=logging.ERROR)
        self._call: Any = ray.remote(_call)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._call.remote(function, *arguments)

    def result(self, future: Any) -> Any:
        return ray.get(future)

    def shuffle(self, job: Shuffle) -> list[Any]:
        if job.maps * job.reducers > MOST_BUCKETS or job.reducers == 1:
            maps = [self.submit(job.buckets, m) for m in range(job.maps)]
            everything = self.submit(pickled_by_reducer, *maps)
            last = [self.submit(job.reduce_pickled, everything, r) for r in range(job.reducers)]
        else:
            mapper = self._call.options(num_returns=job.reducers)
            maps = [mapper.remote(job.buckets, m) for m in range(job.maps)]
            last = [self.submit(job.reduce_buckets, *own) for own in zip(*maps, strict=True)]
        return list(ray.get(last))

    def close(self) -> None:
        ray.shutdown()
        self._cluster.close()
