"""Make a job's code importable in a process that was not launched with it."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence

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
        self._archives = archives
        self._folder = os.path.join(self._work_dir, f".code-{os.urandom(4).hex()}")
        for archive in archives:
            unpack(archive, self._folder)
        sys.path.insert(0, self._folder)


def forget_modules(folder: str) -> None:
    """Take `folder` off sys.path, and what was imported from it out of sys.modules."""
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        if any(place.startswith(folder) for place in places):
            del sys.modules[name]
    sys.path.remove(folder)
