"""Counters: incremented in tasks, summed in results. Groups and names are Tez's."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Mapping

from minicluster.api.config import Config, master

TASK_COUNTER = "TaskCounter"
DAG_COUNTER = "DAGCounter"
# Bytes that tasks read from the cluster's file system: on their node, in their rack, and beyond.
LOCALITY_BYTES = ("DATA_LOCAL_BYTES", "RACK_LOCAL_BYTES", "OTHER_LOCAL_BYTES")
# A counter travels under one flat key: its group, this, and its name.
SEPARATOR = "\t"
MAX_NAME_LENGTH = 1000


def is_built_in(group: str) -> bool:
    """The groups of single inputs and outputs are too."""
    return group.partition("_")[0] in (TASK_COUNTER, DAG_COUNTER)


def check_name(key: str) -> str:
    """Why no counter can have this group and name, or an empty string."""
    if len(key) > MAX_NAME_LENGTH + len(SEPARATOR):
        return (
            f"The group and name of counter {key[:50]!r}... are longer than the limit of "
            f"{MAX_NAME_LENGTH:,} characters. Write such text to a sink instead."
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        return f"Counter {key!r} has undecodable bytes in its name. Name it by its ascii() instead."
    return ""


def fits(value: int) -> bool:
    return -(2**63) <= value < 2**63


def check_limits(keys: Collection[str], conf: Config) -> str:
    """Why these counters are too many, or an empty string."""
    limit, count, what = master.MAX_COUNTERS, len(keys), "counters"
    if conf[master.MAX_COUNTER_GROUPS] < count <= conf[limit]:
        groups = {key.partition(SEPARATOR)[0] for key in keys}
        limit, count, what = master.MAX_COUNTER_GROUPS, len(groups), "counter groups"
    if count <= conf[limit]:
        return ""
    return (
        f"Too many {what}: {count}, and the limit is {conf[limit]}. Write per-key figures to a "
        f"sink instead, or raise {limit.name}."
    )


class Counter:
    """One counter of a running attempt."""

    __slots__ = ("_key", "_values")

    def __init__(self, values: dict[str, int], key: str) -> None:
        self._values = values
        self._key = key

    def increment(self, n: int = 1) -> None:
        self._values[self._key] += operator.index(n)

    @property
    def value(self) -> int:
        return self._values[self._key]


class TaskCounters:
    """Where an input or output counts its work, under `TaskCounter` and perhaps its own group."""

    __slots__ = ("_prefixes", "_values")

    def __init__(self, values: dict[str, int], own_group: str | None = None) -> None:
        self._values = values
        groups = (TASK_COUNTER, own_group) if own_group else (TASK_COUNTER,)
        self._prefixes = [group + SEPARATOR for group in groups]

    def add(self, name: str, n: int = 1) -> None:
        for prefix in self._prefixes:
            key = prefix + name
            self._values[key] = self._values.get(key, 0) + n


class CounterGroup(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return 0


class Counters(Mapping[str, CounterGroup]):
    """Totals, read as `counters[group][name]`. What was never counted is 0."""

    def __init__(self, flat: Mapping[str, int]) -> None:
        self._groups: dict[str, CounterGroup] = {}
        for key in sorted(flat):
            group, _, name = key.partition(SEPARATOR)
            self._groups.setdefault(group, CounterGroup())[name] = flat[key]

    def __getitem__(self, group: str) -> CounterGroup:
        # Tez's own groups also answer to their Java names.
        short = group.removeprefix("org.apache.tez.common.counters.")
        return self._groups.get(short, CounterGroup())

    def __contains__(self, group: object) -> bool:
        return group in self._groups

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __repr__(self) -> str:
        return f"Counters({self._groups})"
