"""Which nodes should hold a block. As in HDFS: the writer's own, then one in another rack, then
one beside that, so that a block survives a rack while few copies cross between racks."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence


class Placement:
    """`racks` maps the nodes that may be chosen, and those that hold the block, to their racks."""

    def __init__(self) -> None:
        self._load: Counter[str] = Counter()
        # The same writes give the same layout in every run.
        self._random = random.Random(0)

    def add(
        self, racks: Mapping[str, str], holders: Sequence[str], wanted: int, writer: str = ""
    ) -> list[str]:
        """More nodes, until `wanted` hold the block or none is left."""
        chosen = list(holders)
        while len(chosen) < wanted and (free := [node for node in racks if node not in chosen]):
            used = [racks[node] for node in chosen]
            if not chosen:
                best = [node for node in free if node == writer]
            elif len(set(used)) == 1:
                best = [node for node in free if racks[node] != used[0]]
            else:
                best = [node for node in free if len(chosen) == 2 and racks[node] == used[1]]
            node = min(best or free, key=lambda node: (self._load[node], self._random.random()))
            self._load[node] += 1
            chosen.append(node)
        return chosen[len(holders) :]

    def surplus(self, racks: Mapping[str, str], holders: Collection[str], wanted: int) -> list[str]:
        """The holders to do without, taken from the racks that have most."""
        kept = set(holders)
        while len(kept) > wanted:
            per_rack = Counter(racks[node] for node in kept)
            kept.remove(max(kept, key=lambda node: (per_rack[racks[node]], self._load[node], node)))
        return [node for node in holders if node not in kept]
