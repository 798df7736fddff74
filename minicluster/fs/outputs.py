"""A job's output folder: what its parts are called, and when it may be replaced."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from minicluster.api.errors import OutputExists, Refused
from minicluster.fs import filesystem

SUCCESS = "_SUCCESS"
# Our own files, and the checksums and folder settings that Hadoop and macOS put beside them.
_OUTPUT_FILE = re.compile(
    r"\.?(part-(.+-)?\d{5,}(\.(csv|jsonl|parquet))?(\.(gz|bz2|zst))?|_SUCCESS)(\.crc)?|\.DS_Store"
)


def part_name(task: int, member: str | None, extension: str) -> str:
    """`member` is the vertex's name, if the members of a group share the sink."""
    if member is None:
        return f"part-{task:05d}{extension}"
    safe = re.sub(r"[^\w.-]", lambda found: f"%{ord(found[0]):02X}", member)
    return f"part-{safe}-{task:05d}{extension}"


class WrittenPart(NamedTuple):
    """What an attempt tells the committer."""

    file: str  # In the destination's `attempts` folder.
    name: str  # In the output.
    schema: str = ""  # For formats whose parts must agree: opaque, and equal if they do.

    def encode(self) -> bytes:
        return json.dumps(self).encode()

    @classmethod
    def decode(cls, payload: bytes) -> WrittenPart:
        return cls(*json.loads(payload))


class Destination(NamedTuple):
    """Where one run of a sink puts its output, and where its attempts write meanwhile."""

    path: str
    overwrite: bool
    scratch: str

    @classmethod
    def locate(cls, given: str, overwrite: bool) -> Destination:
        files = filesystem(given)
        path = files.absolute(given)
        # In the nearest folder that exists, so that a failed DAG has made no parents.
        parent = os.path.dirname(path)
        while not (entry := files.stat(parent)):
            parent = os.path.dirname(parent)
        if entry.kind != "folder":
            raise Refused(f"Cannot write {path}: {parent} is not a folder. Choose another path.")
        if not files.permits(parent, os.W_OK | os.X_OK):
            raise Refused(
                f"Cannot write {path}: {parent} is read-only to you. Choose another path."
            )
        return cls(path, overwrite, os.path.join(parent, f".minicluster-{os.urandom(8).hex()}"))

    @property
    def attempts(self) -> str:
        return f"{self.scratch}/attempts"

    def check(self) -> bool:
        """True if there is old output to replace. Raises OutputExists if the path is not ours."""
        files = filesystem(self.path)
        entry = files.stat(self.path)
        if entry is None:
            return False
        if not self.overwrite:
            raise OutputExists(
                f"The output {self.path} already exists. "
                "Remove it, choose another path, or give the sink overwrite=True."
            )
        if entry.is_link:
            raise self._not_output("is a symbolic link")
        if entry.kind != "folder":
            raise self._not_output("is not a folder")
        for child in files.list(self.path):
            if child.kind != "file" or not _OUTPUT_FILE.fullmatch(child.name):
                raise self._not_output(f"holds {child.name!r}, which no job wrote")
        return True

    def _not_output(self, problem: str) -> OutputExists:
        return OutputExists(
            f"The output {self.path} {problem}, and overwrite=True replaces only a folder of "
            "part files. Choose another path, or remove it yourself."
        )
