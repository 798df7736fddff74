"""The rivals of a benchmark that the peers lack: the same work on Dask, and in a bare script.

Both have two worker processes, and run tasks written by hand from the job's own functions. The
script has neither scheduler, checksums nor a bound on memory, so it is a floor for any peer.
"""

from __future__ import annotations

import multiprocessing
import pickle
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import accumulate, chain, count
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

import minicluster as mc
from benchmarks.model import Figures, Metric, Run

SLOTS = 2
METRICS = [
    *(Metric(name) for name in ("job_s", "dask_s", "bare_s")),
    *(Metric(name, higher_is_better=True) for name in ("against_dask", "against_bare")),
]
_DASK_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
# Past this, a Dask task for each map and reducer costs more than sending every bucket to everyone.
_MOST_PICKS = 1000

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


class Script:
    def __init__(self) -> None:
        # Children of one fork server agree on the hash of a string.
        self._pool = ProcessPoolExecutor(SLOTS, multiprocessing.get_context("forkserver"))

    def map_reduce(
        self, function: Callable[[Any], Any], items: Iterable[Any], finish: Callable[[Any], Any]
    ) -> Any:
        return finish(list(self._pool.map(function, items)))

    def shuffle(self, job: Shuffle) -> list[Any]:
        """What each reducer returns. A map leaves one file, with a pickle for each reducer."""
        with tempfile.TemporaryDirectory() as folder:
            offsets = self._pool.map(partial(_map_to_file, folder, job), range(job.maps))
            reduce = partial(_reduce_files, folder, job)
            return list(self._pool.map(reduce, zip(*offsets, strict=True)))

    def close(self) -> None:
        self._pool.shutdown()


class Dask:
    def __init__(self) -> None:
        import dask
        import distributed

        dask.config.set(_DASK_SETTINGS)
        self.client = distributed.Client(
            n_workers=SLOTS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )

    def map_reduce(
        self, function: Callable[[Any], Any], items: Iterable[Any], finish: Callable[[Any], Any]
    ) -> Any:
        parts = self.client.map(function, list(items), pure=False)
        return self.client.submit(finish, parts).result()

    def shuffle(self, job: Shuffle) -> list[Any]:
        from dask.task_spec import Task

        run = uuid4().hex
        maps = [Task((f"map-{run}", m), _opaque_buckets, job, m) for m in range(job.maps)]
        if job.maps * job.reducers > _MOST_PICKS:
            # One task that holds them all spares the scheduler a link for each map and reducer.
            graph = [*maps, Task(f"all-{run}", _pickled_by_reducer, *(t.ref() for t in maps))]
            reduce = partial(_reduce_pickled, job)
            inputs = [[graph[-1].ref(), r] for r in range(job.reducers)]
        else:
            picks = [
                [Task((f"pick-{run}", m, r), _pick, t.ref(), r) for m, t in enumerate(maps)]
                for r in range(job.reducers)
            ]
            graph, reduce = [*maps, *chain(*picks)], partial(_reduce_buckets, job)
            inputs = [[t.ref() for t in own] for own in picks]
        last = [Task((f"reduce-{run}", r), reduce, *given) for r, given in enumerate(inputs)]
        return list(self.client.get({t.key: t for t in graph + last}, [t.key for t in last]))

    def close(self) -> None:
        self.client.shutdown()


Rival = Script | Dask


def compare(job: Callable[[], Any], work: Callable[[Rival], Any]) -> tuple[Figures, list[Any]]:
    """The figures, and the answers with ours first. Each runs twice, and the second is timed."""
    figures, answers = {}, []

    def time_second_run(name: str, function: Callable[[], Any]) -> None:
        function()
        began = time.monotonic()
        answers.append(function())
        figures[f"{name}_s"] = time.monotonic() - began

    time_second_run("job", job)
    for name, start in ("dask", Dask), ("bare", Script):
        with closing(start()) as rival:
            time_second_run(name, partial(work, rival))
        figures[f"against_{name}"] = figures[f"{name}_s"] / figures["job_s"]
    return figures, answers


def compare_on_files(
    build: Callable[[Path, Path], mc.DAG], solve: Callable[[Path, Rival], pa.Table], run: Run
) -> Figures:
    """A rival's table is written beside the job's output, and so gets the same check."""
    folders = (run.outputs / str(number) for number in count())

    def write(rival: Rival) -> None:
        (out := next(folders)).mkdir()
        pq.write_table(solve(run.data, rival), out / "part-00000.parquet")

    return compare(lambda: run.client.run(build(run.data, next(folders))), write)[0]


def shares(folder: Path) -> list[list[Path]]:
    """Its files, dealt out to the slots."""
    return [sorted(folder.iterdir())[slot::SLOTS] for slot in range(SLOTS)]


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


def _opaque_buckets(job: Shuffle, task: int) -> deque[list[Any]]:
    """Dask would walk through every item of a list, which takes ten times as long as the job."""
    return deque(job.buckets(task))


def _pick(buckets: Sequence[Pairs], reducer: int) -> Pairs:
    return deque(buckets[reducer])


def _reduce_buckets(job: Shuffle, *buckets: Pairs) -> Any:
    return job.reduce(chain(*buckets))


def _pickled_by_reducer(*outputs: Sequence[Pairs]) -> deque[bytes]:
    return deque(pickle.dumps(list(chain(*buckets))) for buckets in zip(*outputs, strict=True))


def _reduce_pickled(job: Shuffle, everything: Sequence[bytes], reducer: int) -> Any:
    return job.reduce(pickle.loads(everything[reducer]))
