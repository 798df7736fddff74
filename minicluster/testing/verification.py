"""`verify`: run a job cleanly, then as a cluster might, and compare."""

from __future__ import annotations

import functools
import inspect
import os
import shlex
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from minicluster.api.config import Config
from minicluster.api.dag import DAG
from minicluster.api.errors import Refused
from minicluster.client.code import is_local
from minicluster.testing.job_code import short_path
from minicluster.testing.verifying import conditions
from minicluster.testing.verifying.conditions import Trial
from minicluster.testing.verifying.report import Finding, Report
from minicluster.testing.verifying.runner import Runner
from minicluster.testing.verifying.search import Options, Search

if TYPE_CHECKING:
    from minicluster.dfs.client import Dfs

RUNS = 3
TOLERANCE = 1e-9


class Difference(AssertionError):
    """The job's result depends on how it is run. The text is the report."""

    def __init__(self, finding: Finding, report: Report) -> None:
        super().__init__(str(finding))
        self.finding = finding
        self.report = report


class Caution(UserWarning):
    """A risk that `verify` noticed, which need not be a bug."""


def verify(
    build: Callable[..., Any],
    *args: Any,
    runs: int = RUNS,
    seed: int = 0,
    may_differ: Iterable[str] = (),
    skip: Iterable[str] = (),
    only: Iterable[str] = (),
    tolerance: float = TOLERANCE,
    conf: Mapping[str, Any] | None = None,
    dfs: Dfs | None = None,
) -> Report:
    """Raise Difference, an AssertionError, if the job `build(*args)` would break on a cluster.

    Each condition is tried alone, then `runs` seeded mixtures with faults. Sinks are redirected.
    `may_differ` names sinks, their columns ("sink.column") and counters ("group.name") that
    are not compared. `skip` names conditions to leave out; `only`, those of a single run.
    `dfs` is where hdfs:/// inputs are copied from. A job that fails in every mode raises DAGFailed.
    """
    __tracebackhide__ = True
    if not callable(build):
        raise Refused(f"verify takes the function that builds the DAG, not {build!r}.")
    request = Request(
        *_command_line_of(build, args),
        runs=runs,
        seed=seed,
        may_differ=_listed(may_differ),
        skip=_listed(skip),
        only=_listed(only),
        tolerance=tolerance,
        conf=conf or {},
    )

    def connect() -> Dfs:
        if dfs is None:
            raise Refused("The job reads hdfs:///. Say whose: verify(..., dfs=cluster.dfs).")
        return dfs

    finding, report = request.run(functools.partial(build, *args), args, connect)
    if finding:
        raise Difference(finding, report)
    for caution in report.cautions:
        warnings.warn(caution, Caution, stacklevel=2)
    return report


class Request:
    """One call of `verify`, or one command. `words` is None if no command can give the same."""

    def __init__(
        self,
        target: str,
        words: Sequence[str] | None,
        *,
        runs: int,
        seed: int,
        may_differ: Sequence[str],
        skip: Sequence[str],
        only: Sequence[str],
        tolerance: float,
        conf: Mapping[str, Any],
        ship: Sequence[str] = (),
    ) -> None:
        if type(runs) is not int or runs < 0 or type(seed) is not int or not tolerance >= 0:
            raise Refused(
                f"runs is a whole number from 0, seed a whole number and tolerance a number from "
                f"0, not {runs!r}, {seed!r} and {tolerance!r}."
            )
        self._target, self._words, self._ship = target, words, ship
        self._options = Options(
            runs=runs,
            seed=seed,
            may_differ=may_differ,
            skipped=conditions.named(skip),
            only=tuple(map(conditions.parse_step, only)),
            tolerance=tolerance,
        )
        self._conf = Config.check(conf)

    def run(
        self,
        build: Callable[[], Any],
        arguments: Sequence[object],
        dfs: Callable[[], Dfs],
        progress: Callable[[str, str, str], None] = lambda *news: None,
    ) -> tuple[Finding | None, Report]:
        def checked() -> Any:
            if isinstance(job := build(), DAG) or inspect.isgenerator(job):
                return job
            raise Refused(f"{self._target} returned {job!r}. It must return a DAG, or yield DAGs.")

        seed = self._options.seed
        with Runner(checked, self._target, self._conf, self._ship, seed, dfs) as runner:
            search = Search(runner, self._options, arguments, self._replay, progress)
            return search.run(), search.report

    def _replay(self, trial: Trial) -> str:
        options = self._options
        lists = {"only": list(map(repr, trial.steps)), "may_differ": list(options.may_differ)}
        # With no steps to name, all is tried again, and must not stop at something else.
        lists |= {} if trial.steps else {"skip": sorted(options.skipped)}
        single: dict[str, Any] = {"seed": trial.seed}
        single |= {"tolerance": options.tolerance} if options.tolerance != TOLERANCE else {}
        if self._words is None:
            given = single | lists | {"conf": dict(self._conf)}
            keywords = (
                f"{name}={value!r}" for name, value in given.items() if value or name == "seed"
            )
            return f"verify({self._target}, {', '.join(keywords)})"
        lists |= {"ship": [*self._ship], "conf": [f"{k}={v}" for k, v in self._conf.items()]}
        pairs = [*single.items(), *((name, v) for name, values in lists.items() for v in values)]
        flags = [word for name, v in pairs for word in (f"--{name.replace('_', '-')}", str(v))]
        return shlex.join(["minicluster", "verify", *flags, self._target, *self._words])


def _listed(given: Iterable[Any]) -> list[str]:
    return [given] if isinstance(given, str) else [str(each) for each in given]


def _command_line_of(
    build: Callable[..., Any], args: Sequence[Any]
) -> tuple[str, list[str] | None]:
    """The TARGET and ARGs that stand for this call, or else the call's own first arguments."""
    name = getattr(build, "__name__", "build")
    module = inspect.getmodule(build)
    file = getattr(module, "__file__", None)
    # A script that is loaded by the command would call `verify` again.
    if module and file and getattr(module, name, None) is build and module.__name__ != "__main__":
        parameters = inspect.signature(build).parameters.values()
        if len(args) <= len(parameters) and all(map(_survives_as_text, args, parameters)):
            is_here = short_path(file) == module.__name__.replace(".", os.sep) + ".py"
            by_name = not is_local(module) or (is_here and "@pytest_ar" not in vars(module))
            return f"{module.__name__ if by_name else short_path(file)}:{name}", [*map(str, args)]
    return ", ".join([name, *map(_as_source, args)]), None


def _as_source(argument: Any) -> str:
    text = getattr(argument, "__name__", None) or repr(argument)
    return text if len(text) < 80 and not text.startswith("<") else "..."


def _survives_as_text(value: Any, parameter: inspect.Parameter) -> bool:
    is_annotated = parameter.annotation is not parameter.empty
    return isinstance(value, str) or (is_annotated and isinstance(value, int | float | os.PathLike))
