"""HTTP as the sinks use it."""

import ssl
import time
from email.utils import parsedate_to_datetime

import httpx

from poolstream.core.config_values import Tls
from poolstream.sinks.sink import TooLarge, TryLater

_HINTS = {401: "check the credentials", 403: "check the user's rights", 404: "check the endpoint"}


def client(
    url: str, tls: Tls, timeout: float, headers: dict[str, str], auth: tuple[str, str] | None = None
) -> httpx.Client:
    """It follows no redirect: that would turn a POST into a GET that succeeds, and carry credentials elsewhere."""
    # The system's certificates are slow to load. Where none is needed, the context trusts nobody.
    is_plain = url.startswith("http://") and not (tls.ca_file or tls.cert_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else tls.context()
    return httpx.Client(verify=context, timeout=timeout, headers={"user-agent": "poolstream"} | headers, auth=auth)


def _retry_after(reply: httpx.Response) -> float | None:
    text = reply.headers.get("retry-after", "").strip()
    try:
        return int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return None


def try_later(reply: httpx.Response, detail: str) -> TryLater:
    """Describe a reply that is not the one hoped for, with the pause that it asks for."""
    hint = _HINTS.get(reply.status_code)
    if reply.is_redirect:
        hint = f"it redirects to {reply.headers['location'].partition('?')[0]}; check the endpoint"
    status = f"HTTP {reply.status_code} {reply.reason_phrase}".strip()
    one_line = " ".join(detail.split())[:300]
    problem = ": ".join(part for part in (status, one_line, hint) if part)
    return TryLater(problem, _retry_after(reply))


def _break_reference_cycle(reply: httpx.Response) -> None:
    """Let a request's body be freed at once.

    A reply and its spent stream refer to each other. That would keep each request's megabytes in memory until the
    next garbage collection, and those are rare in this program.
    """
    reply.stream = httpx.ByteStream(b"")


def request(session: httpx.Client, method: str, url: str, body: bytes, content_type: str) -> httpx.Response:
    """Return the reply, whatever its status. Raise TryLater if there is none, and TooLarge for a 413."""
    try:
        reply = session.request(method, url, content=body, headers={"content-type": content_type})
    except httpx.RequestError as error:
        raise TryLater(f"{type(error).__name__}: {error}") from None
    _break_reference_cycle(reply)
    if reply.status_code == 413:
        raise TooLarge
    return reply
