"""The life of a task and its attempts: start, success, retry, and success taken back.

A retry is a new attempt, never a revived one. When attempts are made follows from journalled
records alone, so a replay numbers them as the first run did.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from am.core import diagnostics, routing, speculation
from am.core.model import Attempt, Commit, Completion, Task, Vertex
from am.core.transitions import ATTEMPT, TASK, Event
from minicluster.api.config import master
from minicluster.rpc import journal_pb2 as journal
from minicluster.rpc.journal_pb2 import FAILED, KILLED, RUNNING, SCHEDULED, SUCCEEDED

if TYPE_CHECKING:
    from am.core.dag import DagRun

_EVENT_OF = {SUCCEEDED: Event.SUCCEED, FAILED: Event.FAIL, KILLED: Event.KILL}
_BAD_FOR_NODE = (journal.NODE_FAILED, journal.OUTPUT_UNREACHABLE)
# Stands for the output of a task whose failure is tolerated.
_NO_OUTPUT = journal.OutputReport(digest=b"none")


def release(run: DagRun, task: Task) -> None:
    if TASK.advance(task, Event.RELEASE):
        task.vertex.released += 1
        add_attempt(run, task)


def add_attempt(run: DagRun, task: Task) -> None:
    attempt = Attempt(task, len(task.attempts))
    if task.attempts:
        attempt.avoided = frozenset(
            earlier.node
            for earlier in task.attempts
            if earlier.state in (FAILED, RUNNING) or earlier.cause in _BAD_FOR_NODE
        )
    if not attempt.avoided and task.vertex.conf[master.LOCALITY]:
        attempt.hinted = hints(task)
    twins = [
        twin
        for edge in task.vertex.in_edges
        if edge.totals.movement == "ONE_TO_ONE" and (twin := edge.source.tasks[task.index].winner)
    ]
    if twins:
        last = max(twins, key=lambda twin: twin.succeeded_step)
        attempt.affinity, attempt.twin_container = last.node, last.ran_in
    task.attempts.append(attempt)
    run.scheduler.enqueue(attempt)


def hints(task: Task) -> tuple[str, ...]:
    vertex = task.vertex
    if task.index < len(vertex.plan.hints):
        return tuple(vertex.plan.hints[task.index].nodes)
    assert vertex.configured
    return tuple(h for source in vertex.configured.sources for h in source.tasks[task.index].hosts)


def start(run: DagRun, attempt: Attempt, started: journal.AttemptStarted) -> None:
    ATTEMPT.advance(attempt, Event.START)
    TASK.advance(attempt.task, Event.START)
    run.log(attempt_started=started)
    attempt.node, attempt.ran_in = started.node, started.container
    attempt.started_step = run.next_step()
    attempt.started_at = run.out.now
    vertex = attempt.task.vertex
    if not vertex.running:
        run.busy[vertex] = None
        speculation.watch(run, vertex)
    vertex.running[attempt] = None
    run.nodes_used.add(started.node)


def _stop_running(run: DagRun, attempt: Attempt) -> None:
    vertex = attempt.task.vertex
    vertex.running.pop(attempt, None)
    if not vertex.running:
        run.busy.pop(vertex, None)


def take_back(run: DagRun, attempt: Attempt) -> None:
    """It was queued in a container and never began."""
    if ATTEMPT.advance(attempt, Event.RETURN):
        run.log(attempt_returned=journal.AttemptReturned(id=attempt.id))
        _stop_running(run, attempt)
        attempt.node = ""
        run.scheduler.remove(attempt, container_is_sound=True)
        run.scheduler.enqueue(attempt)


def stop(
    run: DagRun, attempt: Attempt, state: journal.State, cause: journal.Cause, why: str = ""
) -> None:
    """End an attempt by the master's own decision."""
    ended = journal.AttemptEnded(id=attempt.id, state=state, cause=cause, diagnostics=why)
    end(run, attempt, ended)


def end(run: DagRun, attempt: Attempt, ended: journal.AttemptEnded) -> None:
    if not ATTEMPT.advance(attempt, _EVENT_OF[ended.state]):
        return
    run.log(attempt_ended=ended)
    task = attempt.task
    _stop_running(run, attempt)
    run.scheduler.remove(attempt, container_is_sound=attempt.state == SUCCEEDED)
    if attempt.state == SUCCEEDED:
        _succeed(run, attempt, ended)
        return
    attempt.cause, attempt.diagnostics = ended.cause, ended.diagnostics
    if ended.cause == journal.NODE_DISK_ERROR:
        run.scheduler.shun(attempt.node)  # Every task would fail there too.
    if attempt is task.winner:
        _reopen(run, attempt)
    if task.state in (SCHEDULED, RUNNING):
        _retry_or_fail(run, attempt, fatal=ended.fatal)


