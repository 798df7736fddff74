"""The size of a container or node, as schedulers count with it."""

from __future__ import annotations

from typing import NamedTuple

from minicluster.rpc.resource_manager_pb2 import Resources


class Size(NamedTuple):
    memory_mb: int
    vcores: int

    @classmethod
    def of(cls, resources: Resources) -> Size:
        return cls(resources.memory_mb, resources.vcores)

    def message(self) -> Resources:
        return Resources(memory_mb=self.memory_mb, vcores=self.vcores)

    def __str__(self) -> str:
        return f"{self.memory_mb} MB and {self.vcores} vcore{'s' * (self.vcores != 1)}"

    def plus(self, other: Size, times: int = 1) -> Size:
        return Size(self.memory_mb + times * other.memory_mb, self.vcores + times * other.vcores)

    def holds(self, other: Size) -> bool:
        return self.memory_mb >= other.memory_mb and self.vcores >= other.vcores
