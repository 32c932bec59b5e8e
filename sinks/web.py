"""HTTP as the sinks use it."""

import ssl
import time
from email.utils import parsedate_to_datetime

import httpx

from poolstream.core.config_values import Tls
from poolstream.sinks.sink import TooLarge, TryLater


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
    hint = {401: "check the credentials", 403: "check the user's rights", 404: "check the endpoint"}.get(
        reply.status_code
    )
    if reply.is_redirect:
        hint = f"it redirects to {reply.headers['location'].partition('?')[0]}; check the endpoint"
    words = [f"HTTP {reply.status_code} {reply.reason_phrase}".strip(), " ".join(detail.split())[:300], hint]
    return TryLater(": ".join(filter(None, words)), _retry_after(reply))


def request(session: httpx.Client, method: str, url: str, body: bytes, content_type: str) -> httpx.Response:
    try:
        reply = session.request(method, url, content=body, headers={"content-type": content_type})
    except httpx.RequestError as error:
        raise TryLater(f"{type(error).__name__}: {error}") from None
    # The reply and its spent stream refer to each other, which would keep the body until a garbage collection.
    reply.stream = httpx.ByteStream(b"")
    if reply.status_code == 413:
        raise TooLarge
    return reply
