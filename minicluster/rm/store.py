"""What a resource manager leaves on disk for its successor: nodes and live applications.

Containers are not here. Their nodes report them, and masters repeat what they ask for.
"""

from __future__ import annotations

import logging
from pathlib import Path

from minicluster.rpc.resource_manager_pb2 import NodeReport, SavedApplication

log = logging.getLogger(__name__)


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.is_inherited = folder.exists()
        folder.mkdir(exist_ok=True)

    def nodes(self) -> list[NodeReport]:
        return [NodeReport.FromString(data) for data in self._read("node")]

    def applications(self) -> list[SavedApplication]:
        return [SavedApplication.FromString(data) for data in self._read("application")]

    def save_node(self, report: NodeReport) -> None:
        self._write(f"{report.id}.node", report.SerializeToString())

    def save_application(self, saved: SavedApplication) -> None:
        self._write(f"{saved.report.id}.application", saved.SerializeToString())

    def forget_application(self, app_id: str) -> None:
        (self._folder / f"{app_id}.application").unlink(missing_ok=True)

    def _read(self, kind: str) -> list[bytes]:
        return [file.read_bytes() for file in sorted(self._folder.glob(f"*.{kind}"))]

    def _write(self, name: str, data: bytes) -> None:
        partial = self._folder / "partial"
        try:
            partial.write_bytes(data)
            partial.replace(self._folder / name)
        except OSError as error:
            # Ending applications is what makes room on a full disk, so that must go on.
            log.error("Cannot save %s in %s: %s", name, self._folder, error)
