"""Try the conditions in turn, and narrow the first difference down to the least that shows it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from minicluster.api.errors import Refused
from minicluster.testing.verifying import causes, client_only, conditions, files, state
from minicluster.testing.verifying.comparing import Comparer, Mismatch, failure
from minicluster.testing.verifying.conditions import FAULTS, MEANINGS, Condition, Step, Trial
from minicluster.testing.verifying.outcomes import Outcome
from minicluster.testing.verifying.report import Finding, Hazard, Report, finding
from minicluster.testing.verifying.rewriting import can_be_redirected
from minicluster.testing.verifying.runner import Runner
from minicluster.testing.verifying.suspects import suspects

_REPEAT = Trial((Condition("repeat"),))
# Clean runs that must agree before a difference is put down to a condition.
_REPEATS = 3
# A replay cannot fix a task's hash seed or addresses, nor the job's own dice.
_BY_CHANCE, _TRIES = ("repeat", "partitioner", "fresh-interpreter"), 5


@dataclass(frozen=True, kw_only=True)
class Options:
    runs: int
    seed: int
    may_differ: Sequence[str]
    skipped: set[str]
    only: tuple[Step, ...]
    tolerance: float


class Search:
    """`progress` is told each run's name, its meaning, and "same", "caution" or "DIFFERS"."""

    def __init__(
        self,
        runner: Runner,
        options: Options,
        arguments: Sequence[object],
        replay: Callable[[Trial], str],
        progress: Callable[[str, str, str], None],
    ) -> None:
        self._runner = runner
        self._options = options
        self._arguments = arguments
        self._replay = replay
        self._progress = progress
        self._began_at = time.time()
        self._comparers: dict[Trial, Comparer] = {}
        self.report = Report()

    def run(self) -> Finding | None:
        options, clean = self._options, self._run_cleanly()
        if clean.error:
            return self._explain_failure(clean)
        self._check_only()
        if options.only:
            trial = Trial(options.only, options.seed)
            mismatch = self._shows(trial, _TRIES)
            self._tell(trial, "DIFFERS" if mismatch else "same")
            return mismatch and self._explain(trial, mismatch)
        self.report.cautions += [*files.cautions(clean), *self._sinks_not_run()]
        return (
            self._first(conditions.UNSHIPPED_FILES, files.unshipped(clean, self._arguments))
            or self._try_all()
            # These come last, since a run that differs is the better evidence.
            or self._first(conditions.SHARED_FILES, self._shared_files())
            or self._first(conditions.LOST_RESULTS, self._lost_results())
        )

    def _run_cleanly(self) -> Outcome:
        self._clean = clean = self._runner.run(Trial())
        if not clean.dags:
            raise clean.error or Refused("The job yielded no DAG, so there is nothing to verify.")
        self._name = clean.dags[0].given.name
        self._compare_with(Trial(), clean)
        if any(os.path.exists(each.path) for each in files.side_effects(clean.vertices)):
            # Its `build` may be what prepares the files that its tasks write.
            self._runner.builds_anew = True
        return clean

    def _compare_with(self, trial: Trial, outcome: Outcome) -> None:
        may_differ, tolerance = self._options.may_differ, self._options.tolerance
        self._comparers[trial] = Comparer(outcome, may_differ, tolerance, self._began_at)

    def _check_only(self) -> None:
        known = list(dict.fromkeys(vertex.name for vertex in self._clean.vertices))
        for step in self._options.only:
            if unknown := conditions.vertices_of(step) - set(known):
                raise Refused(f"The job has no vertex {min(unknown)!r}. It has {', '.join(known)}.")

    def _try_all(self) -> Finding | None:
        options, last_resort = self._options, None
        scenes = {} if "more-tasks" in options.skipped else conditions.first_scenes(self._clean)
        for shown in conditions.trials(self._clean, options.skipped, options.runs, options.seed):
            trial = shown._replace(steps=scenes.get(" ".join(shown.names), ()) + shown.steps)
            mismatch = self._shows(trial)
            if shown.names == ["more-tasks"] and not (mismatch and mismatch.error):
                # These can show only where a vertex has several tasks.
                scenes = dict.fromkeys(["one-container", "fresh-interpreter"], shown.steps)
                scenes |= {} if mismatch else {"value-order-reversed": shown.steps}
            if mismatch is None:
                self._tell(shown, "same")
                continue
            is_caution = self._is_only_a_risk(shown, mismatch)
            self._tell(shown, "caution" if is_caution else "DIFFERS")
            trial, mismatch = self._narrow(trial, mismatch)
            found = self._explain(trial, mismatch)
            if trial.has("repeat") or not (is_caution or shown.names == ["more-tasks"]):
                return found
            if is_caution:
                self.report.cautions.append(str(found))
            else:
                last_resort = found  # A later condition may say better why tasks matter.
        return last_resort

    def _is_only_a_risk(self, trial: Trial, mismatch: Mismatch) -> bool:
        if trial.names in (["one-task"], ["more-tasks"]):
            # A job that seeds by task, or names its tasks, means to depend on them.
            vertices = self._clean.vertices
            is_meant = suspects((vertex.given.processor for vertex in vertices), "task", "random")
            # What is only broadcast is small, and stays with one task.
            is_small = trial.has("more-tasks") and any(
                vertex.only_broadcasts and trial.has("more-tasks", vertex.name)
                for vertex in vertices
            )
            return bool(is_meant) or is_small
        if trial.names == ["one-container"] and mismatch.is_in_counters and mismatch.vertex:
            code = mismatch.vertex.code  # It may count the misses of its cache.
            return bool(suspects(code, "registry")) and not state.changed(code)
        if trial.names in (["local"], ["later"]):
            return mismatch.error is not None  # It is fine on a cluster, or has a deadline.
        return trial.names == ["bare-environment"]

    def _shows(self, trial: Trial, tries: int = 1) -> Mismatch | None:
        if trial.reference not in self._comparers:
            self._compare_with(trial.reference, self._runner.run(trial.reference, self._clean))
        comparer = self._comparers[trial.reference]
        for _ in range(tries if any(map(trial.has, _BY_CHANCE)) else 1):
            outcome = self._runner.run(trial, self._clean)
            if trial.names == ["more-tasks"]:
                self._compare_with(Trial(trial.steps), outcome)
            if mismatch := comparer.mismatch(trial, outcome):
                return mismatch
        return None

    def _narrow(self, trial: Trial, mismatch: Mismatch) -> tuple[Trial, Mismatch]:
        if trial.has("repeat"):
            return trial, mismatch
        if "repeat" not in self._options.skipped and (again := self._shows(_REPEAT, _REPEATS)):
            return _REPEAT._replace(seed=trial.seed), again
        if trial.has("local") and not mismatch.error and (other := self._other_hash_seeds()):
            trial, mismatch = other
        scene = trial.reference.steps
        for step in trial.steps if len(trial.steps) > 1 else ():
            single = trial._replace(steps=(step,))
            if step not in scene and (alone := self._shows(single)):
                return single, alone
        for step in trial.steps:
            rest = trial._replace(steps=tuple(each for each in trial.steps if each != step))
            is_new = len(rest.steps) > 1 and not set(rest.steps) <= set(scene)
            if is_new and (still := self._shows(rest)):
                trial, mismatch = rest, still
        return trial, mismatch

    def _other_hash_seeds(self) -> tuple[Trial, Mismatch] | None:
        """This process has a hash seed of its own too, which a single try may have missed."""
        if not suspects(self._clean.code, "hash", "set"):
            return None
        trial = Trial(conditions.steps_for("fresh-interpreter", self._clean), self._options.seed)
        mismatch = self._shows(trial, _REPEATS)
        return (trial, mismatch) if mismatch else None

    def _explain(self, trial: Trial, mismatch: Mismatch) -> Finding:
        cause = causes.diagnose(trial, mismatch, self._comparers[trial.reference].clean)
        name = mismatch.vertex.dag_name if mismatch.vertex else self._name
        return finding(name, trial, mismatch, cause, self._replay(trial))

    def _explain_failure(self, clean: Outcome) -> Finding:
        """A job that fails in local mode as well is simply broken, and its own error says why."""
        assert clean.error
        if self._runner.run(Trial((Condition("local"),)), Outcome(seconds=clean.seconds)).error:
            raise clean.error
        mismatch = failure(clean, clean.dags[-1])
        failed = [mismatch.vertex] if mismatch.vertex else clean.vertices
        cause = client_only.of_a_failure(clean.error, failed)
        together = Trial((Condition("one-container"),))
        if not self._runner.run(together, Outcome(seconds=clean.seconds)).error:
            cause = causes.diagnose(together, mismatch, clean)
        trial, name = Trial((), self._options.seed), clean.dags[-1].given.name
        headline = f"DAG {name!r} passes in local mode, but fails on a cluster."
        return finding(name, trial, mismatch, cause, self._replay(trial), headline)

    def _first(self, check: str, hazards: Iterable[Hazard]) -> Finding | None:
        hazard = None if check in self._options.skipped else next(iter(hazards), None)
        return hazard and self._explain_hazard(hazard)

    def _explain_hazard(self, hazard: Hazard) -> Finding:
        (vertex, deed, cause), trial = hazard, Trial((), self._options.seed)
        replay, headline = self._replay(trial), f"Vertex {vertex.name!r} {deed}."
        return finding(vertex.dag_name, trial, Mismatch(vertex, ""), cause, replay, headline)

    def _shared_files(self) -> Iterator[Hazard]:
        for comparer in self._comparers.values():
            yield from files.collisions(comparer.clean.vertices)
        yield from files.handed_over(self._clean, self._arguments)

    def _lost_results(self) -> Iterator[Hazard]:
        for hazard, is_wanted in client_only.lost_results(self._clean):
            if is_wanted:
                yield hazard
            else:
                self.report.cautions.append(str(self._explain_hazard(hazard)))

    def _sinks_not_run(self) -> list[str]:
        owners = [
            owner
            for dag in self._clean.dags
            for kind in (dag.given.vertices, dag.given.groups)
            for owner in kind.values()
        ]
        names = {n for o in owners for n, sink in o.sinks.items() if not can_be_redirected(sink)}
        return [
            f"Sink {name!r} cannot be redirected, so its own output and committer were not run. "
            "What tasks wrote to it was compared."
            for name in sorted(names)
        ]

    def _tell(self, trial: Trial, verdict: str) -> None:
        name, *others = trial.names
        if others or name == FAULTS:
            kinds = [type(fault).__name__ for fault in trial.faults]
            name, meaning = "mixed", ", ".join([n for n in trial.names if n != FAULTS] + kinds)
        else:
            meaning = MEANINGS[name]
        self.report.tried.append(f"{name}: {meaning}")
        self._progress(name, meaning, verdict)
