"""Show an error as its reader needs it: from their own code down."""

from __future__ import annotations

import traceback
from types import FrameType

from minicluster.api.errors import MiniClusterError

_OUR_PACKAGES = ("am.", "task_runtime.", "shuffle_handler.", "minicluster.")
_MAX_CHARACTERS = 20_000


def explain(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and is_ours(frames.tb_frame):
        frames = frames.tb_next
    # With no frame of the user's, our own words are enough. For anything else we may be at fault.
    if frames is None and not isinstance(error, MiniClusterError | OSError):
        frames = error.__traceback__
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[: _MAX_CHARACTERS // 2]}\n[...]\n{text[-_MAX_CHARACTERS // 2 :]}"
    # Protobuf refuses the lone surrogates that undecodable file names bring.
    return text.encode(errors="backslashreplace").decode()


def is_ours(frame: FrameType) -> bool:
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith(_OUR_PACKAGES) and not module.startswith("minicluster.examples.")
