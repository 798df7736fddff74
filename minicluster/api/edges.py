"""The kinds of edge: how records travel from one vertex to the next.

These only describe. The inputs and outputs that do the work are in `task_runtime.edges`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from minicluster.api.arguments import checked_flag
from minicluster.api.errors import InvalidDAG
from minicluster.api.keys import encode_key
from minicluster.api.loading import Deferred
from minicluster.api.managers import EdgeManager, Movement, VertexManager
from minicluster.api.ports import Input, Output

PERSISTENCES = ("PERSISTED", "EPHEMERAL", "PERSISTED_RELIABLE")
COMBINERS = ("sum", "min", "max")

Columns = str | Iterable[str] | None
Combiner = str | Callable[[Any, Iterator[Any]], Any] | None


class RangePartitioner:
    """Task i gets `bounds[i-1] <= key < bounds[i]`; the tasks are reversed when descending.

    With no bounds, they are drawn from a sample of the records.
    """

    def __init__(self, bounds: Iterable[Any] | None = None) -> None:
        if isinstance(bounds, str | bytes) or not isinstance(bounds, Iterable | None):
            raise InvalidDAG(f"RangePartitioner takes a list of keys, not {bounds!r}.")
        self.bounds = None if bounds is None else tuple(bounds)

    def __repr__(self) -> str:
        return f"RangePartitioner({'' if self.bounds is None else list(self.bounds)})"


class BatchPartitioner:
    """Partitions by whole rows: `function(batch, n)` gives an int below n for each row.

    `batch` is an Arrow record batch. The result may be a list, or a NumPy or Arrow array.
    """

    def __init__(self, function: Callable[[Any, int], Any]) -> None:
        if not callable(function):
            raise InvalidDAG(f"BatchPartitioner takes a function f(batch, n), not {function!r}.")
        self.function = function


Partitioner = Callable[[Any, int], int] | RangePartitioner | BatchPartitioner | None


class Shuffle(NamedTuple):
    """What an edge does to its records, as its inputs and outputs are told."""

    ordered: bool = False
    key: tuple[str, ...] = ()  # Empty: the first column.
    sort_by: tuple[str, ...] = ()
    descending: bool | tuple[str, ...] = False
    combiner: Combiner = None
    partitioner: Partitioner = None
    keyed: bool = True  # False where no key decides anything, so that any column may be first.


class EdgeKind:
    """The base of all kinds. The methods return plugins, which the client pickles."""

    movement: ClassVar[Movement]
    preload: tuple[str, ...] = ("task_runtime.edges.inputs", "task_runtime.edges.outputs")
    _manager_name: ClassVar[str]
    _shuffle = Shuffle(keyed=False)

    def __init__(self, *, concurrent: bool = False, persistence: str = "PERSISTED") -> None:
        self.concurrent = checked_flag("concurrent", concurrent)
        self.persistence = str(persistence).upper()
        if self.persistence not in PERSISTENCES:
            raise InvalidDAG(f"persistence is one of {PERSISTENCES}, not {persistence!r}.")

    @property
    def required_parallelism(self) -> int | None:
        """The number of destination tasks, if the edge fixes it."""
        return None

    @property
    def ranged(self) -> bool:
        """Whether its partitions are consecutive ranges of keys."""
        return isinstance(self._shuffle.partitioner, RangePartitioner)

    def output(self) -> Deferred | Output:
        return Deferred("task_runtime.edges.outputs:EdgeOutput", self._shuffle)

    def input(self) -> Deferred | Input:
        name = "OrderedInput" if self._shuffle.ordered else "UnorderedInput"
        return Deferred(f"task_runtime.edges.inputs:{name}", self._shuffle)

    def manager(self) -> Deferred | EdgeManager:
        return Deferred(f"am.plugins.edges:{self._manager_name}")

    def vertex_manager(
        self, vertex: str, inputs: Mapping[str, EdgeKind]
    ) -> Deferred | VertexManager | None:
        """The manager that this kind needs at its destination, given all edges into that."""
        return None


class Broadcast(EdgeKind):
    """Every destination task reads all that every source task wrote."""

    movement = "BROADCAST"
    _manager_name = "BroadcastManager"

    def input(self) -> Deferred:
        shared = True
        return Deferred("task_runtime.edges.inputs:UnorderedInput", self._shuffle, shared)


class OneToOne(EdgeKind):
    """Destination task i reads what source task i wrote."""

    movement = "ONE_TO_ONE"
    _manager_name = "OneToOneManager"


class ScatterGather(EdgeKind):
    """Records with equal keys go to the same task, which reads them in key order if `ordered`.

    `key` names the key columns of batches and dict rows; the default is the first column.
    `sort_by` names columns that order a key's values. `descending` is True, or some of those names.
    `combiner` is "sum", "min", "max" or `f(key, values) -> value`; it runs zero or more times.
    `partitioner` is `f(key, n) -> int`, a RangePartitioner or a BatchPartitioner; else keys
    are hashed.
    """

    movement: ClassVar[Movement] = "SCATTER_GATHER"
    _manager_name = "ScatterGatherManager"

    def __init__(
        self,
        ordered: bool = True,
        *,
        key: Columns = None,
        sort_by: Columns = None,
        descending: bool | Columns = False,
        combiner: Combiner = None,
        partitioner: Partitioner = None,
        concurrent: bool = False,
        persistence: str = "PERSISTED",
    ) -> None:
        super().__init__(concurrent=concurrent, persistence=persistence)
        self._shuffle = Shuffle(
            checked_flag("ordered", ordered),
            _names("key", key),
            _names("sort_by", sort_by),
            descending if isinstance(descending, bool) else _names("descending", descending),
            combiner,
            partitioner,
        )
        _check_order(self._shuffle)
        _check_combiner(combiner)
        _check_partitioner(self._shuffle)

    @property
    def required_parallelism(self) -> int | None:
        partitioner = self._shuffle.partitioner
        if isinstance(partitioner, RangePartitioner) and partitioner.bounds is not None:
            return len(partitioner.bounds) + 1
        return None

    @property
    def _samples_bounds(self) -> bool:
        partitioner = self._shuffle.partitioner
        return isinstance(partitioner, RangePartitioner) and partitioner.bounds is None


class CustomEdge(ScatterGather):
    """An edge routed by `manager`. It takes ScatterGather's options, or your own ports."""

    movement = "CUSTOM"

    def __init__(
        self,
        manager: EdgeManager,
        ordered: bool = False,
        *,
        input: Input | None = None,
        output: Output | None = None,
        **options: Any,
    ) -> None:
        super().__init__(ordered, **options)
        _check_instance("manager", manager, EdgeManager)
        if input is not None:
            _check_instance("input", input, Input)
        if output is not None:
            _check_instance("output", output, Output)
        if self._samples_bounds:
            raise InvalidDAG(
                "A CustomEdge cannot sample range bounds, since a task may not hear from every "
                "producer. Give RangePartitioner its bounds."
            )
        self._manager, self._input, self._output = manager, input, output

    @property
    def required_parallelism(self) -> None:
        """Bounds fix the partitions; how many tasks read them is up to the manager."""

    def output(self) -> Deferred | Output:
        return super().output() if self._output is None else self._output

    def input(self) -> Deferred | Input:
        return super().input() if self._input is None else self._input

    def manager(self) -> EdgeManager:
        return self._manager


