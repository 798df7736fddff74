"""`hadoop jar`: run a Streaming job, with the log lines and exit codes that Hadoop has."""

from __future__ import annotations

import contextlib
import os
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import minicluster as mc
from minicluster.api.counters import DAG_COUNTER, TASK_COUNTER, is_built_in
from minicluster.cli.output import one_line, say, show
from minicluster.hadoop.options import USAGE, Options, UsageError
from minicluster.hadoop.streaming import MAP, OUTPUT_DIR, REDUCE, build_dag

FAILED, FILE_NOT_FOUND, BAD_CONFIGURATION, OUTPUT_EXISTS, IO_ERROR, INTERRUPTED = range(1, 7)

Connect = Callable[[mc.DAG, bool], contextlib.AbstractContextManager[mc.Client]]

_STREAM_JOB = "streaming.StreamJob"
_MAIN_CLASSES = (f"org.apache.hadoop.{_STREAM_JOB}", "org.apache.hadoop.streaming.HadoopStreaming")
_REFRESH_S = 0.2
_FAILURES_SHOWN = 20
_FRAMEWORK_COUNTERS = {
    "Map input records": (MAP, "INPUT_RECORDS_PROCESSED"),
    "Map output records": (MAP, "MAP_OUTPUT_RECORDS"),
    "Combine input records": (MAP, "COMBINE_INPUT_RECORDS"),
    "Combine output records": (MAP, "COMBINE_OUTPUT_RECORDS"),
    "Reduce input groups": (REDUCE, "REDUCE_INPUT_GROUPS"),
    "Reduce shuffle bytes": (REDUCE, "SHUFFLE_BYTES"),
    "Reduce input records": (REDUCE, "REDUCE_INPUT_RECORDS"),
    "Reduce output records": (REDUCE, "OUTPUT_RECORDS"),
}


def run_jar(words: Sequence[str], connect: Connect) -> int:
    """`connect(dag, lasting)` gives a client: if `lasting`, not that of a temporary cluster."""
    warnings.showwarning = lambda message, *_, **__: _log("WARN", _STREAM_JOB, str(message))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    launching = "Error launching job ,"
    try:
        return _run(words, connect)
    except UsageError as error:
        code, why = FAILED, f"{error}\n{USAGE}"
    except mc.InputNotFound as error:
        # Hadoop's InvalidInputException is no FileNotFoundException.
        code, why = IO_ERROR, f"Error Launching job : {error}"
    except FileNotFoundError as error:
        code, why = FILE_NOT_FOUND, f"{launching} bad input path : {error}"
    except mc.OutputExists as error:
        text = str(error).replace(", choose another path, or give the sink overwrite=True", "")
        code, why = OUTPUT_EXISTS, f"{launching} Output path already exists : {text}"
    except mc.Refused as error:
        code, why = BAD_CONFIGURATION, f"{launching} Invalid job conf : {error}"
    except (mc.MiniClusterError, OSError) as error:
        code, why = IO_ERROR, f"Error Launching job : {error}"
    except KeyboardInterrupt:
        code, why = INTERRUPTED, "Error monitoring job : interrupted, so the job was killed"
    _log("ERROR", _STREAM_JOB, why)
    say("Streaming Command Failed!")
    return code


