"""The edge kind that pairs all of one input with all of another. Its plugins are in `am`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from minicluster.api.edges import EdgeKind, ScatterGather, Shuffle
from minicluster.api.errors import InvalidDAG
from minicluster.api.loading import Deferred
from minicluster.api.managers import MAX_TASKS

Filter = Callable[[Mapping[str, int]], bool]

_PLUGINS = "am.plugins.cartesian"


class CartesianProduct(ScatterGather):
    """Give two or more edges into a vertex this kind, and it gets a task per combination.

    With no `partitions`, each input is cut into chunks by size, and every combination of records
    meets in exactly one task. With them, records are partitioned as by ScatterGather, whose options
    apply, and each combination of partitions is a task. `filter` is then called with each input's
    name mapped to a partition, and says whether that task is wanted.
    """

    movement = "CUSTOM"

    def __init__(
        self,
        partitions: int | None = None,
        *,
        filter: Filter | None = None,
        ordered: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(ordered, **options)
        self.partitions, self.filter = partitions, filter
        if not (filter is None or callable(filter)):
            raise InvalidDAG(f"filter is f({{input name: partition}}) -> bool, not {filter!r}.")
        if partitions is None:
            if filter or self._shuffle != Shuffle():
                raise InvalidDAG(
                    "A CartesianProduct with no partitions is cut by size, so it has no keys, "
                    "order or filter. Pass partitions=N."
                )
            self._shuffle = Shuffle(keyed=False)
        elif type(partitions) is not int or partitions < 1:
            raise InvalidDAG(f"partitions is a whole number from 1, or None, not {partitions!r}.")
        elif self._samples_bounds or super().required_parallelism not in (None, partitions):
            raise InvalidDAG(f"{partitions} partitions need {partitions - 1} range bounds.")

    @property
    def required_parallelism(self) -> None:
        """Its vertex manager decides."""

    def manager(self) -> Deferred:
        return Deferred(f"{_PLUGINS}:FactorManager", self.partitions)

    def vertex_manager(self, vertex: str, inputs: Mapping[str, EdgeKind]) -> Deferred:
        factors = {name: k for name, k in inputs.items() if isinstance(k, CartesianProduct)}
        others = [name for name, k in inputs.items() if name not in factors]
        if len(factors) < 2 or any(inputs[name].movement != "BROADCAST" for name in others):
            raise InvalidDAG(
                f"Vertex {vertex!r} needs two or more CartesianProduct edges, and any other edge "
                "into it must be a Broadcast."
            )
        partitions = {name: kind.partitions for name, kind in factors.items() if kind.partitions}
        if not partitions:
            return Deferred(f"{_PLUGINS}:ChunkedProductVertexManager", list(factors))
        if len(partitions) < len(factors):
            raise InvalidDAG(
                f"Give partitions to every CartesianProduct edge into {vertex!r}, or to none."
            )
        if (combinations := math.prod(partitions.values())) > MAX_TASKS:
            raise InvalidDAG(
                f"The partitions of the edges into {vertex!r} make {combinations:,} combinations, "
                f"and the limit is {MAX_TASKS:,}. Use fewer."
            )
        filters = {id(kind.filter): kind.filter for kind in factors.values() if kind.filter}
        target = f"{_PLUGINS}:PartitionedProductVertexManager"
        return Deferred(target, partitions, list(filters.values()))
