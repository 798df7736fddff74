"""Tokens, all derived from the cluster's, so that no process has to store another's.

cluster token -> application secret -> the tokens of its master, containers, client and shuffle
"""

from __future__ import annotations

import hmac
import os

# Subjects of an application's secret. A master's is "master/<app id>/<epoch>", and a
# container's "container/<epoch>/<container id>".
CLIENT = "client"
SHUFFLE = "shuffle"


def new_secret() -> str:
    return os.urandom(32).hex()


def _sign(secret: str, text: str) -> str:
    return hmac.digest(secret.encode(), text.encode(errors="replace"), "sha256").hex()


def application_secret(cluster_token: str, app_id: str) -> str:
    return _sign(cluster_token, f"secret of {app_id}")


def issue(secret: str, subject: str) -> str:
    return f"{subject}:{_sign(secret, f'token of {subject}')}"


def same(expected: str, given: str) -> bool:
    return hmac.compare_digest(expected.encode(), given.encode(errors="replace"))


def claimed_subject(token: str) -> str:
    """Who the token says it is for. Believe it only after `is_valid`."""
    return token.rpartition(":")[0]


def is_valid(secret: str, token: str) -> bool:
    return same(issue(secret, claimed_subject(token)), token)


def for_file_system(app_id: str, app_secret: str) -> str:
    return issue(app_secret, f"dfs/{app_id}")


def master_subject(app_id: str, epoch: int) -> str:
    return f"master/{app_id}/{epoch}"


def container_subject(epoch: int, container: str) -> str:
    return f"container/{epoch}/{container}"
