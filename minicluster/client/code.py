"""Find the files of a job's local modules: those that are not installed, and what they import."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from minicluster.client.bundles import File, walk

MAX_PACKAGE_DATA_BYTES = 64 * 2**20
_OWN_PACKAGES = frozenset({"minicluster", "am", "task_runtime", "shuffle_handler"})
_CODE_SUFFIXES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# Far cheaper than parsing. A match in a comment at worst sends a module too many.
_IMPORT = (
    r"""from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+((?:[\w., \t]|\\\r?\n)+)"""
    r"""|(?:import_module|__import__)\(\s*f?["'](\w+)"""
)


def is_local(module: ModuleType) -> bool:
    own = module.__name__.partition(".")[0] in _OWN_PACKAGES
    return not own and any(map(_is_local_path, _places(module)))


def local_files(imports: Iterable[str]) -> list[File]:
    """The files of these top-level modules and of all they import, under their import names."""
    files: list[File] = []
    pending = set(imports) - _OWN_PACKAGES
    seen = {*pending, *_OWN_PACKAGES, "__main__"}
    while pending:
        for file in _module_files(pending.pop()):
            files.append(file)
            if file.name.endswith(".py"):
                scan = _imports_in if file.settled else _imports_in.__wrapped__
                found = scan(file) - seen
                seen |= found
                pending |= found
    return files


def _is_local_path(path: str) -> bool:
    installed = "/site-packages/" in path or "/dist-packages/" in path
    return not installed and not path.startswith(_STANDARD_LIBRARY)


def _places(module: ModuleType) -> list[str]:
    """A package's folders, or a module's file."""
    attributes = getattr(module, "__dict__", {})
    file = attributes.get("__file__")
    return list(attributes.get("__path__") or ([file] if file else []))


def _find(name: str) -> list[str]:
    if name in sys.modules:
        return _places(sys.modules[name])
    if name in sys.stdlib_module_names or not (spec := importlib.util.find_spec(name)):
        return []
    file = spec.origin if spec.has_location else None
    return list(spec.submodule_search_locations or ([file] if file else []))


def _module_files(name: str) -> list[File]:
    files = []
    for place in filter(_is_local_path, _find(name)):
        if os.path.isdir(place):
            files += _package_files(name, place)
        elif os.path.isfile(place):
            suffix = next((s for s in _CODE_SUFFIXES if place.endswith(s)), ".py")
            files.append(File.at(name + suffix, place))
    return files


def _package_files(name: str, folder: str) -> list[File]:
    # Any folder on sys.path passes for a namespace package, so take only code from those.
    regular = os.path.exists(os.path.join(folder, "__init__.py"))

    def wanted(entry: os.DirEntry[str]) -> bool:
        if entry.name.startswith("."):
            return False
        if entry.is_dir():
            return not os.path.exists(os.path.join(entry.path, "pyvenv.cfg"))
        return regular or entry.name.endswith(_CODE_SUFFIXES)

    files = []
    data_bytes = 0
    left_out = []
    for file in sorted(walk(name, folder, wanted), key=lambda file: file.size):
        is_code = file.name.endswith(_CODE_SUFFIXES)
        data_bytes += 0 if is_code else file.size
        if is_code or data_bytes <= MAX_PACKAGE_DATA_BYTES:
            files.append(file)
        else:
            left_out.append(file.name)
    if left_out:
        warnings.warn(
            f"Package {name!r} holds over {MAX_PACKAGE_DATA_BYTES >> 20} MiB of data, so tasks get "
            f"it without {len(left_out)} of its files, such as {left_out[-1]}. If they need those, "
            "use dag.ship().",
            stacklevel=2,
        )
    return files


@functools.lru_cache(maxsize=8192)
def _imports_in(file: File) -> frozenset[str]:
    text = Path(file.path).read_text(encoding="utf-8", errors="replace")
    names = (name for match in re.findall(_IMPORT, text) for name in "".join(match).split(","))
    # A relative import has no leading word, and stays inside a package that is sent anyway.
    return frozenset(top[1] for name in names if (top := re.match(r"[\s\\]*(\w+)", name)))
