"""What every request must pass, and the headers of every response."""

import base64
import binascii
import hmac
import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from poolstream.views.pages.shell import LINKED_POLICY

_LONGEST_ADDRESS = 4096
_HOST = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[^:]+?)\.?)(?::\d*)?")
_HEADERS = {
    "Content-Security-Policy": LINKED_POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


def host_name(host: str) -> str:
    """Return the name or the address in a Host header, without its port."""
    match = _HOST.fullmatch(host.lower())
    return (match["v6"] or match["name"]) if match else host.lower()


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def _refusal(status: int, detail: str, **headers: str) -> Response:
    return JSONResponse({"detail": detail}, status, {name.replace("_", "-"): text for name, text in headers.items()})


class Guard:
    """The check of Host keeps a page on another site from reading ours under a name of its own."""

    def __init__(self, app: ASGIApp, hosts: Iterable[str], password: str | None) -> None:
        self._app = app
        self._hosts = set(map(host_name, hosts))
        self._password = password

    def _has_password(self, headers: Headers) -> bool:
        if self._password is None:
            return True
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        try:
            _, _, given = base64.b64decode(encoded).partition(b":")
        except (binascii.Error, ValueError):
            return False
        return scheme.lower() == "basic" and hmac.compare_digest(given, self._password.encode())

    def _objection(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = host_name(headers.get("host", ""))
        if not (is_loopback(host) or host in self._hosts):
            return _refusal(400, "this server does not go by that name; add it to `hosts` in [serve]")
        if not self._has_password(headers):
            challenge = 'Basic realm="poolstream", charset="UTF-8"'
            return _refusal(401, "give the site's password, with any user name", WWW_Authenticate=challenge)
        if scope["method"] not in ("GET", "HEAD"):
            return _refusal(405, "this server only reads", Allow="GET, HEAD", Connection="close")
        if len(scope["raw_path"]) + len(scope["query_string"]) > _LONGEST_ADDRESS:
            return _refusal(414, f"an address may have {_LONGEST_ADDRESS} characters at most")
        if headers.get("content-length", "0") != "0" or "transfer-encoding" in headers:
            return _refusal(413, "a request may have no body", Connection="close")
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return _refusal(400, "an address may hold no NUL character")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        responder = self._objection(scope) or self._app
        await responder(scope, receive, send_with_headers)
