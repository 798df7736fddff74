"""Pack a source's splits into tasks."""

from __future__ import annotations

from collections import Counter, defaultdict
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
            blocks = sum(split.is_block for split in splits)
            wanted = max(wanted, _SEPARATE_SMALL_SPLITS, blocks)
    if wanted > task_slots and master.SPLIT_WAVES.name not in conf:
        # A last wave that is not full leaves slots idle for as long as a whole task takes.
        wanted += -wanted % task_slots
    return min(wanted, len(splits))


def divide(splits: Sequence[Split], tasks: int) -> list[list[Split]]:
    """Exactly `tasks` groups. Splits that have hosts are grouped with others on the same node."""
    if len(splits) <= tasks or not any(split.hosts for split in splits):
        return _divide_in_order(splits, tasks)
    homes: defaultdict[str, list[Split]] = defaultdict(list)
    load: Counter[str] = Counter()
    for split in splits:
        home = min(split.hosts, key=load.__getitem__, default="")
        homes[home].append(split)
        load[home] += split.size_bytes + 1
    if len(homes) > tasks:
        return _divide_in_order([split for home in homes.values() for split in home], tasks)
    # A node's nth task goes to whichever node would otherwise have the largest groups.
    claims = [(-load[home] / n, home) for home in homes for n in range(1, len(homes[home]))]
    extra = Counter(home for _, home in sorted(claims)[: tasks - len(homes)])
    return [group for home in homes for group in _divide_in_order(homes[home], 1 + extra[home])]


def nearest_hosts(group: Sequence[Split]) -> list[str]:
    """The nodes that hold the most of the group."""
    held: dict[str, int] = {}
    for split in group:
        for host in split.hosts:
            held[host] = held.get(host, 0) + split.size_bytes + 1
    most = max(held.values(), default=0)
    return [host for host, size in held.items() if size == most]


def _divide_in_order(splits: Sequence[Split], tasks: int) -> list[list[Split]]:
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
