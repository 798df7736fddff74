"""What the tasks of a Streaming job need to know, worked out from its options and properties."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from minicluster.api.errors import InvalidConfig
from minicluster.api.loading import load
from minicluster.api.processor import Context, Processor
from minicluster.hadoop.keyfields import KeyField, parse_key_fields
from minicluster.hadoop.options import Options
from minicluster.hadoop.properties import Properties, choose_class

# The folder among a DAG's shipped files that holds what `-files` and `-archives` name.
SHIPPED = "job-files"

Command = tuple[str, ...]
Step = Command | Literal["identity", "aggregate"]
InputFormat = Literal["text", "key-value", "n-lines"]

_JAVA_CLASS = re.compile(r"(?:[a-z]\w*\.)+[A-Z]\w\w[\w$]*")
_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^ '"]+)""")
_INPUT_FORMATS: dict[str, InputFormat] = {
    "TextInputFormat": "text",
    "KeyValueTextInputFormat": "key-value",
    "NLineInputFormat": "n-lines",
}
_REDUCERS: dict[str, Step] = {
    "IdentityReducer": "identity",
    "ValueAggregatorReducer": "aggregate",
}
_COMBINERS: dict[str, Step] = {
    "IdentityReducer": "identity",
    "ValueAggregatorCombiner": "aggregate",
}


class Framing(NamedTuple):
    """A line's key ends at its `key_fields`-th separator."""

    separator: bytes
    key_fields: int = 1


class KeyRules(NamedTuple):
    separator: bytes  # Between the fields of a key.
    partition_by: tuple[KeyField, ...] | None  # None for the default partitioner.
    sort_by: tuple[KeyField, ...]


@dataclass(frozen=True)
class Job:
    mapper: Step
    combiner: Step
    reducer: Step
    reducers: int
    input_format: InputFormat
    input_framing: Framing
    mapper_gets_key: bool
    map_input_separator: bytes
    map_output: Framing
    reduce_input_separator: bytes
    reduce_output: Framing
    output_separator: bytes
    trailing_separator: bool  # After a key whose value is empty.
    keys: KeyRules
    exit_code_matters: bool
    timeout_s: float  # 0 for none.
    reporter_prefix: bytes
    properties: dict[str, str]  # For the scripts' environment.
    map_env: dict[str, str]
    reduce_env: dict[str, str]

    @property
    def combine_output(self) -> Framing:
        """A combiner speaks as a reducer does, but must keep the keys that it was given whole."""
        passes_keys = self.map_output.separator == self.reduce_input_separator
        return self.map_output if passes_keys else self.reduce_output


def call_in_task(target: str, *arguments: Any) -> Any:
    """Calls "module:function" of `task`. By name, to keep NumPy and Arrow out of the client."""
    return load(f"minicluster.hadoop.task.{target}")(*arguments)


class MapProcessor(Processor):
    def __init__(self, job: Job) -> None:
        self.runs_a_combiner = job.combiner != "identity" and job.reducers > 0  # For `verify`.
        self._job = job

    def run(self, ctx: Context) -> None:
        call_in_task("steps:run_map", self._job, ctx)


