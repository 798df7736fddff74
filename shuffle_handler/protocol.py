"""What a fetcher and a shuffle handler agree on: names of files, requests and replies.

`POST /apps/<app>/dags/<n>` carries a Request as JSON. The reply is one ENTRY for each output
asked for, then each one's bytes in turn: its blocks or, if it is damaged, the reason.
"""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from minicluster.api.config import shuffle
from shuffle_handler.blocks import Bytes
from shuffle_handler.index import KeyRange

SERVICE = "shuffle"
DATA, INDEX = ".data", ".index"
# The index's salt; the bytes' offset in the data file, or FAILED; their length.
ENTRY = struct.Struct("<QqQ")
FAILED = -1
# An ENTRY's fields, and its bytes unless they have yet to be read.
Found = tuple[int, int, int, Bytes | None]
_OUTPUT_ID = re.compile(r"[0-9]{1,10}(?:_[0-9]{1,10}){4}")
_MAX_OUTPUTS = int(shuffle.OUTPUTS_PER_REQUEST.maximum or 0)


def output_id(epoch: int, vertex: int, edge: int, task: int, attempt: int) -> str:
    return f"{epoch}_{vertex}_{edge}_{task}_{attempt}"


def dag_folder(local_dir: str, dag: int) -> str:
    """An output's files are here, named by its id and DATA or INDEX."""
    return f"{local_dir}/dag-{dag}"


class Request(NamedTuple):
    outputs: Sequence[str]
    partitions: range
    keys: KeyRange | None = None

    def to_json(self) -> bytes:
        keys = self.keys and [key if key is None else key.hex() for key in self.keys]
        partitions = [self.partitions.start, self.partitions.stop]
        fields = {"outputs": self.outputs, "partitions": partitions, "keys": keys}
        return json.dumps(fields).encode()

    @classmethod
    def from_json(cls, body: bytes) -> Request:
        """Raises ValueError unless every id is one that `output_id` could have made."""
        try:
            fields = json.loads(body)
            outputs, partitions, keys = fields["outputs"], fields["partitions"], fields.get("keys")
            start, stop = partitions
            partitions = range(start, stop)
            if keys is not None:
                keys = KeyRange(*(key if key is None else bytes.fromhex(key) for key in keys))
            ids_are_valid = isinstance(outputs, list) and all(map(_OUTPUT_ID.fullmatch, outputs))
        except (ValueError, TypeError, KeyError, RecursionError):
            raise ValueError("The body must be JSON with outputs and partitions.") from None
        if not ids_are_valid or len(outputs) > _MAX_OUTPUTS:
            raise ValueError(f"outputs must be a list of at most {_MAX_OUTPUTS} output ids.")
        if not 0 <= start < stop < 2**32:
            raise ValueError("partitions must be [first, last + 1].")
        if keys is not None and len(partitions) != 1:
            raise ValueError("keys can select from one partition only.")
        return cls(outputs, partitions, keys)
