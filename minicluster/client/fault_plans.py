"""Turn a DAG's faults into its plan's, refusing those that could never be carried out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, runtime_checkable

from minicluster.api.dag import DAG
from minicluster.api.layout import lay_out
from minicluster.faults import CorruptOutput, Fault, InvalidFault, LoseOutput
from minicluster.rpc.plan_pb2 import FaultPlan, Place


@runtime_checkable
class Supervised(Protocol):
    """A backend whose processes can be killed."""

    supervisor: str  # host:port

    def node_ids(self) -> list[str]: ...


def plan_faults(faults: Iterable[Fault], dag: DAG, backend: object) -> list[FaultPlan]:
    if not isinstance(faults, Iterable) or isinstance(faults, str):
        raise InvalidFault(f"`faults` takes a list of faults, not {faults!r}.")
    planner = _Planner(dag, backend if isinstance(backend, Supervised) else None)
    return [planner.plan(fault) for fault in faults]


class _Planner:
    def __init__(self, dag: DAG, cluster: Supervised | None) -> None:
        self._dag = dag
        self._cluster = cluster
        self._parallelism = {v.name: count for v, count in lay_out(dag).parallelism.items()}

    def plan(self, fault: Fault) -> FaultPlan:
        if not isinstance(fault, Fault) or type(fault) not in Fault.__subclasses__():
            raise InvalidFault(f"{fault!r} is not one of the faults in minicluster.faults.")
        given: dict[str, Any] = vars(fault)
        plan = FaultPlan(
            kind=type(fault).__name__,
            description=repr(fault),
            optional=fault.optional,
            seconds=given.get("seconds", 0),
        )
        if fault.needs_cluster:
            if self._cluster is None:
                raise InvalidFault(f"{fault} needs real processes. Run it on a MiniCluster.")
            plan.supervisor = self._cluster.supervisor
        ends = [given[name] for name in ("node", "a", "b") if name in given]
        if len(set(ends)) < len(ends):
            raise InvalidFault(f"{fault} needs two different nodes.")
        plan.nodes.extend(self._place(fault, end) for end in ends)
        if after := given.get("after"):
            plan.after.CopyFrom(self._in_vertex(fault, *after, tasks_needed=after[1]))
        if "task" in given:
            plan.victim.CopyFrom(self._place(fault, (given["vertex"], given["task"])))
            plan.attempts = given.get("attempts", 1)
            plan.at_end = given.get("at") == "end"
        if isinstance(fault, LoseOutput | CorruptOutput):
            plan.at_end = True
            producers = {v.name for edge in self._dag.edges for v in edge.source.members}
            if fault.vertex not in producers and not fault.optional:
                raise InvalidFault(f"{fault} can never fire: no edge leaves that vertex.")
        return plan

    def _place(self, fault: Fault, place: str | tuple[str, int]) -> Place:
        if not isinstance(place, str):
            return self._in_vertex(fault, *place, tasks_needed=place[1] + 1)
        assert self._cluster
        if place not in (nodes := self._cluster.node_ids()):
            raise InvalidFault(f"{fault} names no node of the cluster: {', '.join(nodes)}.")
        return Place(node=place)

    def _in_vertex(self, fault: Fault, name: str, number: int, *, tasks_needed: int) -> Place:
        if name not in self._parallelism:
            known = ", ".join(map(repr, self._parallelism))
            raise InvalidFault(f"{fault} names no vertex of the DAG: {known}.")
        tasks = self._parallelism[name]
        if tasks is not None and tasks < tasks_needed and not fault.optional:
            raise InvalidFault(f"{fault} can never fire: {name!r} has only {tasks} task(s).")
        return Place(vertex=list(self._parallelism).index(name), number=number)
