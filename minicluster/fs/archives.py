"""Unpack the zips in which a job's code and shipped files travel."""

from __future__ import annotations

import os
import stat
from pathlib import PurePosixPath

from minicluster.fs import filesystem

_BLOCK_BYTES = 4096


def unpack(zip_path: str, folder: str) -> int:
    """Keeps files executable. Returns the disk space taken."""
    import zipfile

    size_bytes = _BLOCK_BYTES
    os.makedirs(folder, exist_ok=True)
    with filesystem(zip_path).open(zip_path) as file, zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name = PurePosixPath(member.filename)
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"its entry {member.filename!r} points outside the archive")
            extracted = archive.extract(member, folder)
            if (member.external_attr >> 16) & stat.S_IXUSR:
                os.chmod(extracted, 0o755)
            size_bytes += member.file_size + _BLOCK_BYTES
    return size_bytes