def _names(option: str, given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    names: tuple[Any, ...] = tuple(given) if several else (given,)  # type: ignore[arg-type]
    if not all(isinstance(name, str) for name in names):
        raise InvalidDAG(f"{option} takes a column name or a list of them, not {given!r}.")
    if len(set(names)) < len(names):
        raise InvalidDAG(f"{option} names a column twice: {given!r}.")
    return names


def _check_instance(option: str, given: object, contract: type) -> None:
    if not isinstance(given, contract):
        raise InvalidDAG(
            f"CustomEdge's {option} must be an instance of {contract.__name__}, not {given!r}."
        )


def _check_order(shuffle: Shuffle) -> None:
    ranged = isinstance(shuffle.partitioner, RangePartitioner)
    if not shuffle.ordered and (shuffle.sort_by or (shuffle.descending and not ranged)):
        raise InvalidDAG("sort_by and descending need an ordered edge. Pass ordered=True.")
    if both := set(shuffle.key) & set(shuffle.sort_by):
        raise InvalidDAG(f"{sorted(both)} is in both key and sort_by. Leave it out of one.")
    if isinstance(shuffle.descending, tuple):
        others = [name for name in shuffle.descending if name not in shuffle.key + shuffle.sort_by]
        # An unnamed key is the first column, which may be any one name.
        if len(others) > (0 if shuffle.key else 1):
            raise InvalidDAG(f"descending names {others}, but only key and sort_by columns sort.")


def _check_combiner(combiner: object) -> None:
    if not (combiner is None or callable(combiner) or combiner in COMBINERS):
        raise InvalidDAG(f"combiner is one of {COMBINERS} or f(key, values), not {combiner!r}.")
    if any(combiner is builtin for builtin in (sum, min, max)):
        name = getattr(combiner, "__name__", "")
        raise InvalidDAG(f'A combiner is called as f(key, values). Write combiner="{name}".')


def _check_partitioner(shuffle: Shuffle) -> None:
    partitioner = shuffle.partitioner
    if not isinstance(partitioner, RangePartitioner):
        known = callable(partitioner) or isinstance(partitioner, BatchPartitioner | None)
        if isinstance(partitioner, type) or not known:
            raise InvalidDAG(
                f"partitioner is f(key, n) or a RangePartitioner(), not {partitioner!r}."
            )
        return
    try:
        steps = list(pairwise([encode_key(bound) for bound in partitioner.bounds or ()]))
    except TypeError as error:
        raise InvalidDAG(f"A bound of {partitioner!r} is no key. {error}") from None
    # On a descending edge, bounds may be listed in the order of their tasks.
    if not shuffle.descending and any(low > high for low, high in steps):
        raise InvalidDAG(f"The bounds of {partitioner!r} must be in ascending order.")
