"""Calls to a node's shuffle handler other than fetching. They block, and raise OSError."""

from __future__ import annotations

import contextlib
import functools
import json
import socket
from urllib.parse import urlsplit

from minicluster.rpc import tls, tokens

_TIMEOUT_SECONDS = 10


@functools.lru_cache(maxsize=256)
def authorization(app_secret: str) -> str:
    """The value of the Authorization header."""
    return "Bearer " + tokens.issue(app_secret, tokens.SHUFFLE)


def dag_path(app_id: str, dag: int) -> str:
    return f"/apps/{app_id}/dags/{dag}"


def connect(url: str, identity: str, timeout_s: float) -> socket.socket:
    """`identity` is the cluster's, for TLS."""
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port or 80), timeout_s)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not identity:
        return connection
    return tls.client_context(identity).wrap_socket(connection, server_hostname=tls.SERVER_NAME)


def delete_dag(url: str, app_id: str, secret: str, dag: int, identity: str = "") -> None:
    """Remove what a finished DAG left on the node. `secret` is the application's."""
    _call("DELETE", url, dag_path(app_id, dag), secret, identity)


def bytes_served(url: str, app_id: str, secret: str, identity: str = "") -> int:
    """The bytes of blocks that the node has served to a running application."""
    return int(json.loads(_call("GET", url, f"/apps/{app_id}", secret, identity))["bytes_served"])


def _call(method: str, url: str, path: str, secret: str, identity: str) -> bytes:
    import http.client  # Unlike urllib, it never goes through a proxy.

    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.sock = connect(url, identity, _TIMEOUT_SECONDS)
    with contextlib.closing(connection):
        try:
            connection.request(method, path, headers={"Authorization": authorization(secret)})
            response = connection.getresponse()
            body = response.read()
        except http.client.HTTPException as error:
            raise ConnectionError(f"The shuffle handler at {url} broke off: {error!r}") from None
    if response.status >= 300:
        reason = body.decode(errors="replace")
        raise ConnectionError(f"The shuffle handler at {url} said {response.status}: {reason}")
    return body