def describe_job(options: Options, properties: Properties, shipped: Collection[str]) -> Job:
    if options.one("io", "text") != "text":
        raise InvalidConfig(f"-io {options.one('io')} is not supported. Use lines of text.")
    choose_class(
        "-outputformat", options.one("outputformat", "TextOutputFormat"), {"TextOutputFormat": None}
    )
    input_format = choose_class(
        "-inputformat", options.one("inputformat", "TextInputFormat"), _INPUT_FORMATS
    )
    if options.one("numReduceTasks"):
        properties.set("mapreduce.job.reduces", options.one("numReduceTasks"))
    if options.one("reducer") == "NONE":
        properties.set("mapreduce.job.reduces", "0")
    reducers = properties.number("mapreduce.job.reduces", 1)
    properties.set("mapreduce.job.reduces", str(reducers))

    reducer: Step = "aggregate"
    combiner = _step(options, "combiner", _COMBINERS, shipped)
    if options.one("reducer").lower() == "aggregate":
        combiner = "aggregate"
    else:
        reducer = _step(options, "reducer", _REDUCERS, shipped)
    input_separator = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    output_separator = properties.text("mapreduce.output.textoutputformat.separator", "\t")
    value_limit = properties.number("stream.jobconf.truncate.limit", -1, minimum=-1)
    return Job(
        mapper=_step(options, "mapper", {"IdentityMapper": "identity"}, shipped),
        combiner=combiner,
        reducer=reducer,
        reducers=reducers,
        input_format=input_format,
        input_framing=Framing(properties.separator(input_separator)[:1]),
        mapper_gets_key=not properties.flag("stream.map.input.ignoreKey", input_format == "text"),
        map_input_separator=properties.separator("stream.map.input.field.separator"),
        map_output=_framing(properties, "map"),
        reduce_input_separator=properties.separator("stream.reduce.input.field.separator"),
        reduce_output=_framing(properties, "reduce"),
        output_separator=os.fsencode(output_separator),
        trailing_separator=properties.flag("minicluster.streaming.trailing-separator", True),
        keys=_key_rules(options, properties),
        exit_code_matters=properties.flag("stream.non.zero.exit.is.failure", True),
        timeout_s=properties.number("mapreduce.task.timeout", 600_000) / 1000,
        reporter_prefix=os.fsencode(properties.text("stream.stderr.reporter.prefix", "reporter:")),
        properties={
            name: value if value_limit < 0 else value[:value_limit]
            for name, value in properties.values.items()
        },
        map_env=_environment(options, properties, "map"),
        reduce_env=_environment(options, properties, "reduce"),
    )


def split_command(text: str) -> Command:
    """As Hadoop does: at spaces and at quotes, with no escapes and no empty words."""
    return tuple(word for parts in _WORD.findall(text) if (word := "".join(parts)))


def _step(
    options: Options, option: str, classes: dict[str, Step], shipped: Collection[str]
) -> Step:
    given = options.one(option).strip()
    if not given:
        return "identity"
    if _JAVA_CLASS.fullmatch(given) and given not in shipped:
        return choose_class(f"-{option}", given, classes)
    if not (command := split_command(given)):
        raise InvalidConfig(f"-{option} needs a command, not {given!r}.")
    return command


def _framing(properties: Properties, phase: str) -> Framing:
    for direction in ("input", "output"):
        name = f"stream.{phase}.{direction}"
        if (given := properties.text(name, "text")) != "text":
            raise InvalidConfig(f"{name}={given} is not supported. Use lines of text.")
    return Framing(
        properties.separator(f"stream.{phase}.output.field.separator"),
        properties.number(f"stream.num.{phase}.output.key.fields", 1, minimum=1),
    )


def _key_rules(options: Options, properties: Properties) -> KeyRules:
    """Options without their class do nothing in Hadoop either, and are left to be warned about."""

    def fields(name: str) -> tuple[KeyField, ...]:
        return parse_key_fields(name, properties.text(name))

    partition_by, sort_by = None, tuple[KeyField, ...]()
    partitioner = options.one("partitioner") or properties.text("mapred.partitioner.class")
    classes = {"HashPartitioner": False, "KeyFieldBasedPartitioner": True}
    if partitioner and choose_class("-partitioner", partitioner, classes):
        leading = properties.number("num.key.fields.for.partition", 0)
        partition_by = fields("mapreduce.partition.keypartitioner.options")
        if leading:
            partition_by = (KeyField(last_field=leading),)
    name = "mapreduce.job.output.key.comparator.class"
    if comparator := properties.text(name):
        choose_class(name, comparator, {"KeyFieldBasedComparator": None})
        sort_by = fields("mapreduce.partition.keycomparator.options")
    separator = properties.separator("mapreduce.map.output.key.field.separator")
    return KeyRules(separator, partition_by, sort_by)


def _environment(options: Options, properties: Properties, phase: str) -> dict[str, str]:
    listed = properties.text(f"mapreduce.{phase}.env", properties.text("mapred.child.env"))
    pairs = (item.strip().partition("=") for item in listed.split(",") if "=" in item)
    return {name: value for name, _, value in pairs} | dict(options.assignments("cmdenv"))
