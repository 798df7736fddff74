"""A call to the supervisor's port: one line of JSON out, and one back."""

from __future__ import annotations

import json
import socket
from collections.abc import Mapping
from typing import Any

from minicluster.api.errors import ClusterUnreachable, Refused
from minicluster.rpc import tokens

# The one command that an application may give, with a token of its own.
INJECT = "inject"


def injection_token(app_id: str, app_secret: str) -> str:
    return tokens.issue(app_secret, app_id)


def call(
    address: str, token: str, command: str, arguments: Mapping[str, Any], timeout: float | None
) -> Any:
    """Raises Refused, or ClusterUnreachable from the socket's error."""
    host, _, port = address.rpartition(":")
    request = {"token": token, "command": command, "arguments": arguments}
    try:
        with (
            socket.create_connection((host, int(port)), timeout) as connection,
            connection.makefile() as answers,
        ):
            connection.sendall(json.dumps(request).encode() + b"\n")
            answer = json.loads(answers.readline())
    except (OSError, ValueError) as error:
        raise ClusterUnreachable(
            f"The cluster's supervisor does not answer at {address}."
        ) from error
    if "error" in answer:
        raise Refused(answer["error"])
    return answer["result"]
