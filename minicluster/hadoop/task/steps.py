"""The processors of a Streaming job's map and reduce vertices."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from minicluster.api.config import master, testing
from minicluster.api.counters import TASK_COUNTER
from minicluster.api.errors import FatalError
from minicluster.api.processor import Context
from minicluster.fs import filesystem, text
from minicluster.fs.inputs import FileSplit
from minicluster.hadoop import paths
from minicluster.hadoop.job import SHIPPED, Command, Framing, Job, Step
from minicluster.hadoop.properties import as_environment
from minicluster.hadoop.task import keys, lines
from minicluster.hadoop.task.aggregate import aggregate
from minicluster.hadoop.task.feeder import Block
from minicluster.hadoop.task.script import Script

Batches = Iterable[pa.RecordBatch]

# Records wait for the combiner until they and the work of sorting them take this much memory.
_COMBINER_SHARE = 1 / 12
_SORTING_BYTES_PER_ROW = 16
_ROWS_PER_BLOCK = 2**17
_COMBINER_RUNS = {"never": 0, "as-needed": 1, "many": 2}


def run_map(job: Job, ctx: Context) -> None:
    source: Any = ctx.input()
    for split in source.splits:
        facts = {
            "mapreduce.map.input.file": paths.as_uri(split.path),
            "mapreduce.map.input.start": str(split.start),
            "mapreduce.map.input.length": str(split.end - split.start),
        }
        with _Task(ctx, job, is_map=True, facts=facts) as task:
            records = task.map(split, _with_progress(ctx, split, source.blocks(split)))
            records = _counted(ctx, "MAP_OUTPUT_RECORDS", records)
            if not job.reducers:
                task.save(records)
                continue
            for _ in range(_COMBINER_RUNS[ctx.conf[testing.COMBINER]]):
                records = task.combine(records)
            task.shuffle(records)


def run_reduce(job: Job, ctx: Context) -> None:
    with _Task(ctx, job, is_map=False, facts={}) as task:
        batches = ctx.input().batches()
        first = list(itertools.islice(batches, 1))
        records = itertools.chain(first, batches)
        reduced = task.reduce("reducer", job.reducer, records, job.reduce_output)
        # As in Hadoop, a reducer with no input runs, but its output is dropped.
        task.save(batch for batch in reduced if first)


class _Task(contextlib.ExitStack):
    """An attempt's folder and environment. Leaving it ends its scripts and removes the folder."""

    def __init__(self, ctx: Context, job: Job, is_map: bool, facts: Mapping[str, str]) -> None:
        super().__init__()
        self._ctx = ctx
        self._job = job
        scratch = tempfile.TemporaryDirectory(dir=ctx.work_dir, ignore_cleanup_errors=True)
        root = Path(self.enter_context(scratch))
        folder, temporary, self._side_files = root / "work", root / "tmp", root / "output"
        for each in (folder, temporary, self._side_files):
            each.mkdir()
        for shipped in Path(ctx.work_dir, SHIPPED).glob("*"):
            shipped.chmod(0o755)
            (folder / shipped.name).symlink_to(shipped)
        job_id = ctx.app_id.removeprefix("application_")
        task_id = f"{job_id}_{'m' if is_map else 'r'}_{ctx.task_index:06d}"
        properties = job.properties | {
            "mapreduce.job.id": f"job_{job_id}",
            "mapreduce.task.id": f"task_{task_id}",
            "mapreduce.task.attempt.id": f"attempt_{task_id}_{ctx.attempt}",
            "mapreduce.task.partition": str(ctx.task_index),
            "mapreduce.task.ismap": str(is_map).lower(),
            "mapreduce.task.output.dir": f"file:{self._side_files}",
            **({"mapreduce.job.maps": str(ctx.parallelism)} if is_map else {}),
            **facts,
        }
        own = job.map_env if is_map else job.reduce_env
        self._env = {**ctx.env, **as_environment(properties), "TMPDIR": str(temporary), **own}
        self._env["PWD"] = str(folder)

    def map(self, split: FileSplit, blocks: Iterator[bytes]) -> Batches:
        job = self._job
        is_key_value = job.input_format == "key-value"
        if is_key_value:
            records: Batches = (lines.to_records(block, job.input_framing) for block in blocks)
        else:
            records = _keyed_by_offset(split, blocks)
        fed: Iterable[Block]
        if job.mapper_gets_key:
            fed = (lines.to_block(job.map_input_separator, *batch.columns) for batch in records)
        elif is_key_value:
            fed = (lines.to_block(b"\n", batch["value"]) for batch in records)
        else:
            fed = map(lines.with_lf_ends, blocks)
        if isinstance(job.mapper, tuple):
            return self._pipe("mapper", job.mapper, fed, job.map_output)
        return (
            records if is_key_value else (lines.to_records(bytes(b), job.map_output) for b in fed)
        )

    def combine(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        job, ctx = self._job, self._ctx
        if job.combiner == "identity":
            yield from batches
            return
        limit = ctx.conf[master.TASK_MEMORY_MB] * 2**20 * _COMBINER_SHARE
        batches = iter(batches)
        while held := _take(batches, limit):
            ordered = keys.in_key_order(job.keys, pa.Table.from_batches(held))
            held.clear()
            ctx.counter(TASK_COUNTER, "COMBINE_INPUT_RECORDS").increment(len(ordered))
            blocks = pa.Table.from_batches([ordered]).to_batches(_ROWS_PER_BLOCK)
            combined = self.reduce("combiner", job.combiner, blocks, job.combine_output)
            yield from _counted(ctx, "COMBINE_OUTPUT_RECORDS", combined)
            del ordered, blocks

    def reduce(self, role: str, step: Step, batches: Batches, framing: Framing) -> Batches:
        if step == "aggregate":
            return aggregate(batches, final=role == "reducer")
        if step == "identity":
            return batches
        separator = self._job.reduce_input_separator
        blocks = (lines.to_block(separator, batch["key"], batch["value"]) for batch in batches)
        return self._pipe(role, step, blocks, framing)

    def shuffle(self, batches: Batches) -> None:
        for batch in batches:
            columns = {"key": batch["key"], "value": batch["value"]}
            columns |= keys.sort_columns(self._job.keys, batch["key"])
            self._ctx.output().write_batch(pa.record_batch(columns))

    def save(self, batches: Batches) -> None:
        for batch in batches:
            line = lines.join(self._job.output_separator, batch["key"], batch["value"])
            if not self._job.trailing_separator:
                line = pc.if_else(pc.equal(batch["value"], lines.scalar(b"")), batch["key"], line)
            self._ctx.output().write_batch(pa.record_batch({"line": line}))

    def _pipe(
        self, role: str, command: Command, blocks: Iterable[Block], framing: Framing
    ) -> Iterator[pa.RecordBatch]:
        output = Script(self._ctx, self._job, role, command, self._env).run(blocks)
        self.callback(output.close)
        for block in output:
            yield lines.to_records(block, framing)
        if side_files := os.listdir(self._side_files):
            raise FatalError(
                f"The {role} put {side_files[0]} in $mapreduce_task_output_dir, but only part "
                "files are committed. Write it to a path of its own."
            )


def _counted(ctx: Context, counter: str, batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        ctx.counter(TASK_COUNTER, counter).increment(len(batch))
        yield batch


def _take(batches: Iterator[pa.RecordBatch], limit_bytes: float) -> list[pa.RecordBatch]:
    taken = []
    for batch in batches:
        taken.append(batch)
        limit_bytes -= batch.nbytes + _SORTING_BYTES_PER_ROW * len(batch)
        if limit_bytes <= 0:
            break
    return taken


def _with_progress(ctx: Context, split: FileSplit, blocks: Iterator[bytes]) -> Iterator[bytes]:
    read_bytes = 0
    for block in blocks:
        yield block
        read_bytes += len(block)
        if not text.compression_of(split.path):
            ctx.progress(min(1, read_bytes / (split.end - split.start)))


def _keyed_by_offset(split: FileSplit, blocks: Iterator[bytes]) -> Iterator[pa.RecordBatch]:
    with filesystem(split.path).open(split.path) as file:
        # The source drops a BOM, which takes up room in the file all the same.
        bom_bytes = len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8)
        offset = text.line_start(file, split.start) or bom_bytes
    for block in blocks:
        yield lines.keyed_by_offset(block, offset)
        offset += len(block)
