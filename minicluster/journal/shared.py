"""A journal that lives where every node sees it: in `hdfs:///`, an object store or a shared folder.

A master recovers from that one. The history folder gets a copy of each record once it is safe
there, so that history can be read with no cluster running. An object cannot grow, so in an object
store an epoch's file is a folder of numbered pieces.
"""

from __future__ import annotations

import itertools
import os

from minicluster.fs import filesystem
from minicluster.fs.copying import replacing
from minicluster.journal.file import JournalWriter, file_name


def fetch_journal(folder: str, history_dir: str, last_epoch: int) -> None:
    """Copy the file of the latest epoch that wrote one."""
    files = filesystem(folder)
    for name in map(file_name, range(last_epoch, 0, -1)):
        if entry := files.stat(f"{folder}/{name}"):
            pieces = files.list(entry.path) if entry.kind == "folder" else [entry]
            with replacing(os.path.join(history_dir, name)) as copy:
                copy.writelines(files.read(piece.path) for piece in pieces)
            return


class SharedJournalWriter(JournalWriter):
    def __init__(self, folder: str, history_dir: str, epoch: int) -> None:
        self._files = filesystem(folder)
        self._shared = f"{folder}/{file_name(epoch)}"
        self._pieces = itertools.count()
        fetch_journal(folder, history_dir, epoch - 1)
        self._files.make_folder(
            self._shared if self._files.is_object_store else folder, parents=True
        )
        super().__init__(history_dir, epoch)

    def _write(self, data: bytes) -> None:
        piece = next(self._pieces)
        if self._files.is_object_store:
            self._files.write(f"{self._shared}/{piece:012}", data)
        elif piece:
            self._files.append(self._shared, data)
        else:
            with replacing(self._shared) as file:
                file.write(data)
        super()._write(data)
