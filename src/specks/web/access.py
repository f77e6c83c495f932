"""Access control. A page serves this machine or holders of its token, and never another site."""

import secrets
import time
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from specks.addresses import is_loopback

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_A_YEAR_S = 365 * 86400


def _cookie(request: Request) -> str:
    return f"specks-{request.url.port or 80}"  # a browser shares cookies between ports


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    if request.method in ("GET", "HEAD"):
        is_link = request.url.path == "/" and headers.get("sec-fetch-dest") == "document"
        return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
    own = headers.get("host")
    return "origin" in headers and headers["origin"].partition("://")[2] != own


def _refusal(request: Request, token: str | None) -> Response | None:
    if _is_from_another_site(request):
        return PlainTextResponse("Other sites cannot use this page.", 403)
    if token is None:
        # Another name would be a site that has pointed its own at this machine.
        is_local = is_loopback(request.url.hostname or "")
        return None if is_local else PlainTextResponse("Open this page as localhost.", 403)
    in_address = request.query_params.get("token")
    typed = request.url.query.partition("token=")[2]
    if secrets.compare_digest(unquote(typed).encode(), token.encode()):
        in_address = token  # It was typed as it is, so a + is no space and a & ends nothing.
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    offered = quote(in_address or bearer, "") or request.cookies.get(_cookie(request), "")
    if not secrets.compare_digest(offered.encode(), quote(token, "").encode()):
        return PlainTextResponse("Add ?token=... to the address.", 401)
    if in_address and request.url.path == "/":  # so that it does not stay on the screen
        response = RedirectResponse("/", 303)
        response.set_cookie(_cookie(request), offered, _A_YEAR_S, httponly=True, samesite="lax")
        return response
    return None


def gate(app: ASGIApp, token: str | None) -> ASGIApp:
    """FastAPI's own kind of middleware would end a broken download as if it were whole."""

    async def gated(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                clock = {"Specks-Time": f"{time.time():.3f}"}
                headers = MutableHeaders(scope=message)
                for name, value in (_HEADERS | clock).items():
                    headers.setdefault(name, value)  # A report brings a policy of its own.
            await send(message)

        await (_refusal(Request(scope), token) or app)(scope, receive, send_with_headers)

    return gated
