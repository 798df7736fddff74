"""Turn the command line of a Hadoop Streaming job into a DAG."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import weakref
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

import minicluster as mc
from minicluster.api.config import DEFINED, master, sorting
from minicluster.api.managers import MAX_TASKS
from minicluster.client.bundles import Bundles
from minicluster.fs.copying import copy_tree
from minicluster.hadoop import paths
from minicluster.hadoop.job import SHIPPED, Job, MapProcessor, call_in_task, describe_job
from minicluster.hadoop.options import Options, UsageError
from minicluster.hadoop.properties import Properties, choose_class
from minicluster.hadoop.splits import Splitting, StreamingSource

MAP, REDUCE = "map", "reduce"
OUTPUT_DIR = "mapreduce.output.fileoutputformat.outputdir"

_CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bz2", "ZStandardCodec": "zstd"}
_ARCHIVES = {".zip": ".zip", ".jar": ".zip", ".tar": ".tar", ".tar.gz": ".tar", ".tgz": ".tar"}
_PHASE_KEYS = {
    "mapreduce.{}.memory.mb": master.TASK_MEMORY_MB.name,
    "mapreduce.{}.cpu.vcores": master.TASK_VCORES.name,
    "mapreduce.{}.maxattempts": master.MAX_FAILED_ATTEMPTS.name,
    "mapreduce.{}.failures.maxpercent": master.TOLERATED_FAILURES.name,
    "mapreduce.{}.speculative": master.SPECULATION.name,
    "mapreduce.job.running.{}.limit": master.MAX_TASK_CONCURRENCY.name,
    "mapreduce.task.io.sort.mb": sorting.SORT_MB.name,
    "mapreduce.task.io.sort.factor": sorting.SORT_FACTOR.name,
}


class _Shipment(NamedTuple):
    path: str
    is_archive: bool


def build(*words: str) -> mc.DAG:
    """The DAG of `hadoop jar hadoop-streaming.jar WORD...`."""
    options = Options(words)
    return build_dag(options, options.properties())


def build_dag(options: Options, properties: Properties) -> mc.DAG:
    for required in ("input", "output"):
        if not options.all(required):
            raise UsageError(f"Required argument: -{required} <name>")
    default = paths.default_filesystem(properties)
    inputs = [path for given in options.all("input") for path in paths.split_list(given)]
    output = paths.qualify(options.one("output"), default)
    for name, value in {
        "mapreduce.job.name": properties.text("mapreduce.job.name").strip() or "streamjob",
        "mapreduce.job.user.name": paths.user_name(),
        OUTPUT_DIR: paths.as_uri(output),
    }.items():
        properties.set(name, value)
        properties.text(name)
    shipments = _shipments(options, properties)
    job = describe_job(options, properties, shipments)
    splitting = _splitting(job, properties)
    sinks = {"output": _sink(output, options, properties)}
    own = [n for n in properties.unread if n in DEFINED or n.startswith(("tez.", "minicluster."))]
    dag = mc.DAG(properties.text("mapreduce.job.name"), {n: properties.text(n) for n in own})
    confs = {phase: _vertex_conf(properties, phase) for phase in (MAP, REDUCE)}
    properties.check_unread()

    # Hadoop has a task, and so a process and perhaps a part, for each split.
    confs[MAP][master.SPLIT_COUNT.name] = MAX_TASKS
    mappers = dag.vertex(
        MAP,
        MapProcessor(job),
        sources={"input": StreamingSource(inputs, default, splitting)},
        sinks=None if job.reducers else sinks,
        conf=confs[MAP],
    )
    if job.reducers:
        run = partial(call_in_task, "steps:run_reduce", job)
        reducers = dag.vertex(REDUCE, run, job.reducers, sinks=sinks, conf=confs[REDUCE])
        dag.edge(mappers, reducers, _shuffle(job))
    if shipments:
        _ship(dag, shipments)
    return dag


def _shuffle(job: Job) -> mc.ScatterGather:
    partitioner = mc.BatchPartitioner(partial(call_in_task, "keys:partitions", job.keys))
    if not job.keys.sort_by:
        return mc.ScatterGather(key="key", partitioner=partitioner)
    fields = {f"field{index}": field for index, field in enumerate(job.keys.sort_by)}
    descending = [name for name, field in fields.items() if field.reverse]
    return mc.ScatterGather(
        key=fields, sort_by="key", descending=descending, partitioner=partitioner
    )


def _splitting(job: Job, properties: Properties) -> Splitting:
    # Folders are always read with their subfolders.
    properties.flag("mapreduce.input.fileinputformat.input.dir.recursive", True)
    lines = properties.number("mapreduce.input.lineinputformat.linespermap", 1, minimum=1)
    return Splitting(
        max(1, properties.number("mapreduce.job.maps", 2)),
        properties.number("mapreduce.input.fileinputformat.split.minsize", 1),
        properties.number("mapreduce.input.fileinputformat.split.maxsize", sys.maxsize, minimum=1),
        lines if job.input_format == "n-lines" else 0,
    )


def _sink(output: str, options: Options, properties: Properties) -> mc.TextSink:
    name = "mapreduce.output.fileoutputformat.compress"
    codec = properties.text(f"{name}.codec", "org.apache.hadoop.io.compress.DefaultCodec")
    wanted = properties.flag(name, False)
    compression = choose_class(f"{name}.codec", codec, _CODECS) if wanted else None
    return mc.TextSink(output, compression=compression, empty_parts=not options.all("lazyOutput"))


def _vertex_conf(properties: Properties, phase: str) -> dict[str, Any]:
    conf = {}
    for pattern, key in _PHASE_KEYS.items():
        name = pattern.format(phase)
        # Hadoop's defaults for some of these are -1 or 0, meaning "not set".
        if (value := properties.text(name).strip()) not in ("", "-1", "0"):
            try:
                conf[key] = DEFINED[key].parse(value)
            except mc.InvalidConfig as error:
                raise mc.InvalidConfig(str(error).replace(key, name)) from None
    return conf


def _shipments(options: Options, properties: Properties) -> dict[str, _Shipment]:
    """By their names in a task's folder."""
    default = paths.default_filesystem(properties)
    cached = {
        kind: [properties.text(f"mapreduce.job.cache.{kind}")] for kind in ("files", "archives")
    }
    shipments: dict[str, _Shipment] = {}
    for lists, home, is_archive in [
        (options.all("files", "file"), paths.LOCAL, False),
        (options.all("archives"), paths.LOCAL, True),
        (options.all("cacheFile") + cached["files"], default, False),
        (options.all("cacheArchive") + cached["archives"], default, True),
    ]:
        for uri in filter(None, ",".join(lists).split(",")):
            given, _, name = unquote(uri).partition("#")
            if "\0" in given + name:
                raise mc.InvalidConfig(f"{uri} holds %00, which no file's name can. A % is %25.")
            if not (found := paths.matches(paths.qualify(given, home))):
                raise FileNotFoundError(f"File {given} does not exist")
            for entry in found:
                link, shipment = name or entry.name, _Shipment(entry.path, is_archive)
                if "/" in link or link in ("", ".", ".."):
                    raise mc.InvalidConfig(f"{uri} needs a plain file name after a #.")
                if shipments.setdefault(link, shipment) != shipment:
                    raise mc.InvalidConfig(
                        f"Both {shipments[link].path} and {entry.path} would be called {link!r} in "
                        "a task's folder. Give one another name with #NAME."
                    )
    return shipments


def _ship(dag: mc.DAG, shipments: dict[str, _Shipment]) -> None:
    """Gathers them under their names in a folder that lasts as long as `dag`."""
    scratch = tempfile.mkdtemp(prefix="minicluster-streaming-")
    weakref.finalize(dag, shutil.rmtree, scratch, ignore_errors=True)
    folder = os.path.join(scratch, SHIPPED)
    os.mkdir(folder)
    for name, (path, is_archive) in shipments.items():
        kind = next((_ARCHIVES[s] for s in _ARCHIVES if path.lower().endswith(s)), "")
        local = os.path.join(tempfile.mkdtemp(dir=scratch), os.path.basename(path))
        local += kind if is_archive and not local.lower().endswith(kind) else ""
        if os.path.isabs(path):
            os.symlink(path, local)
        else:
            copy_tree(path, local)
        # Hadoop leaves an archive of any other kind as it is.
        content = Bundles(scratch).unpacked(local) if is_archive and kind else local
        os.symlink(content, os.path.join(folder, name))
    dag.ship(folder)
