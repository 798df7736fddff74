"""A journal that lives in the cluster's file system.

A master recovers from that one. The history folder gets a copy of each record once it is safe
there, so that history can be read with no cluster running.
"""

from __future__ import annotations

from minicluster.fs import hdfs
from minicluster.journal.file import JournalWriter, file_name


class DfsJournalWriter(JournalWriter):
    def __init__(self, folder: str, history_dir: str, epoch: int) -> None:
        self._dfs = dfs = hdfs.current()
        self._dfs_path = f"{folder}/{file_name(epoch)}"
        self._exists = False
        earlier = (f"{folder}/{file_name(before)}" for before in range(epoch - 1, 0, -1))
        if latest := next(filter(dfs.exists, earlier), None):
            dfs.get(latest, history_dir, overwrite=True)
        super().__init__(history_dir, epoch)

    def _write(self, data: bytes) -> None:
        (self._dfs.append if self._exists else self._dfs.write_bytes)(self._dfs_path, data)
        self._exists = True
        super()._write(data)
