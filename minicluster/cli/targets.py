"""Find the function that a TARGET names, and run the user's code with their errors put first."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Generator, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import minicluster.examples
from minicluster.api.dag import DAG
from minicluster.api.errors import DAGFailed, MiniClusterError, Refused
from minicluster.fs.local import normalized

if TYPE_CHECKING:
    from minicluster.client.result import Result

_DEFAULT_FUNCTION = "build"


def example_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(minicluster.examples.__path__)]


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """An error inside becomes a refusal that shows the user's frames, and none of ours."""
    try:
        yield
    except (MiniClusterError, BrokenPipeError):
        raise
    except Exception as error:
        report = traceback.TracebackException.from_exception(error)
        plumbing = (os.path.dirname(__file__), "<frozen importlib", importlib.__file__)
        report.stack[:] = [f for f in report.stack if not f.filename.startswith(plumbing)]
        raise Refused(f"{doing} failed.\n{''.join(report.format()).rstrip()}") from None


def load_target(target: str) -> Callable[..., Any]:
    """`job.py[:function]`, `module[:function]`, or an example's name."""
    place, _, name = target.rpartition(":")
    if not place or not name.isidentifier():
        place, name = target, _DEFAULT_FUNCTION
    with users_code(f"Loading {place}"):
        module = _load_module(place)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        own = [
            known
            for known, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        raise Refused(
            f"{place} has no function {name!r}. Name the one that returns the DAG, as in "
            f"{place}:FUNCTION. It defines: {', '.join(own) or 'nothing'}."
        )
    return function


def drive(job: Generator[Any, Result, Any], target: str, run: Callable[[DAG], Result]) -> bool:
    """Run the DAGs that a job yields. False if there was none.

    A DAG that fails raises DAGFailed at its `yield`, where the job may catch it.
    """
    resume: Callable[[Any], Any] = job.send
    news: Any = None
    with contextlib.closing(job):
        while True:
            with users_code(f"The job {target}"):
                try:
                    dag = resume(news)
                except StopIteration:
                    return news is not None
            if not isinstance(dag, DAG):
                raise Refused(f"{target} yielded {dag!r}. It must yield DAGs.")
            try:
                resume, news = job.send, run(dag)
            except DAGFailed as error:
                resume, news = job.throw, error


def _load_module(place: str) -> ModuleType:
    if place in example_names():
        return importlib.import_module(f"minicluster.examples.{place}")
    if place.endswith(".py") or os.sep in place:
        return _load_file(place)
    if all(part.isidentifier() for part in place.split(".")):
        with contextlib.suppress(FileNotFoundError):  # A deleted folder holds no module.
            sys.path.insert(0, os.getcwd())
        try:
            return importlib.import_module(place)
        except ModuleNotFoundError as error:
            if not f"{place}.".startswith(f"{error.name}."):
                raise  # One of its own imports is missing.
    raise Refused(
        f"{place!r} is not a .py file, a module or an example. "
        f"The examples are {', '.join(example_names())}."
    )


def _load_file(given: str) -> ModuleType:
    """As `python job.py` would, but under another name than `__main__`."""
    import cloudpickle

    path = normalized(given)
    if not os.path.isfile(path):
        raise Refused(f"There is no job file {path}.")
    name = os.path.splitext(os.path.basename(path))[0]
    if not name.isidentifier() or name in sys.modules or name in sys.stdlib_module_names:
        name = "__job__"
    loader = importlib.machinery.SourceFileLoader(name, path)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    module.__spec__ = importlib.util.spec_from_loader(name, loader)
    sys.path.insert(0, os.path.dirname(path))
    # So that containers do not run the file's top level again.
    cloudpickle.register_pickle_by_value(module)
    # From the source: a cached .pyc can miss an edit made within the same second.
    exec(loader.source_to_code(loader.get_data(path), path), vars(module))
    return module
