"""gRPC channels and servers, with the options that a loopback cluster needs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import grpc

MAX_MESSAGE_BYTES = 64 * 2**20

_LIMITS = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
]
CHANNEL_OPTIONS = [
    *_LIMITS,
    # gRPC would send even loopback traffic to $http_proxy.
    ("grpc.enable_http_proxy", 0),
    # Otherwise a new channel inherits an old one's backoff, of up to seconds.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
    ("grpc.enable_retries", 0),
]
SERVER_OPTIONS = [
    *_LIMITS,
    # Otherwise two clusters can bind one port and get each other's calls.
    ("grpc.so_reuseport", 0),
]


def target(address: str) -> str:
    """The gRPC target for "host:port". The scheme spares a DNS lookup."""
    return f"ipv4:{address}"


def connect(address: str) -> grpc.Channel:
    return grpc.insecure_channel(target(address), options=CHANNEL_OPTIONS)


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    """The metadata that a call carries its token in."""
    return (("authorization", f"Bearer {token}"),)


def token_of(metadata: Iterable[tuple[str, Any]] | None) -> str:
    return str(dict(metadata or ()).get("authorization", "")).removeprefix("Bearer ")