def _run(words: Sequence[str], connect: Connect) -> int:
    if not words:
        raise UsageError("Name the streaming jar.")
    jar, *rest = words
    if rest[:1] and rest[0] in _MAIN_CLASSES:
        del rest[0]
    elif "streaming" not in os.path.basename(jar):
        raise mc.Refused(f"{jar} is not Hadoop's streaming jar, and minicluster runs no Java.")
    # A glob may have given the jar twice.
    while rest and rest[0].endswith(".jar") and "streaming" in os.path.basename(rest[0]):
        del rest[0]
    options = Options(rest)
    if options.all("help", "info"):
        show(USAGE)
        return 0
    properties = options.properties()
    dag = build_dag(options, properties)
    if options.all("verbose"):
        for name, value in sorted(properties.values.items()):
            show(f"STREAM: {name}={value}")
    background = bool(options.all("background"))
    source: Any = dag.vertices[MAP].sources["input"]
    used = [*source.paths, properties.values[OUTPUT_DIR]]
    with connect(dag, background or any(path.startswith("hdfs:") for path in used)) as client:
        handle = client.submit(dag)
        job = handle.app_id.replace("application_", "job_")
        _log("INFO", "impl.YarnClientImpl", f"Submitted application {handle.app_id}")
        if background:
            client.detach()
            _log("INFO", _STREAM_JOB, "Job is running in background.")
        else:
            _log_job(f"Running job: {job}")
            result = _follow(handle)
            _report(job, result)
            if result.state != "SUCCEEDED":
                _log("ERROR", _STREAM_JOB, "Job not successful!")
                say("Streaming Command Failed!")
                return FAILED
    _log("INFO", _STREAM_JOB, f"Output directory: {options.one('output')}")
    return 0


def _log(level: str, logger: str, message: str) -> None:
    now = time.time()
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now))
    say(f"{moment},{int(now % 1 * 1000):03d} {level} {logger}: {message}")


def _log_job(message: str) -> None:
    message = message.replace("minicluster.hadoop.task.script.ScriptFailed:", "Error:")
    _log("INFO", "mapreduce.Job", message)


def _follow(handle: mc.DAGHandle) -> mc.Result:
    shown = waiting = ""
    result = None
    while True:
        status = handle.status()
        percent = {MAP: 0, REDUCE: 0}
        for name, vertex in status.vertices.items():
            share = vertex.succeeded / (vertex.parallelism or 1)
            percent[name] = 100 if vertex.state == "SUCCEEDED" else int(100 * share)
        if (line := f" map {percent[MAP]}% reduce {percent[REDUCE]}%") != shown:
            _log_job(shown := line)
        stalled = not any(vertex.running for vertex in status.vertices.values())
        if stalled and status.waiting not in ("", waiting):
            _log_job(f"Waiting: {(waiting := status.waiting)}")
        if result:
            return result
        with contextlib.suppress(TimeoutError):
            result = handle.wait(_REFRESH_S)


def _report(job: str, result: mc.Result) -> None:
    failures = [
        (
            attempt.ended_at or 0,
            f"{name[0]}_{attempt.task:06d}_{attempt.number}",
            attempt.diagnostics,
        )
        for name in result.vertices
        for attempt in result.attempts(name)
        if attempt.state == "FAILED"
    ]
    for _, attempt, why in sorted(failures)[-_FAILURES_SHOWN:]:
        _log_job(f"Task Id : {job.replace('job', 'attempt')}_{attempt}, Status : FAILED\n{why}")
    if result.state == "SUCCEEDED":
        _log_job(f"Job {job} completed successfully")
    else:
        _log_job(f"Job {job} failed with state {result.state} due to: {result.diagnostics}")
    groups = _counters(result)
    lines = [f"Counters: {sum(map(len, groups.values()))}"]
    for group, counters in groups.items():
        lines.append(f"\t{one_line(group)}")
        lines += [f"\t\t{one_line(name)}={value}" for name, value in counters.items()]
    _log_job("\n".join(lines))


def _counters(result: mc.Result) -> dict[str, dict[str, int]]:
    counted = {name: vertex.counters for name, vertex in result.vertices.items()}
    tasks = {
        f"{what} {name} tasks": count
        for name, counters in counted.items()
        for what, key in [("Launched", "TOTAL_LAUNCHED_TASKS"), ("Failed", "NUM_FAILED_TASKS")]
        if (count := counters[DAG_COUNTER][key])
    }
    framework = {
        label: counted[name][TASK_COUNTER][key]
        for label, (name, key) in _FRAMEWORK_COUNTERS.items()
        if name in counted
    }
    own = {
        group: dict(counters)
        for group, counters in result.counters.items()
        if not is_built_in(group)
    }
    return {"Job Counters ": tasks, "Map-Reduce Framework": framework, **own}
