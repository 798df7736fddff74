"""The built-in edges' ports, taking the liberties that their contract allows."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from minicluster.api.config import Config, testing
from minicluster.api.edges import Shuffle
from minicluster.api.ports import EdgeOutputContext
from minicluster.api.recording import Placed
from task_runtime.edges.inputs import OrderedInput, UnorderedInput
from task_runtime.edges.outputs import EdgeOutput
from task_runtime.fetch import Fetcher
from task_runtime.probe.partitioners import questioned
from task_runtime.records.joining import join
from task_runtime.records.layout import Records
from task_runtime.sort.order import Order


def varied(port: Any, conf: Config, chance: random.Random) -> Any:
    if type(port) is EdgeOutput:
        return _VariedOutput(port._shuffle, conf, chance)
    if type(port) in (OrderedInput, UnorderedInput) and conf[testing.VALUE_ORDER] != "kept":
        port._records = partial(_reordered, port, port._records, chance.getrandbits(64))
    return port


class _VariedOutput(EdgeOutput):
    def __init__(self, shuffle: Shuffle, conf: Config, chance: random.Random) -> None:
        combiner = shuffle.combiner
        if conf[testing.COMBINER] == "never":
            combiner = None
        elif conf[testing.COMBINER] == "many" and callable(combiner):
            combiner = partial(_combine_in_steps, combiner, random.Random(chance.random()))
        way = conf[testing.PARTITIONER]
        partitioner, self._questioned = questioned(shuffle.partitioner, way, chance)
        super().__init__(shuffle._replace(combiner=combiner, partitioner=partitioner))

    def placements(self) -> list[Placed]:
        return list(self._questioned.placements(self._ctx.name)) if self._questioned else []

    def open(self, ctx: EdgeOutputContext) -> None:
        memory = min(ctx.task.conf[testing.BUFFER_BYTES] or ctx.memory_bytes, ctx.memory_bytes)
        super().open(dataclasses.replace(ctx, memory_bytes=memory))


def _combine_in_steps(
    combiner: Callable[[Any, Iterator[Any]], Any],
    chance: random.Random,
    key: Any,
    values: Iterator[Any],
) -> Any:
    """As spills and their merge would: the first values, then the rest, then the two results."""
    given = list(values)
    cut = chance.randint(1, max(1, len(given) - 1))
    results = [combiner(key, iter(part)) for part in (given[:cut], given[cut:]) if part]
    return combiner(key, iter(results))


def _reordered(
    port: OrderedInput | UnorderedInput,
    read: Callable[[Fetcher], Iterator[Records]],
    seed: int,
    fetcher: Fetcher,
) -> Iterator[Records]:
    shuffle, ctx = port._shuffle, port._ctx
    # A one-to-one edge, or a broadcast by one task, keeps the order of writing in Tez too.
    if not shuffle.keyed and sum(len(each.sources) for each in ctx.reads) <= 1:
        yield from read(fetcher)
        return
    chance = np.random.default_rng(seed)
    for records in _gathered(read(fetcher), ctx.memory_bytes // 16):
        rows = np.arange(records.rows - 1, -1, -1)
        if ctx.task.conf[testing.VALUE_ORDER] == "shuffled":
            chance.shuffle(rows)
        # The sort is stable, so only ties stay out of their order.
        yield Order(shuffle).sorted(records.take(rows)) if shuffle.ordered else records.take(rows)


def _gathered(pieces: Iterator[Records], limit: int) -> Iterator[Records]:
    held: list[Records] = []
    weight = 0
    for piece in pieces:
        held.append(piece.copy())
        weight += piece.weight
        if weight >= limit:
            yield join(held)
            held, weight = [], 0
    if held:
        yield join(held)
