"""Publish what the winning attempts wrote: as a folder of parts, or as pairs for the client.

A folder is published by one rename, out of a hidden scratch folder beside it:

    attempts/            a file per attempt
    epoch-N/output/      the winners under their final names, and _SUCCESS
    epoch-N/assembled    says that output/ was complete; so if that is gone, it is published
    epoch-N/replaced/    the old output, for the moment between two renames

Every step goes through epoch-N, and a new master first renames that folder to its own epoch. So
it resumes where the old one stopped, and the old one, should it wake, finds nothing to act on.
"""

from __future__ import annotations

import itertools
import os
import pickle
from collections.abc import Sequence

from minicluster.api.connectors import CommitContext, OutputCommitter, TaskOutput
from minicluster.fs import blobs, filesystem, scratch
from minicluster.fs.outputs import SUCCESS, Destination, WrittenPart

_EPOCH = "epoch-"


class FolderCommitter(OutputCommitter):
    idempotent = True

    def __init__(self, destination: Destination, pickled_writer: bytes) -> None:
        self._destination = destination
        self._pickled_writer = pickled_writer
        self._files = filesystem(destination.path)

    def setup(self, ctx: CommitContext) -> None:
        destination = self._destination
        scratch.claim(ctx.staging_dir, destination.scratch, destination.path)
        try:
            self._files.make_folder(destination.scratch)
            self._files.make_folder(destination.attempts)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write {destination.path}: {error.strerror} in "
                f"{os.path.dirname(destination.scratch)}. Fix that, or choose another path.",
            ) from None
        for epoch in self._epochs():
            if epoch > ctx.epoch:
                return
            self._files.rename(self._work(epoch), self._work(ctx.epoch))
        self._files.make_folder(self._work(ctx.epoch))

    def commit(self, ctx: CommitContext, outputs: Sequence[TaskOutput]) -> None:
        destination, work = self._destination, self._work(ctx.epoch)
        # Outlives the scratch folder, for a master that dies between here and its journal.
        dag_folder = blobs.dag_folder(ctx.staging_dir, ctx.dag)
        published = f"{dag_folder}/published{os.path.basename(destination.scratch)}"
        staging = filesystem(published)
        if not staging.stat(published):
            if not self._files.stat(f"{work}/assembled"):
                self._assemble(work, [WrittenPart.decode(o.payload) for o in outputs if o.payload])
            if self._files.stat(f"{work}/output"):
                self._publish(work)
            if not self._files.stat(work):
                raise RuntimeError(f"A newer master has taken over {destination.path}.")
            staging.make_folder(dag_folder)
            staging.create(published).close()
        scratch.release(ctx.staging_dir, destination.scratch, destination.path)

    def abort(self, ctx: CommitContext) -> None:
        if all(epoch <= ctx.epoch for epoch in self._epochs()):
            scratch.release(ctx.staging_dir, self._destination.scratch, self._destination.path)

    def _work(self, epoch: int) -> str:
        return f"{self._destination.scratch}/{_EPOCH}{epoch}"

    def _epochs(self) -> list[int]:
        """Newest first."""
        folder = self._destination.scratch
        names = [e.name for e in self._files.list(folder)] if self._files.stat(folder) else []
        epochs = (int(name.removeprefix(_EPOCH)) for name in names if name.startswith(_EPOCH))
        return sorted(epochs, reverse=True)

    def _assemble(self, work: str, parts: Sequence[WrittenPart]) -> None:
        files, output = self._files, f"{work}/output"
        files.make_folder(output)
        moved = {entry.name for entry in files.list(output)}
        for part in parts:
            if part.name not in moved:
                files.rename(f"{self._destination.attempts}/{part.file}", f"{output}/{part.name}")
        if len({part.schema for part in parts}) > 1:
            schemas = {f"{output}/{part.name}": part.schema for part in parts}
            pickle.loads(self._pickled_writer).reconcile(schemas, f"{work}/rewritten")
        files.create(f"{output}/{SUCCESS}").close()
        files.create(f"{work}/assembled").close()

    def _publish(self, work: str) -> None:
        path = self._destination.path
        # Again, since the folder may have appeared or gained files while the DAG ran.
        if self._destination.check():
            self._files.rename(path, f"{work}/{scratch.REPLACED}")
        self._files.make_folder(os.path.dirname(path), parents=True)
        self._files.rename(f"{work}/output", path)


class CollectCommitter(OutputCommitter):
    """Joins the tasks' payloads, for `CollectSink.decode`. Large outputs stay in their files."""

    idempotent = True

    def commit(self, ctx: CommitContext, outputs: Sequence[TaskOutput]) -> bytes:
        pieces: list[bytes | str] = []
        payloads = (output.payload for output in outputs if output.payload)
        for are_pickles, run in itertools.groupby(payloads, lambda p: p.startswith(pickle.PROTO)):
            if are_pickles:
                pieces.append(b"".join(run))
            else:
                pieces += map(os.fsdecode, run)
        return pickle.dumps(pieces)
