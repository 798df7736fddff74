"""Check the arguments that several parts of a DAG take. Each raises InvalidDAG."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from minicluster.api.errors import InvalidDAG

if TYPE_CHECKING:
    import pyarrow as pa

PathArgument: TypeAlias = "str | os.PathLike[str]"
SchemaArgument: TypeAlias = "pa.Schema | Mapping[str, Any] | None"


def path_text(path: PathArgument) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InvalidDAG(f"{path!r} is not a path. Give a str or a pathlib.Path.")
    return os.fspath(path)


def is_text(string: str) -> bool:
    """File names and arguments that are not UTF-8 bring surrogates, which no message can hold."""
    return string.encode(errors="replace").decode() == string


def arrow_schema(schema: SchemaArgument) -> pa.Schema | None:
    """Takes an Arrow schema, or names mapped to Arrow types, type names or Python types."""
    if schema is None:
        return None
    import datetime

    import pyarrow as pa

    names: dict[type, str] = {int: "int64", float: "double", str: "string", bool: "bool"}
    names |= {bytes: "binary", datetime.date: "date32", datetime.datetime: "timestamp[us]"}
    try:
        if isinstance(schema, Mapping):
            return pa.schema([(name, names.get(kind, kind)) for name, kind in schema.items()])
        return pa.schema(schema)
    except (TypeError, ValueError) as error:
        raise InvalidDAG(
            f"{schema!r} is not a schema ({error}). Give a pyarrow schema, or a dict such as "
            "{'id': 'int64', 'name': str}."
        ) from None


def checked_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InvalidDAG(f"{name} must be True or False, not {value!r}.")
    return value


def checked_delimiter(delimiter: str) -> str:
    is_one_byte = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
    if not is_one_byte or delimiter in '"\r\n\0':
        raise InvalidDAG(
            f"delimiter must be one ASCII character, such as ';' or '\\t', not {delimiter!r}."
        )
    return delimiter


def codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise InvalidDAG(
            f"{encoding!r} is not a text encoding. Use a name such as 'cp1252' or 'utf-16'."
        ) from None
    # A BOM is dropped in any case.
    return codecs.lookup(encoding).name.removesuffix("-sig")
