"""The conditions under which `verify` runs a job, and which of them suit a given job."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from minicluster import faults
from minicluster.api.errors import Refused

if TYPE_CHECKING:
    from minicluster.testing.verifying.outcomes import Outcome

FAULTS = "faults"
UNSHIPPED_FILES, SHARED_FILES, LOST_RESULTS = "unshipped-files", "shared-files", "lost-results"
# In the order in which they are tried. Those that many kinds of bug fail come last.
MEANINGS = {
    "repeat": "the job runs a second time",
    "partitioner": "the partitioner is asked again, and gives a key another of its answers",
    "combiner-never": "the combiner does not run",
    "combiner-many": "the combiner runs on parts of a key's values, then on its own results",
    "more-tasks": "more tasks share the work, as on a larger input",
    "value-order-reversed": "values arrive in reverse order",
    "value-order-shuffled": "values arrive in shuffled order",
    "spills": "outputs spill to disk",
    "small-batches": "batches are cut into small ones",
    "retry": "each task fails after finishing its work, and runs again",
    "one-container": "one container runs all tasks in turn",
    "one-container-twice": "the job runs a second time in the container that ran it",
    "later": "the clock is more than a year ahead",
    "other-host": "each node has a host name of its own",
    "fresh-interpreter": "each task has a new interpreter, with its own hash seed",
    "bare-environment": "tasks do not inherit your environment variables or time zone",
    "one-task": "one task reads the whole list, as in local mode",
    "local": "the job runs in local mode",
}
SKIPPABLE = MEANINGS | {
    FAULTS: "containers, nodes and the master are killed, and outputs lost or corrupted",
    UNSHIPPED_FILES: "no task may read a file beside the job's code by its full path",
    SHARED_FILES: "tasks may not share a scratch file, or pass data through a local one",
    LOST_RESULTS: "tasks may not gather results in a global that only your process reads",
}
_FOR_THE_WHOLE_JOB = ("repeat", "one-container", "one-container-twice", "local")
_MIXABLE = ("combiner-never", "combiner-many", "value-order-shuffled", "spills")


class Condition(NamedTuple):
    name: str
    vertex: str = ""  # Empty: wherever it applies.

    def __repr__(self) -> str:
        return f"{self.name}@{self.vertex}" if self.vertex else self.name


Step = Condition | faults.Fault


class Trial(NamedTuple):
    """One run of the job. With no steps it is the clean run: each task in a fresh container."""

    steps: tuple[Step, ...] = ()
    seed: int = 0

    def has(self, name: str, vertex: str | None = None) -> bool:
        conditions = (step for step in self.steps if isinstance(step, Condition))
        return any(
            c.name == name and (vertex is None or c.vertex in ("", vertex)) for c in conditions
        )

    @property
    def is_in_one_container(self) -> bool:
        return self.has("one-container") or self.has("one-container-twice")

    @property
    def faults(self) -> list[faults.Fault]:
        return [step for step in self.steps if isinstance(step, faults.Fault)]

    @property
    def reference(self) -> Trial:
        """What it is compared with: `more-tasks` beside other steps only sets the scene."""
        scene = tuple(s for s in self.steps if isinstance(s, Condition) and s.name == "more-tasks")
        return Trial(scene if scene != self.steps else ())

    @property
    def names(self) -> list[str]:
        names = (step.name if isinstance(step, Condition) else FAULTS for step in self.steps)
        return list(dict.fromkeys(names))


def parse_step(text: str) -> Step:
    """`name`, `name@vertex`, or a fault as Python writes it."""
    name, _, vertex = text.partition("@")
    if "(" in name:
        return faults.parse_fault(text)
    if name not in MEANINGS or (vertex and name in _FOR_THE_WHOLE_JOB):
        raise Refused(f"There is no condition {text!r}. There are {', '.join(MEANINGS)}.")
    return Condition(name, vertex)


def vertices_of(step: Step) -> set[str]:
    if isinstance(step, Condition):
        return {step.vertex} - {""}
    places = {value[0] for value in vars(step).values() if isinstance(value, tuple)}
    return places | ({step.vertex} if hasattr(step, "vertex") else set())


def named(beginnings: Iterable[str]) -> set[str]:
    """`value-order` stands for both of its conditions, and so does `combiner`."""
    known, found = list(SKIPPABLE), set()
    for given in beginnings:
        if not (matches := {name for name in known if f"{name}-".startswith(f"{given}-")}):
            raise Refused(f"There is no condition {given!r}. There are {', '.join(known)}.")
        found |= matches
    # It runs each task twice as well.
    return found | ({"one-container-twice"} if "retry" in found else set())


def steps_for(name: str, clean: Outcome) -> tuple[Step, ...]:
    """The condition at each vertex where it can change something."""
    if name in _FOR_THE_WHOLE_JOB:
        needs_many_slots = name != "repeat" and any(dag.is_concurrent for dag in clean.dags)
        return () if needs_many_slots else (Condition(name),)
    suited = (v.name for dag in clean.dags for v in dag.vertices.values() if name in v.conditions)
    return tuple(Condition(name, vertex) for vertex in dict.fromkeys(suited))


def first_scenes(clean: Outcome) -> dict[str, tuple[Step, ...]]:
    """Steps that go with a condition: a key can be split only among several readers."""
    readers = (
        Condition("more-tasks", vertex.name)
        for vertex in clean.vertices
        if "more-tasks" in vertex.conditions
        and any(edge.output_name in writer.split_keys for writer, edge in vertex.producers)
    )
    return {"partitioner": tuple(dict.fromkeys(readers))}


def trials(clean: Outcome, skipped: set[str], runs: int, seed: int) -> Iterator[Trial]:
    for name in MEANINGS:
        if name not in skipped and (steps := steps_for(name, clean)):
            yield Trial(steps, seed)
    yield from _mixed_trials(clean, skipped, runs, seed)


def _mixed_trials(clean: Outcome, skipped: set[str], runs: int, seed: int) -> Iterator[Trial]:
    """Each has a fault plan, and some conditions at some vertices."""
    mixable = [s for name in _MIXABLE if name not in skipped for s in steps_for(name, clean)]
    for number in range(runs):
        chance = random.Random(f"{seed} {number}")
        steps = [step for step in mixable if chance.random() < 0.5]
        steps += [] if FAULTS in skipped else _fault_plan(clean, chance)
        if steps:
            yield Trial(tuple(steps), chance.randrange(10_000))


def _fault_plan(clean: Outcome, chance: random.Random) -> Sequence[faults.Fault]:
    dag = chance.choice(clean.dags)
    vertices = [vertex for vertex in dag.vertices.values() if "retry" in vertex.conditions]
    plan: dict[type, faults.Fault] = {}
    for vertex in chance.choices(vertices, k=3) if vertices else ():
        name, task = vertex.name, chance.randrange(vertex.tasks)
        choices: list[faults.Fault] = [
            faults.KillContainer(name, task, at="end"),
            faults.KillNode((name, task), after=(name, vertex.tasks)),
        ]
        if vertex.edges_out:
            choices += [faults.LoseOutput(name, task), faults.CorruptOutput(name, task)]
        if dag.survives_its_master:
            choices.append(faults.KillAM(after=(name, task + 1)))
        fault = chance.choice(choices)
        plan[type(fault)] = fault
    return list(plan.values())
