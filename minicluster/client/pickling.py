"""Pickle a job's plugins, and note the modules that they will import where they run.

Scripts and test modules travel by value, inside the pickle. `code` sends the other local modules.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import importlib
import io
import marshal
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from minicluster.api.errors import InvalidDAG
from minicluster.client.code import is_local

_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_MAX_SEARCH_DEPTH = 8
# Later versions write equal code differently, depending on reference counts.
_STABLE_MARSHAL_VERSION = 2


class JobPickler:
    """Pickles the parts of one DAG."""

    def __init__(self) -> None:
        self.imports: set[str] = set()  # Top-level names.

    def dumps(self, plugin: object, what: str) -> bytes:
        try:
            return _dumps(plugin, self.imports)
        except Exception as error:
            path, culprit = _culprit(plugin)
            kind = f"{type(culprit).__module__}.{type(culprit).__qualname__}"
            holds = f"it holds {''.join(path).lstrip('.')}," if path else "it is"
            raise InvalidDAG(
                f"Cannot send {what} to the cluster: {holds} a {kind.removeprefix('builtins.')}, "
                f"which cannot be pickled ({error}). Create that object inside the task instead, "
                "in the processor's function or its initialize()."
            ) from None


def _dumps(plugin: object, imports: set[str]) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.imports = imports
    pickler.dump(plugin)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    imports: set[str]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle may drop the file name, which tracebacks, debuggers and coverage need.
            return marshal.loads, (marshal.dumps(obj, _STABLE_MARSHAL_VERSION),)
        if isinstance(obj, ModuleType):
            if obj.__name__ != "__main__" and is_local(obj) and obj.__name__ in sys.modules:
                # By name even for a conftest: by value, all its globals would have to pickle.
                self.imports.add(obj.__name__.partition(".")[0])
                return importlib.import_module, (obj.__name__,)
        elif callable(obj):
            return self._reduce_definition(obj)
        return super().reducer_override(obj)

    def _reduce_definition(self, obj: Any) -> Any:
        module = sys.modules.get(getattr(obj, "__module__", None) or "")
        if module is not None and _is_test_module(module):
            cloudpickle.register_pickle_by_value(module)
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented:
            if isinstance(obj, FunctionType):
                package = obj.__globals__.get("__package__") or ""
                self.imports.update(_imported_by(obj.__code__, package))
        elif module is not None and module.__name__ != "__main__":
            # An instance of a class that travels by value is no reason to send its module.
            by_name = isinstance(obj, FunctionType | type) or hasattr(obj, "__qualname__")
            if by_name:
                self.imports.add(module.__name__.partition(".")[0])
        return reduced


def _is_test_module(module: ModuleType) -> bool:
    name = module.__name__.rpartition(".")[2]
    named_so = name == "conftest" or name.startswith("test_") or name.endswith("_test")
    # pytest leaves this global in each module whose assertions it has rewritten.
    return (named_so or "@pytest_ar" in vars(module)) and is_local(module)


def with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


@functools.lru_cache(maxsize=1024)
def _imported_by(function: CodeType, package: str) -> frozenset[str]:
    names = []
    for code in with_nested(function):
        if _IMPORT_NAME in code.co_code[::2]:
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            # An import's level is loaded two steps before it.
            for level, step in zip(steps, steps[2:], strict=False):
                if step.opcode == _IMPORT_NAME:
                    names.append(package if level.argval else step.argval)
        if "import_module" in code.co_names or "__import__" in code.co_names:
            names += [constant for constant in code.co_consts if isinstance(constant, str)]
    return frozenset(top for name in names if (top := name.partition(".")[0]).isidentifier())


def _culprit(obj: object) -> tuple[list[str], object]:
    """The innermost part of `obj` that does not pickle, and the way to it."""
    path: list[str] = []
    seen = {id(obj)}
    while len(path) < _MAX_SEARCH_DEPTH:
        unseen = ((step, part) for step, part in _parts(obj) if id(part) not in seen)
        found = next(((step, part) for step, part in unseen if not _pickles(part)), None)
        if found is None:
            break
        path.append(found[0])
        obj = found[1]
        seen.add(id(obj))
    return path, obj


def _pickles(obj: object) -> bool:
    try:
        _dumps(obj, set())
    except Exception:
        return False
    return True


def _parts(obj: Any) -> Iterator[tuple[str, object]]:
    if isinstance(obj, FunctionType):
        for name, cell in zip(obj.__code__.co_freevars, obj.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                yield f".{name}", cell.cell_contents
        for code in with_nested(obj.__code__):
            yield from (
                (f".{n}", obj.__globals__[n]) for n in code.co_names if n in obj.__globals__
            )
        yield ".__defaults__", obj.__defaults__
    elif isinstance(obj, MethodType):
        yield ".self", obj.__self__
    elif isinstance(obj, functools.partial):
        yield from ((".func", obj.func), (".args", obj.args), (".keywords", obj.keywords))
    elif isinstance(obj, dict):
        yield from ((f"[{key!r}]", value) for key, value in obj.items())
    elif isinstance(obj, list | tuple):
        yield from ((f"[{index}]", value) for index, value in enumerate(obj))
    else:
        attributes = getattr(obj, "__dict__", {}).items()
        yield from ((f".{name}", value) for name, value in attributes if not name.startswith("__"))
        if not isinstance(obj, type):
            yield f".{type(obj).__name__}", type(obj)
