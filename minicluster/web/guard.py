"""Who is answered: whoever has the token, or a browser that was let in with it.

A browser sends its cookies to every port of a host, and a link ends up in a command line. So
neither holds the token: a link has a ticket that works once, and the cookie opens only these pages.
"""

from __future__ import annotations

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from minicluster.rpc import tokens
from minicluster.web.tickets import Tickets

# Any port, so that a forwarded one works. Another name would be someone else's, rebound to us.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_COOKIE_LIFE_S = 24 * 3600
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NEEDS_TOKEN = (
    "This needs the cluster's token, and a link from `minicluster ui` works only once.\n"
    "Run `minicluster ui` for a new link, or send `Authorization: Bearer $(minicluster token)`.\n"
)


def protect(app: web.Application, token: str, port: int) -> None:
    tickets = Tickets(token)
    cookie_name, cookie = f"minicluster-{port}", tokens.issue(token, "web")

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host):
            raise web.HTTPForbidden(text="Only 127.0.0.1 and localhost are served.\n")
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="Requests from other sites are refused.\n")
        is_known = tokens.same(cookie, request.cookies.get(cookie_name, "")) or tokens.same(
            f"Bearer {token}", request.headers.get("Authorization", "")
        )
        given = request.query.get("token") if request.path == "/" else None
        if given is not None and (tickets.redeem(given) or tokens.same(token, given) or is_known):
            welcome = web.Response(status=303, headers={"Location": "/"})
            welcome.set_cookie(
                cookie_name, cookie, max_age=_COOKIE_LIFE_S, httponly=True, samesite="Lax"
            )
            return welcome
        if not is_known:
            raise web.HTTPUnauthorized(text=_NEEDS_TOKEN, headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    app.middlewares.insert(0, admit)
    app.on_response_prepare.append(add_headers)