def kill_task(run: DagRun, task: Task, cause: journal.Cause) -> None:
    if TASK.advance(task, Event.KILL):
        for attempt in task.live_attempts:
            stop(run, attempt, KILLED, cause)


def _succeed(run: DagRun, attempt: Attempt, ended: journal.AttemptEnded) -> None:
    task, vertex = attempt.task, attempt.task.vertex
    TASK.advance(task, Event.SUCCEED)
    task.winner = attempt
    attempt.succeeded_step = run.next_step()
    vertex.timed_runs += 1
    vertex.run_seconds += ended.run_seconds
    vertex.squared_run_seconds += ended.run_seconds**2
    reports = ended.outputs[:]
    attempt.sink_payloads = tuple([r.payload for r in reports[len(vertex.out_edges) :]])
    if len(task.attempts) > 1:
        for loser in task.live_attempts:
            effective = loser.number < attempt.number
            stop(run, loser, KILLED, _SPECULATION_CAUSES[effective])
        if culprit := run.scheduler.nodes.blame_for_failures_of(task):
            run.scheduler.blacklist(culprit)
    if vertex.out_edges:
        _publish(run, attempt, reports)
    run.task_succeeded(task, ended)


_SPECULATION_CAUSES = {
    True: journal.TERMINATED_EFFECTIVE_SPECULATION,
    False: journal.TERMINATED_INEFFECTIVE_SPECULATION,
}


def publish_nothing(run: DagRun, task: Task) -> None:
    """Let consumers go on without a task whose failure is tolerated."""
    edges = task.vertex.out_edges
    if edges and not edges[0].outputs[task.index]:
        _publish(run, task.attempts[-1], [_NO_OUTPUT] * len(edges))


def _publish(run: DagRun, attempt: Attempt, reports: list[journal.OutputReport]) -> None:
    task = attempt.task
    for edge, report in zip(task.vertex.out_edges, reports, strict=False):
        run.edges_with_news[edge] = None
        if task.index not in edge.totals.completed:
            routing.add_to_totals(edge, task.index, report)
            run.completions.append(Completion(edge, task.index, report.size_bytes))
        if routing.announce(edge, attempt, report):
            why = f"A re-run of {diagnostics.name_task(task)} wrote different output."
            for reader in routing.stale_readers(edge, task):
                if run.state == RUNNING:
                    stop(run, reader, KILLED, journal.INPUT_CHANGED, why)


def _reopen(run: DagRun, winner: Attempt) -> None:
    task, vertex = winner.task, winner.task.vertex
    TASK.advance(task, Event.REOPEN)
    task.winner = None
    task.retracted_step = run.next_step()
    vertex.stranded.pop(task.index, None)
    for edge in vertex.out_edges:
        routing.retract(edge, winner)
        run.edges_with_news[edge] = None
    run.task_reopened(task)
    if any(sink.commit is not Commit.NOT_STARTED for sink in vertex.sinks):
        run.fail(journal.VERTEX_RERUN_AFTER_COMMIT, diagnostics.rerun_after_commit(winner), vertex)
    rerun_stranded_inputs(run, vertex, [task])


def _retry_or_fail(run: DagRun, attempt: Attempt, *, fatal: bool) -> None:
    task, conf = attempt.task, attempt.task.vertex.conf
    failures = sum(earlier.state == FAILED for earlier in task.attempts)
    live = task.live_attempts
    out_of_attempts = not live and 0 < conf[master.MAX_ATTEMPTS] <= len(task.attempts) + 1
    if fatal or failures >= conf[master.MAX_FAILED_ATTEMPTS] or out_of_attempts:
        TASK.advance(task, Event.FAIL)
        for sibling in live:
            stop(run, sibling, KILLED, journal.OWN_TASK_FAILURE)
        run.task_failed(task)
    elif not live:
        add_attempt(run, task)


def rerun_stranded_inputs(run: DagRun, consumer: Vertex, unfinished: list[Task]) -> None:
    """Run again those producers on lost nodes that the `unfinished` tasks read."""
    for edge in consumer.in_edges:
        if not edge.source.stranded:
            continue
        needed = bytearray([not consumer.configured]) * len(edge.outputs)
        for first, end in {span[:2] for task in unfinished for span in edge.routes[task.index]}:
            needed[first:end] = b"\1" * (end - first)
        for producer in list(edge.source.stranded.values()):
            if needed[producer.index] and (winner := producer.winner) and run.state == RUNNING:
                why = f"Its output was lost with {winner.node}."
                stop(run, winner, KILLED, journal.NODE_FAILED, why)
