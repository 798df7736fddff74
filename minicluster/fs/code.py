"""Make a job's code importable in a process that was not launched with it."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from types import ModuleType

from minicluster.fs.archives import unpack


class JobCode:
    def __init__(self, work_dir: str) -> None:
        self._work_dir = work_dir
        self._archives: Sequence[str] = []
        self._folder = ""

    def install(self, archives: Sequence[str]) -> None:
        """Modules of the code installed before are forgotten, so that an edit takes effect."""
        if archives == self._archives:
            return
        if self._folder:
            forget_modules(self._folder)
            shutil.rmtree(self._folder, ignore_errors=True)
        self._archives, self._folder = [], ""  # So it stays, if an archive cannot be read.
        folder = os.path.join(self._work_dir, f".code-{os.urandom(4).hex()}")
        for archive in archives:
            unpack(archive, folder)
        sys.path.insert(0, folder)
        self._archives, self._folder = archives, folder


def forget_modules(folder: str) -> None:
    """Take `folder` off sys.path, and what was imported from it out of sys.modules."""
    for name, module in list(sys.modules.items()):
        if _goes_with(module, folder):
            sys.modules.pop(name, None)
    sys.path.remove(folder)


def _goes_with(module: ModuleType, folder: str) -> bool:
    spec = getattr(module, "__spec__", None)
    try:
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    except KeyError:
        return True  # A package with no __init__.py asks its parent, which has been forgotten.
    return any(place.startswith(folder + os.sep) for place in places)
