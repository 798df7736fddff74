"""Faults that last: links that are cut, and disks that are full.

Each is an empty file, so it holds as soon as the supervisor has made it, even for a process that
is paused or has yet to start.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from minicluster.launch.layout import remove_tree


class Conditions(NamedTuple):
    folder: Path

    def is_cut(self, node: str, other: str) -> bool:
        return os.path.exists(self._link(node, other))

    def set_cut(self, node: str, other: str, cut: bool) -> None:
        self._set(self._link(node, other), cut)

    def is_full(self, node: str) -> bool:
        return os.path.exists(self._disk(node))

    def set_full(self, node: str, full: bool) -> None:
        self._set(self._disk(node), full)

    def clear(self) -> None:
        remove_tree(self.folder)

    def _link(self, *ends: str) -> str:
        return f"{self.folder}/cut {min(ends)} {max(ends)}"

    def _disk(self, node: str) -> str:
        return f"{self.folder}/full {node}"

    def _set(self, flag: str, holds: bool) -> None:
        if holds:
            self.folder.mkdir(exist_ok=True)
            Path(flag).touch()
        else:
            Path(flag).unlink(missing_ok=True)
