"""Pack a source's splits into tasks."""

from __future__ import annotations

from collections.abc import Sequence

from minicluster.api.config import Config, master
from minicluster.api.connectors import Split

# Tez would make one task of any small input, and a test would then exercise no real shuffle.
_SEPARATE_SMALL_SPLITS = 8


def count_tasks(splits: Sequence[Split], conf: Config, task_slots: int) -> int:
    """Tez's rule: some waves of the cluster, unless groups would be too small or too large."""
    if conf[master.SPLIT_COUNT]:
        return min(conf[master.SPLIT_COUNT], len(splits))
    total = sum(split.size_bytes for split in splits)
    wanted = max(1, int(task_slots * conf[master.SPLIT_WAVES]))
    if total / wanted > conf[master.GROUP_MAX_BYTES]:
        wanted = total // conf[master.GROUP_MAX_BYTES] + 1
    elif total / wanted < conf[master.GROUP_MIN_BYTES]:
        wanted = total // conf[master.GROUP_MIN_BYTES] + 1
        if master.GROUP_MIN_BYTES.name not in conf:
            wanted = max(wanted, _SEPARATE_SMALL_SPLITS)
    if wanted > task_slots and master.SPLIT_WAVES.name not in conf:
        # A last wave that is not full leaves slots idle for as long as a whole task takes.
        wanted += -wanted % task_slots
    return min(wanted, len(splits))


def divide(splits: Sequence[Split], tasks: int) -> list[list[Split]]:
    """Exactly `tasks` runs of consecutive splits, as equal in size as their order allows."""
    if len(splits) <= tasks:
        return [list(splits[task : task + 1]) for task in range(tasks)]
    # Opening a split costs something even when it is empty.
    weights = [split.size_bytes + 1 for split in splits]
    groups = []
    remaining, position = sum(weights), 0
    for tasks_left in range(tasks, 0, -1):
        first, size = position, 0
        last_allowed = len(splits) - tasks_left
        while position <= last_allowed and (
            position == first or (size + weights[position] / 2) * tasks_left <= remaining
        ):
            size += weights[position]
            position += 1
        remaining -= size
        groups.append(list(splits[first:position]))
    return groups
