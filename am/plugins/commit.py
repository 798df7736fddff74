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
from functools import partial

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
        self._mark(self._work(ctx.epoch))

    def prepare(self, ctx: CommitContext, outputs: Sequence[TaskOutput]) -> None:
        self._assemble(self._work(ctx.epoch), _parts(outputs))
        self._destination.check()

    def commit(self, ctx: CommitContext, outputs: Sequence[TaskOutput]) -> None:
        destination, work = self._destination, self._work(ctx.epoch)
        # Outlives the scratch folder, for a master that dies between here and its journal.
        dag_folder = blobs.dag_folder(ctx.staging_dir, ctx.dag)
        published = f"{dag_folder}/published{os.path.basename(destination.scratch)}"
        staging = filesystem(published)
        if not staging.stat(published):
            self._carry_out(work, _parts(outputs))
            self._check_in_charge(work)
            staging.make_folder(dag_folder)
            staging.create(published).close()
        self._keep()
        scratch.release(ctx.staging_dir, destination.scratch, destination.path)

    def abort(self, ctx: CommitContext) -> None:
        if all(epoch <= ctx.epoch for epoch in self._epochs()):
            scratch.release(ctx.staging_dir, self._destination.scratch, self._destination.path)

    def _mark(self, work: str) -> None:
        self._files.make_folder(work)

    def _carry_out(self, work: str, parts: Sequence[WrittenPart]) -> None:
        self._assemble(work, parts)
        if self._files.stat(f"{work}/output"):
            self._publish(work)

    def _keep(self) -> None:
        """The rename has made it final."""

    def _check_in_charge(self, work: str) -> None:
        if not self._files.stat(work):
            raise RuntimeError(f"A newer master has taken over {self._destination.path}.")

    def _reconcile(self, schemas: dict[str, str], spare_path: str) -> None:
        if len(set(schemas.values())) > 1:
            pickle.loads(self._pickled_writer).reconcile(schemas, spare_path)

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
        if files.stat(f"{work}/assembled"):
            return
        files.make_folder(output)
        moved = {entry.name for entry in files.list(output)}
        for part in parts:
            if part.name not in moved:
                files.rename(f"{self._destination.attempts}/{part.file}", f"{output}/{part.name}")
        self._reconcile({f"{output}/{p.name}": p.schema for p in parts}, f"{work}/rewritten")
        files.create(f"{output}/{SUCCESS}").close()
        files.create(f"{work}/assembled").close()

    def _publish(self, work: str) -> None:
        path = self._destination.path
        # Again, since the folder may have appeared or gained files while the DAG ran.
        if self._destination.check():
            self._files.rename(path, f"{work}/{scratch.REPLACED}")
        self._files.make_folder(os.path.dirname(path), parents=True)
        self._files.rename(f"{work}/output", path)


class ObjectCommitter(FolderCommitter):
    """Copies the winners into place. Its epoch-N is an empty file, looked for before each step."""

    def __init__(self, destination: Destination, pickled_writer: bytes) -> None:
        from minicluster.fs.publishing import Publication

        super().__init__(destination, pickled_writer)
        self._publication = Publication(destination.scratch, destination.path)

    def _mark(self, work: str) -> None:
        self._files.write(work, b"")

    def _assemble(self, work: str, parts: Sequence[WrittenPart]) -> None:
        attempts = self._destination.attempts
        self._check_in_charge(work)
        spare = f"{attempts}/{os.urandom(8).hex()}"
        self._reconcile({f"{attempts}/{part.file}": part.schema for part in parts}, spare)
        self._files.write(f"{attempts}/{SUCCESS}", b"")

    def _carry_out(self, work: str, parts: Sequence[WrittenPart]) -> None:
        attempts, fence = self._destination.attempts, partial(self._check_in_charge, work)
        self._assemble(work, parts)
        names = {part.name: part.file for part in parts} | {SUCCESS: SUCCESS}
        sources = {name: f"{attempts}/{file}" for name, file in names.items()}
        self._publication.publish(sources, self._destination.overwrite, fence)

    def _keep(self) -> None:
        self._publication.keep()


def _parts(outputs: Sequence[TaskOutput]) -> list[WrittenPart]:
    return [WrittenPart.decode(output.payload) for output in outputs if output.payload]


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
