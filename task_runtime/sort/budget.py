"""How a port divides its memory. Sizes are weights: bytes, and an overhead for each row."""

from __future__ import annotations

from typing import NamedTuple

from minicluster.api.config import sorting
from minicluster.api.ports import PortContext

_MIB = 2**20


class Budget(NamedTuple):
    held: int  # Partitioned blocks that an unordered output keeps in memory.
    run: int  # Sorted at once. That takes up to three times as much for a while.
    window: int  # Merged at once. With its copies and the allocator's slack, several times that.
    heads: int  # The current blocks of all runs being merged.
    block: int
    factor: int

    @classmethod
    def of(cls, ctx: PortContext) -> Budget:
        conf, memory = ctx.task.conf, ctx.memory_bytes
        buffer = conf[sorting.SORT_MB] * _MIB
        window = max(1, min(memory // 32, buffer // 4, 16 * _MIB))
        return cls(
            held=min(memory * 2 // 5, buffer),
            run=max(1, min(memory // 5, buffer)),
            window=window,
            heads=memory // 4,
            block=max(1, min(window // 4, max(memory // 512, 4096), _MIB)),
            factor=conf[sorting.SORT_FACTOR],
        )
