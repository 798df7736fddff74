"""The events that tasks and vertex managers send each other."""

from __future__ import annotations

import cloudpickle

from minicluster.api.errors import FatalError

MAX_EVENT_BYTES = 4 * 2**20


def encode_event(event: object) -> bytes:
    payload: bytes = cloudpickle.dumps(event)
    if len(payload) > MAX_EVENT_BYTES:
        raise FatalError(
            f"An event of {len(payload):,} bytes is over the limit of {MAX_EVENT_BYTES:,}. "
            "Send bulk data along an edge."
        )
    return payload
