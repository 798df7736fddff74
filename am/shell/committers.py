"""Run a DAG's output committers, off the loop and one call at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import partial

from am.core.dag import DagRun
from am.core.model import Commit, Sink
from am.shell.plugins import Loop, load_plugin
from minicluster.api.connectors import CommitContext, OutputCommitter, TaskOutput
from minicluster.api.hosting import ContainerContext
from minicluster.api.tracebacks import explain
from minicluster.fs import blobs
from minicluster.rpc import journal_pb2 as journal

# The results of all sinks reach the client in one message.
_INLINE_BYTES = 4 * 2**20


class Committers:
    def __init__(self, run: DagRun, host: ContainerContext, loop: Loop) -> None:
        self._run = run
        self._host = host
        self._loop = loop
        self._lock = threading.Lock()
        # Those that have neither committed nor aborted.
        self._open: dict[Sink, OutputCommitter] = {}
        self._unprepared = iter(run.sinks)
        folder = blobs.dag_folder(host.staging_dir, run.number)
        self._results = blobs.Packer(_INLINE_BYTES, partial(blobs.stage, folder=folder))

    def start(self) -> None:
        run = self._run
        for sink in run.sinks:
            try:
                if sink.commit is not Commit.FINISHED and (c := load_plugin(sink.plan.committer)):
                    self._open[sink] = c
            except BaseException as error:
                self._failed(sink, journal.INIT_FAILURE, "be loaded", error)
        if run.state != journal.TERMINATING:
            self._set_up(iter([s for s, c in self._open.items() if _overrides(c, "setup")]))

    def _set_up(self, sinks: Iterator[Sink]) -> None:
        if first := next(sinks, None):
            self._loop.run_aside(
                partial(self._call_setup, first),
                lambda _: self._set_up(sinks),
                partial(self._failed, first, journal.INIT_FAILURE, "set up"),
            )
            return
        self._run.sinks_ready = True
        for sink in self._run.sinks:
            if sink.commit is Commit.STARTED:
                self._redo_commit(sink)

    def _call_setup(self, sink: Sink) -> None:
        with self._lock:
            if committer := self._open.get(sink):
                committer.setup(self._context(sink))

    def _redo_commit(self, sink: Sink) -> None:
        committer = self._open.get(sink)
        if committer is None or committer.idempotent:
            self.commit(sink)
        else:
            why = (
                f"The master died while committing sink {sink.plan.name!r}. The commit is not "
                f"tried again, since {type(committer).__name__} does not set `idempotent = True`."
            )
            self._run.fail(journal.COMMIT_FAILURE, why)

    def commit(self, sink: Sink) -> None:
        if sink not in self._open:
            self._loop.post(self._committed, journal.CommitFinished(sink=sink.index))
        elif later := self._next_to_prepare(sink):
            self._loop.run_aside(
                partial(self._call_prepare, later, _outputs(later)),
                lambda _: self._commit_unless_failed(sink),
                partial(self._commit_failed, later),
            )
        else:
            self._loop.run_aside(
                partial(self._call_commit, sink, _outputs(sink)),
                lambda _: None,
                partial(self._commit_failed, sink),
            )

    def _next_to_prepare(self, committing: Sink) -> Sink | None:
        """What would fail the commit of a later sink must show before this one is published."""
        if self._run.state != journal.COMMITTING:
            return None
        later = (sink for sink in self._unprepared if sink is not committing)
        return next((s for s in later if _overrides(self._open.get(s), "prepare")), None)

    def _call_prepare(self, sink: Sink, outputs: list[TaskOutput]) -> None:
        with self._lock:
            self._open[sink].prepare(self._context(sink), outputs)

    def _commit_unless_failed(self, sink: Sink) -> None:
        if self._run.state == journal.COMMITTING:
            self.commit(sink)

    def _commit_failed(self, sink: Sink, error: BaseException) -> None:
        why = _describe(sink, "commit", error)
        if done := [repr(s.plan.name) for s in self._run.sinks if s.commit is Commit.FINISHED]:
            why += f" These sinks were committed before it, and stand: {', '.join(done)}."
        self._run.fail(journal.COMMIT_FAILURE, why)

    def _call_commit(self, sink: Sink, outputs: list[TaskOutput]) -> None:
        finished = journal.CommitFinished(sink=sink.index)
        with self._lock:
            result = self._open[sink].commit(self._context(sink), outputs)
            del self._open[sink]
            if result is not None:
                if not isinstance(result, bytes):
                    raise TypeError(f"commit returns bytes or None, not {type(result).__name__}.")
                finished.result.CopyFrom(self._results.pack(result))
            # Under the lock, or an abort that waits for it could end the DAG first.
            self._loop.post(self._committed, finished)

    def _committed(self, finished: journal.CommitFinished) -> None:
        if not self._run.has_ended:
            self._run.finish_commit(finished)

    def abort(self) -> None:
        self._loop.run_aside(
            self._call_aborts, self._run.aborted, lambda error: self._run.aborted(explain(error))
        )

    def _call_aborts(self) -> str:
        problems = []
        with self._lock:
            while self._open:
                sink, committer = self._open.popitem()
                try:
                    committer.abort(self._context(sink))
                except BaseException as error:
                    problems.append(_describe(sink, "abort", error))
        return "\n\n".join(problems)

    def _failed(self, sink: Sink, cause: journal.Cause, verb: str, error: BaseException) -> None:
        self._run.fail(cause, _describe(sink, verb, error))

    def _context(self, sink: Sink) -> CommitContext:
        host, conf = self._host, sink.vertices[0].conf
        return CommitContext(
            host.app_id, self._run.number, host.epoch, sink.plan.name, conf, host.staging_dir
        )


def _overrides(committer: OutputCommitter | None, hook: str) -> bool:
    default = getattr(OutputCommitter, hook)
    return getattr(type(committer), hook, default) is not default


def _outputs(sink: Sink) -> list[TaskOutput]:
    return [
        TaskOutput(vertex.name, task.index, winner.number, winner.sink_payloads[position])
        for vertex in sink.vertices
        for position in [vertex.sinks.index(sink)]
        for task in vertex.tasks
        if (winner := task.winner)
    ]


def _describe(sink: Sink, verb: str, error: BaseException) -> str:
    return f"{explain(error)}\n\nThe committer of sink {sink.plan.name!r} could not {verb}."
