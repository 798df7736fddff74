"""A job's Hadoop properties: their old names, their types, and which of them nothing has read."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from typing import TypeVar

from minicluster.api.errors import InvalidConfig

T = TypeVar("T")

OLD_NAMES = {
    "dfs.block.size": "dfs.blocksize",
    "fs.default.name": "fs.defaultFS",
    "io.sort.factor": "mapreduce.task.io.sort.factor",
    "io.sort.mb": "mapreduce.task.io.sort.mb",
    "key.value.separator.in.input.line": (
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    ),
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.cache.archives": "mapreduce.job.cache.archives",
    "mapred.cache.files": "mapreduce.job.cache.files",
    "mapred.compress.map.output": "mapreduce.map.output.compress",
    "mapred.input.dir": "mapreduce.input.fileinputformat.inputdir",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
    "mapred.map.child.env": "mapreduce.map.env",
    "mapred.map.max.attempts": "mapreduce.map.maxattempts",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.max.map.failures.percent": "mapreduce.map.failures.maxpercent",
    "mapred.max.reduce.failures.percent": "mapreduce.reduce.failures.maxpercent",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.reduce.child.env": "mapreduce.reduce.env",
    "mapred.reduce.max.attempts": "mapreduce.reduce.maxattempts",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.tip.id": "mapreduce.task.id",
    "mapred.work.output.dir": "mapreduce.task.output.dir",
}
# Unread properties of these kinds would change a job's output, so it does not run without them.
_DECISIVE = re.compile(
    r"stream\..*|textinputformat\..*|io\.(serializations|compression\.codecs)"
    r"|mapred(uce)?\.(.*\.)?(class|skip|pathFilter|fieldsel|aggregate|basename|marksuccessfuljobs)"
    r"(\..*)?|aggregate\.max\.num\.unique\.values"
)
_HADOOPS_OWN = ("mapreduce.", "mapred.", "yarn.", "dfs.", "fs.", "io.", "hadoop.")


class Properties:
    """Values as they were typed, under their current names."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self._read: set[str] = set()

    def set(self, name: str, value: str) -> None:
        self.values[OLD_NAMES.get(name, name)] = value

    def text(self, name: str, default: str = "") -> str:
        self._read.add(name)
        return self.values.get(name, default)

    def number(self, name: str, default: int, minimum: int = 0) -> int:
        text = self.text(name, str(default))
        if not re.fullmatch(r"\s*[-+]?\d{1,19}\s*", text) or int(text) < minimum:
            raise InvalidConfig(f"{name} must be a whole number from {minimum} up, not {text!r}.")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        text = self.text(name, str(default))
        if text.strip().lower() not in ("true", "false"):
            raise InvalidConfig(f"{name} must be true or false, not {text!r}.")
        return text.strip().lower() == "true"

    def separator(self, name: str) -> bytes:
        text = self.text(name, "\t")
        if not text or "\n" in text or "\r" in text:
            raise InvalidConfig(f"{name} cannot be empty or hold a line end, as {text!r} does.")
        return os.fsencode(text)

    @property
    def unread(self) -> list[str]:
        return [name for name in self.values if name not in self._read]

    def check_unread(self) -> None:
        """Properties that are not Hadoop's are the job's own, for its scripts' environment."""
        for name in filter(_DECISIVE.fullmatch, self.unread):
            raise InvalidConfig(
                f"The property {name}={self.values[name]} is not supported, and the job's output "
                "would differ without it. Remove it."
            )
        for name in self.unread:
            if name.startswith(_HADOOPS_OWN):
                warnings.warn(f"{name} tunes Hadoop, and has no effect here.", stacklevel=1)


def choose_class(option: str, given: str, choices: Mapping[str, T]) -> T:
    """The stand-in for one of Hadoop's own classes, which is named with or without its package."""
    package, _, name = given.strip().rpartition(".")
    if name in choices and (not package or package.startswith("org.apache.hadoop.")):
        return choices[name]
    raise InvalidConfig(
        f"{option} names the Java class {given}, and minicluster runs no Java. "
        f"Built in: {', '.join(choices)}."
    )


def as_environment(values: Mapping[str, str]) -> dict[str, str]:
    """Each property under its current and its old name, with `_` for all but letters and digits."""
    old = {old: values[new] for old, new in OLD_NAMES.items() if new in values}
    return {re.sub("[^A-Za-z0-9]", "_", name): value for name, value in {**values, **old}.items()}
