"""Ask one CCTools catalog. This is for a child process, whose deadline also ends a reply that trickles."""

import urllib.request
from http.client import HTTPException
from typing import Any

from poolstream.core.adfiles import catalog_form
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads.catalog_records import Record
from poolstream.core.config_values import Tls
from poolstream.core.errors import Failure

MAX_REPLY_BYTES = 256 * 2**20


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """Only the catalogs that the config names are ever asked."""


def query_catalog(url: str, tls: Tls) -> tuple[list[Record], list[str]]:
    """Return the records, and a line on each one that could not be read."""
    secure = [urllib.request.HTTPSHandler(context=tls.context())] if url.startswith("https:") else []
    try:
        with urllib.request.build_opener(_NoRedirects, *secure).open(url) as reply:
            data = reply.read(MAX_REPLY_BYTES + 1)
    except (OSError, HTTPException) as error:
        raise Failure(str(getattr(error, "reason", error))) from None
    if len(data) > MAX_REPLY_BYTES:
        raise Failure(f"its reply is over the limit of {MAX_REPLY_BYTES} bytes")
    if not data.lstrip().startswith(b"["):
        raise Failure(f"its reply is no list of records, but begins {data[:40]!r}")
    problems: list[str] = []
    try:
        return catalog_form.read_json(data.decode(errors="replace"), problems.append), problems
    except FormatError as error:
        raise Failure(f"line {error.line} of its reply: {error}") from None
