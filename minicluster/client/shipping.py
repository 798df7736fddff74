"""Turn what a DAG ships, and its local code, into the resources that nodes localise."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable

from minicluster.api.errors import InputNotFound, InvalidDAG
from minicluster.client.bundles import Bundles, File, walk
from minicluster.client.code import check_package_data, local_files
from minicluster.fs import filesystem, is_url
from minicluster.rpc.resource_manager_pb2 import LocalResource

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def check_shipped(paths: Iterable[str]) -> None:
    by_name: dict[str, str] = {}
    for path in paths:
        if not (entry := filesystem(path).stat(path)) or entry.kind == "other":
            raise InputNotFound(f"Cannot ship {path}: there is no such file or folder.")
        name = os.path.basename(path)
        if by_name.setdefault(name, path) != path:
            raise InvalidDAG(
                f"Both {by_name[name]} and {path} would be shipped as {name!r}. Rename one, or "
                "ship a folder that holds them."
            )


def resources(
    shipped: Collection[str], imports: Iterable[str], bundles: Callable[[], Bundles]
) -> list[LocalResource]:
    """One zip of all that can be imported, and one for each shipped path."""
    modules: list[File] = []
    found = []
    for path in shipped:
        name = os.path.basename(path)
        if is_url(path):
            path = bundles().fetched(path)
        if os.path.isdir(path):
            files = list(walk(name, path))
        elif name.lower().endswith(_ARCHIVE_SUFFIXES):
            files = list(walk(name, bundles().unpacked(path)))
            inner = [file._replace(name=file.name.removeprefix(f"{name}/")) for file in files]
            modules += _importable(inner)
        else:
            files = [File.at(name, path)]
        modules += _importable(files)
        found.append(bundles().resource(files, LocalResource.WORK_DIR))
    imported = local_files(imports)
    check_package_data(imported, map(os.path.basename, shipped))
    # The module that the client itself imports wins over a shipped one of the same name.
    by_name = {file.name: file for file in (*modules, *imported)}
    if by_name:
        found.append(bundles().resource(by_name.values(), LocalResource.PYTHON_PATH))
    return found


def _importable(files: list[File]) -> list[File]:
    """Python files, and everything inside a package."""
    marker = "/__init__.py"
    packages = tuple(f.name.removesuffix(marker) + "/" for f in files if f.name.endswith(marker))
    return [
        file
        for file in files
        if (file.name.endswith(".py") or file.name.startswith(packages))
        and file.name.removesuffix(".py").partition("/")[0].isidentifier()
    ]
