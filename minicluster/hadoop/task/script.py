"""Run a mapper, combiner or reducer command, with blocks of lines going in and coming out.

Its three pipes are served together, so it can flood any of them, or stop reading, without a
deadlock. It has a process group of its own, which is killed when it ends.
"""

from __future__ import annotations

import contextlib
import errno
import os
import selectors
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Generator, Iterable, Iterator, Mapping

from minicluster.api.errors import MiniClusterError
from minicluster.api.processor import Context
from minicluster.fs import text
from minicluster.hadoop.job import Command, Job
from minicluster.hadoop.task.feeder import PAUSE_S, PIPE_BYTES, SMALL_BYTES, Block, Feeder, widen
from minicluster.hadoop.task.reporter import Reporter

# Hadoop buffers this much input, and does not notice if a script leaves so little unread.
_UNNOTICED_BYTES = 128 * 1024
_BLOCK_BYTES = 2**19
_FEEDING_WAIT_S, _IDLE_WAIT_S = 0.01, 0.2
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


class ScriptFailed(MiniClusterError):
    """The text has the command, its exit code and the end of its stderr."""


class Script:
    def __init__(
        self, ctx: Context, job: Job, role: str, command: Command, env: Mapping[str, str]
    ) -> None:
        """It runs in the folder that `env` gives as PWD."""
        self._ctx = ctx
        self._job = job
        self._role = role
        self._command = command
        self._env = env
        self._reporter = Reporter(ctx, job.reporter_prefix)

    def run(self, blocks: Iterable[Block]) -> Generator[bytes, None, None]:
        """Its output, in blocks of whole lines. Closing the generator kills it."""
        with contextlib.closing(Feeder(blocks)) as feeder, self._start(feeder.stdin) as process:
            try:
                yield from text.whole_lines(self._pump(process, feeder))
            except text.RecordTooLong:
                limit = text.MAX_RECORD_BYTES >> 20
                raise self._failure(f"wrote a line of over {limit} MiB") from None
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
            code = process.returncode
            if code < 0 and self._job.exit_code_matters:
                cause = signal.strsignal(-code)
                raise self._failure(f"failed with exit code {128 - code} (signal: {cause})")
            if code and self._job.exit_code_matters:
                raise self._failure(f"failed with exit code {code}")
            if feeder.abandoned_over(_UNNOTICED_BYTES):
                raise self._failure(
                    f"ended with exit code {code} before it had read all its input (broken pipe). "
                    "If it needs no more, have it read the rest, as `cat >/dev/null` does"
                )
            self._reporter.finish()

    def _start(self, stdin: int) -> subprocess.Popen[bytes]:
        folder, (name, *arguments) = self._env["PWD"], self._command
        program = os.path.join(folder, name)
        if not os.path.isfile(program):
            found = None if "/" in name else shutil.which(name, path=self._env.get("PATH"))
            if not found:
                raise self._failure(
                    f"could not start (exit code {_NOT_FOUND}): {name} is neither in the task's "
                    "folder nor on its PATH. Send a script along with -files"
                )
            program = found

        def start(*command: str) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                [*command, *arguments],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=self._env,
                process_group=0,
            )

        try:
            return start(program)
        except FileNotFoundError:
            raise self._failure(_missing_interpreter(program)) from None
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # No `#!` line. Java gives it to the shell too.
                return start("/bin/sh", program)
            why = f"could not start (exit code {_NOT_EXECUTABLE}): {error.strerror}"
            raise self._failure(why) from None

    def _pump(self, process: subprocess.Popen[bytes], feeder: Feeder) -> Iterator[bytes]:
        assert process.stdout and process.stderr
        stdout, stderr = process.stdout.fileno(), process.stderr.fileno()
        output = bytearray()
        written, active_at = 0, time.monotonic()
        with selectors.DefaultSelector() as selector:
            for pipe in (stdout, stderr):
                widen(pipe)
                selector.register(pipe, selectors.EVENT_READ)
            while True:
                # Asked first, so that the reads below see all that it wrote.
                code = process.poll()
                fed = code is None and feeder.top_up()
                wait_s = _IDLE_WAIT_S if feeder.exhausted else _FEEDING_WAIT_S
                if stdout not in selector.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0 if fed else _FEEDING_WAIT_S)
                    wait_s = 0
                ready, read_bytes = selector.select(0 if fed else wait_s), 0
                for key, _ in ready:
                    chunk = os.read(key.fd, PIPE_BYTES)
                    read_bytes += len(chunk)
                    if not chunk:
                        selector.unregister(key.fd)
                    elif key.fd == stdout:
                        output += chunk
                    else:
                        self._reporter.take(chunk)
                # A process that it left behind may hold its pipes. Only stdout is waited for.
                if code is not None and (
                    stdout not in selector.get_map() or (code and self._job.exit_code_matters)
                ):
                    break
                if len(output) >= _BLOCK_BYTES:
                    yield bytes(output)
                    output.clear()
                elif 0 < read_bytes < SMALL_BYTES and not fed:
                    time.sleep(PAUSE_S)
                if fed or ready or written != feeder.written_bytes:
                    written, active_at = feeder.written_bytes, time.monotonic()
                    self._ctx.keep_alive()
                elif 0 < self._job.timeout_s < time.monotonic() - active_at:
                    raise self._failure(
                        f"timed out: it read and wrote nothing for {self._job.timeout_s:g} s. "
                        "Have it write to stderr now and then, or raise mapreduce.task.timeout"
                    )
        if not code or not self._job.exit_code_matters:
            yield bytes(output)

    def _failure(self, what: str) -> ScriptFailed:
        reporter = self._reporter
        reporter.finish()
        message = f"The {self._role} `{shlex.join(self._command):.500}` {what}."
        if reporter.status:
            message += f"\nIts last status: {reporter.status}"
        stderr = (
            f"The end of its stderr:\n{reporter.tail}" if reporter.tail else "Its stderr is empty."
        )
        return ScriptFailed(f"{message}\n{stderr}")


def _missing_interpreter(program: str) -> str:
    with open(program, "rb") as file:
        line = file.readline(256).removesuffix(b"\n").decode(errors="replace")
    cure = "Save the script with LF line ends" if line.endswith("\r") else "Correct that line"
    return (
        f"could not start (exit code {_NOT_FOUND}): there is no such interpreter as its first line "
        f"names, {line!r}. {cure}"
    )
