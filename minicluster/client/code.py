"""Find the files of a job's local modules: those that are not installed, and what they import."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from minicluster.api.errors import InvalidDAG
from minicluster.api.loading import SIBLING_PACKAGES
from minicluster.client.bundles import File, walk

MAX_PACKAGE_DATA_BYTES = 256 * 2**20
_OWN_PACKAGES = frozenset({"minicluster", *SIBLING_PACKAGES})
_CODE_SUFFIXES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# Far cheaper than parsing. A match in a comment at worst sends a module too many.
_IMPORT = (
    r"""from[ \t]+([\w.]+)[ \t]+import\b|import[ \t]+((?:[\w., \t]|\\\r?\n)+)"""
    r"""|(?:import_module|__import__)\(\s*f?["'](\w+)"""
)
# Modules, each with its sys.path, that need not be searched for again at every submit.
_found_installed: set[tuple[str, tuple[str, ...]]] = set()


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
    search = name, tuple(sys.path)
    if name in sys.stdlib_module_names or search in _found_installed:
        return []
    if not (spec := importlib.util.find_spec(name)):
        return []
    file = spec.origin if spec.has_location else None
    places = list(spec.submodule_search_locations or ([file] if file else []))
    if not any(map(_is_local_path, places)):
        _found_installed.add(search)
    return places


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

    return list(walk(name, folder, wanted))


def check_package_data(files: Iterable[File], shipped: Iterable[str]) -> None:
    """Every container gets a copy, so much data goes along only in a package that is shipped."""
    data: defaultdict[str, list[File]] = defaultdict(list)
    for file in files:
        if not file.name.endswith(_CODE_SUFFIXES):
            data[file.name.partition("/")[0]].append(file)
    for package in sorted(data.keys() - set(shipped)):
        if (size := sum(file.size for file in data[package])) > MAX_PACKAGE_DATA_BYTES:
            raise InvalidDAG(
                f"The job imports package {package!r}, which holds {size >> 20} MiB of data, such "
                f"as {max(data[package], key=lambda file: file.size).path}. The limit is "
                f"{MAX_PACKAGE_DATA_BYTES >> 20} MiB. Move the data out of the package, or give "
                f"every task all of it with dag.ship({package})."
            )


@functools.lru_cache(maxsize=8192)
def _imports_in(file: File) -> frozenset[str]:
    text = Path(file.path).read_text(encoding="utf-8", errors="replace")
    names = (name for match in re.findall(_IMPORT, text) for name in "".join(match).split(","))
    # A relative import has no leading word, and stays inside a package that is sent anyway.
    return frozenset(top[1] for name in names if (top := re.match(r"[\s\\]*(\w+)", name)))
