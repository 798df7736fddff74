"""A client's side of one application: its DAGs, and the thread that hears from its masters."""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
from collections.abc import Callable

from minicluster.api.config import Config, master
from minicluster.api.errors import ClusterUnreachable, MiniClusterError
from minicluster.client.backend import Application, Ending, Link
from minicluster.client.bundles import Bundles
from minicluster.client.plan import Compiled, Staging
from minicluster.client.run import Run
from minicluster.fs import filesystem
from minicluster.fs.blobs import dag_folder
from minicluster.journal.file import read_journal
from minicluster.rpc import journal_pb2 as pb
from minicluster.rpc.session_pb2 import DagRecords, FromClient, Prewarm, Submit

# A master has taken up what it was asked by then, or something is wrong.
GRACE_S = 10.0
_ROOM_CHECK_S = 1.0
_log = logging.getLogger("minicluster")


class Session:
    """`on_expired` is given each DAG that was on its way when the idle master left."""

    def __init__(
        self, application: Application, conf: Config, on_expired: Callable[[Run], bool]
    ) -> None:
        self.application = application
        self._one_shot = not conf[master.SESSION]
        self._patience_s = conf[master.PLUGIN_TIMEOUT_S] or None
        self._on_expired = on_expired
        self._bundles = Bundles(application.staging_dir, application.history_dir)
        self._files = filesystem(application.staging_dir)
        self._lock = threading.Lock()
        self._runs: dict[int, Run] = {}  # The unfinished ones.
        self._last_number = 0
        self._link: Link | None = None
        self._waiting = ""
        self._prewarms: list[tuple[FromClient, queue.SimpleQueue[int | None]]] = []
        self._closing = False
        self.ended = False  # It takes no more DAGs.
        self._thread = threading.Thread(target=self._follow, name=application.id, daemon=True)
        self._thread.start()

    @property
    def runs(self) -> list[Run]:
        with self._lock:
            return list(self._runs.values())

    @property
    def active(self) -> bool:
        return self._thread.is_alive()

    def staging(self) -> Staging:
        """For the DAG that is submitted next."""
        return Staging(
            dag_folder(self.application.staging_dir, self._last_number + 1), self._bundles
        )

    def withdraw(self) -> bool:
        """The DAG that was being staged will not come. True if the application had ended."""
        if not self._files.stat(self.application.staging_dir):
            self.ended = True
            return True
        self._files.remove(self.staging().folder)
        if self._one_shot:
            self.close()
        return False

    def submit(self, run: Run, compiled: Compiled) -> bool:
        """False if the application has ended."""
        with self._lock:
            if self.ended:
                return False
            self._last_number += 1
            run.bind(self.application, self._last_number, compiled)
            run.waiting = self._waiting
            self._runs[run.number] = run
            if self._link:
                self._send_run(self._link, run)
            oldest_unfinished = next(iter(self._runs))
        with contextlib.suppress(OSError):  # What stays is removed with the application.
            self._bundles.begin(run.number + 1, oldest_unfinished)
        return True

    def kill(self, run: Run) -> None:
        """Returns once the DAG has ended. Raises TimeoutError rather than cut other work short."""
        with self._lock:
            if run.number not in self._runs:
                return
            if self._link:
                self._link.send(FromClient(kill_dag=run.number))
            elif not run.sent:
                del self._runs[run.number]
                run.abandon(_killed(f"DAG {run.compiled.plan.name!r} was killed before it began."))
        if not run.ended.wait(GRACE_S):
            if self.runs == [run] and not _is_winding_up(run):
                self.close(patient=False)  # Its master does not hear, and has nothing else to do.
            elif not self._wait_longer(run):
                raise TimeoutError(
                    f"DAG {run.compiled.plan.name!r} is still {run.records.status().state}, "
                    f"although it was killed and then given {self._patience_s:g} s more "
                    f"({master.PLUGIN_TIMEOUT_S.name}). Wait on its handle, or close the client "
                    "to end the application."
                )
        if self._one_shot:
            self.close()

    def _wait_longer(self, run: Run) -> bool:
        state = run.records.status().state
        _log.warning("Waiting for DAG %r to end: it is %s.", run.compiled.plan.name, state)
        return run.ended.wait(self._patience_s)

    def prewarm(self, containers: int) -> int | None:
        """None if the application ended first, and 0 if not even its master has room."""
        request = FromClient(prewarm=Prewarm(containers=containers))
        answer: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        with self._lock:
            if self.ended:
                return None
            self._prewarms.append((request, answer))
            if self._link:
                self._link.send(request)
        while True:
            with contextlib.suppress(queue.Empty):
                return answer.get(timeout=_ROOM_CHECK_S)
            if self._waiting:
                return 0

    def close(self, *, patient: bool = True) -> None:
        """End the application, and whatever it runs."""
        with self._lock:
            self._closing = self.ended = True
            if link := self._link:
                link.send(FromClient(shut_down=True))
            # A master that is only starting is told on arrival. One that waits for room is not.
            will_hear = link or not self._waiting
        self._thread.join(GRACE_S if will_hear and patient else 0)
        if self._thread.is_alive() and patient:
            for run in filter(_is_winding_up, self.runs):
                if self._wait_longer(run):
                    self._thread.join(GRACE_S)
        if self._thread.is_alive():
            with contextlib.suppress(ClusterUnreachable):
                self.application.kill()
            self._thread.join(GRACE_S)
        self.application.forget()

    def detach(self) -> None:
        """Leave the master to finish the DAGs that it has acknowledged."""
        self.application.forget()
        self._thread.join()

    def _send_run(self, link: Link, run: Run) -> None:
        run.sent = True
        link.send(FromClient(submit=Submit(dag=run.number, plan=run.compiled.plan)))
        if run.kill_requested:
            link.send(FromClient(kill_dag=run.number))

    def _follow(self) -> None:
        try:
            while not isinstance(news := self.application.next_link(self._on_waiting), Ending):
                self._talk(news)
            self._settle(news)
        except Exception as error:
            # Whoever waits on a DAG gets the error, rather than waiting for ever.
            for run in self._stop_accepting():
                run.end(error)
        finally:
            self.application.forget()

    def _on_waiting(self, reason: str) -> None:
        with self._lock:
            self._waiting = reason
            for run in self._runs.values():
                run.set_waiting(reason)
        if reason and self._closing:
            self.application.kill()

    def _talk(self, link: Link) -> None:
        self._on_waiting("")
        with self._lock:
            self._link = link
            for run in self._runs.values():
                self._send_run(link, run)
            for request, _ in self._prewarms:
                link.send(request)
            if self._closing:
                link.send(FromClient(shut_down=True))
        try:
            for message in link:
                if message.HasField("records"):
                    self._on_records(message.records, link)
                elif self._prewarms:
                    self._prewarms.pop(0)[1].put(message.prewarmed)
        finally:
            with self._lock:
                self._link = None
            link.close()

    def _on_records(self, news: DagRecords, link: Link) -> None:
        if (run := self._runs.get(news.dag)) is None:
            return
        run.receive(news.records, restart=news.restart)
        if not news.finished:
            return
        finished = pb.Record.FromString(news.records[-1]).dag_finished
        run.finish(finished, [pb.Record.FromString(c).commit_finished for c in news.commits])
        with self._lock:
            del self._runs[news.dag]
            self._closing |= self._one_shot
        self._files.remove(dag_folder(self.application.staging_dir, news.dag))
        if self._one_shot:
            link.send(FromClient(shut_down=True))

    def _stop_accepting(self) -> list[Run]:
        with self._lock:
            self.ended = True
            while self._prewarms:
                self._prewarms.pop()[1].put(None)
            return list(self._runs.values())

    def _settle(self, ending: Ending) -> None:
        """The application has ended: its journal has the last word on the unfinished DAGs."""
        runs = self._stop_accepting()
        raw = read_journal(self.application.history_dir).records if runs else []
        journal = [(data, pb.Record.FromString(data)) for data in raw]
        for run in runs:
            own = [(data, record) for data, record in journal if record.dag == run.number]
            wanted = not (self._closing or run.kill_requested)
            if not own and wanted and ending.state == "SUCCEEDED" and self._hand_on(run):
                continue
            if own:
                run.receive([data for data, _ in own], restart=True)
            commits = [r.commit_finished for _, r in own if r.HasField("commit_finished")]
            finished = [r.dag_finished for _, r in own if r.HasField("dag_finished")]
            if finished:
                run.finish(finished[0], commits)
                continue
            text = (
                f"Application {self.application.id} ended {ending.state} before DAG "
                f"{run.compiled.plan.name!r} finished. {ending.diagnostics}"
            ).strip()
            failed = pb.DagFinished(state=pb.FAILED, cause=pb.INTERNAL_ERROR, diagnostics=text)
            run.abandon(failed if wanted and ending.state != "KILLED" else _killed(text), commits)

    def _hand_on(self, run: Run) -> bool:
        try:
            return self._on_expired(run)
        except MiniClusterError as error:
            run.end(error)
            return True


def _is_winding_up(run: Run) -> bool:
    """Its committers may be at work, and stopping them could publish some sinks and not others."""
    return run.records.status().state in ("COMMITTING", "TERMINATING")


def _killed(diagnostics: str) -> pb.DagFinished:
    return pb.DagFinished(state=pb.KILLED, cause=pb.DAG_KILL, diagnostics=diagnostics)
