"""The likely cause of a difference: one that the runs prove, or else its condition's usual one."""

from __future__ import annotations

from minicluster.testing.verifying import files, state
from minicluster.testing.verifying.comparing import Mismatch
from minicluster.testing.verifying.conditions import Condition, Trial
from minicluster.testing.verifying.outcomes import Outcome
from minicluster.testing.verifying.report import Cause
from minicluster.testing.verifying.suspects import first_lines, suspects
from minicluster.testing.verifying.usual_causes import BY_CONDITION, UNREPEATABLE, Case

_CAN_REGROUP_SUMS = {
    *("value-order-reversed", "value-order-shuffled", "combiner-never", "combiner-many"),
    *("spills", "small-batches", "one-task", "more-tasks"),
}
_CAN_MOVE_KEYS = {"repeat", "more-tasks", "one-task", "one-container", "fresh-interpreter", "local"}


def diagnose(trial: Trial, mismatch: Mismatch, clean: Outcome) -> Cause:
    names = {step.vertex for step in trial.steps if isinstance(step, Condition) and step.vertex}
    producers: set[str] = set()
    if not names and (first := mismatch.vertex):
        # What a partitioner does shows only in the next vertex.
        producers = {vertex.name for vertex, _ in first.producers}
        names = {first.name}
    vertices = [vertex for vertex in clean.vertices if vertex.name in names or not names]
    vertices += [v for v in clean.vertices if v.name in producers and v.plugins("partitioner")]
    explain = next(each for name, each in BY_CONDITION.items() if name in trial.names)
    case = Case(trial, mismatch, vertices, clean)
    cause = _shared_file(case) or _split_keys(case) or _rounding(case) or explain(case)
    if mismatch.is_in_counters:
        hint = "If the counter only measures the run, list it under may_differ."
        return cause._replace(cure=f"{cause.cure} {hint}")
    return cause


def _shared_file(case: Case) -> Cause | None:
    hazard = next(files.collisions(case.at_the_difference), None)
    return hazard and hazard.cause


def _split_keys(case: Case) -> Cause | None:
    """That may be meant, so it is blamed only if the reader's code has no other suspect."""
    on_purpose = case.trial.has("partitioner")
    if not (on_purpose or set(case.trial.names) <= _CAN_MOVE_KEYS):
        return None
    for reader in case.at_the_difference:
        own = [reader.given.processor]
        if not on_purpose and (suspects(own, *UNREPEATABLE, "hash") or state.changed(own)):
            return None
        for writer, edge in reader.producers:
            split = writer.split_keys.get(edge.output_name)
            code = writer.plugins("partitioner", [edge])
            if split and (on_purpose or split[0].is_real_count) and not suspects(code, "hash"):
                one, other = split
                return Cause(
                    "The partitioner does not depend on the key alone, so equal keys go to "
                    "different tasks, and each sees only some of their values. For "
                    f"{one.key!r:.60} it chose partition {one.partition} of {one.partitions}, "
                    f"and then {other.partition}.",
                    "Leave the partitioner out, or compute it from the key's content. To spread a "
                    "key on purpose, merge its partial results in a further vertex.",
                    state.changed(code) + suspects(code, *UNREPEATABLE) or first_lines(code),
                )
    return None


def _rounding(case: Case) -> Cause | None:
    if not (case.mismatch.is_within_rounding and set(case.trial.names) <= _CAN_REGROUP_SUMS):
        return None
    adding = case._replace(vertices=case.at_the_difference + case.vertices).lines("adding")
    if not adding and not any("sum" in vertex.plugins("combiner") for vertex in case.vertices):
        return None
    return Cause(
        "Floats are added in another order, and round differently by more than the tolerance. "
        "That happens with float32, and where large numbers cancel.",
        "Add with math.fsum, in float64, or as ints or Decimals. If it is close enough, raise "
        "tolerance (--tolerance).",
        adding,
    )
