"""Links that let one browser in. Whoever has the token can make one, without asking the server."""

from __future__ import annotations

import os
import time

from minicluster.rpc import tokens

_LIFE_S = 15 * 60
_PREFIX = "ticket-"


def link(web_url: str, token: str, app_id: str | None = None) -> str:
    subject = f"{_PREFIX}{int(time.time()) + _LIFE_S}-{os.urandom(4).hex()}"
    place = f"#/app/{app_id}" if app_id else ""
    return f"{web_url}/?token={tokens.issue(token, subject)}{place}"


class Tickets:
    def __init__(self, token: str) -> None:
        self._token = token
        self._used: set[str] = set()

    def redeem(self, ticket: str) -> bool:
        is_ticket = ticket.startswith(_PREFIX) and tokens.is_valid(self._token, ticket)
        if not is_ticket or ticket in self._used or int(ticket.split("-")[1]) < time.time():
            return False
        self._used.add(ticket)
        return True
