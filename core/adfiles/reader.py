"""Read a file of ads, telling its form from its content."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

from poolstream.core.adfiles import catalog_form, json_form, long_form, new_form, xml_form
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads import MAX_NESTING, Ad, nests_too_deep
from poolstream.core.errors import Failure
from poolstream.core.text import decode

# Ads take several times their size in memory, and a small gzip file can unpack to a thousand times its own.
MAX_UNPACKED_BYTES = 2**30
# No real dump compresses this well, so a file that does gets the lower limit.
_SUSPECT_RATIO = 500
_MAX_SUSPECT_BYTES = 2**28

# White space and comments, which may come before ads of any form.
_PREAMBLE = re.compile(r"(?:\s+|(?:#|//|--)[^\n]*|/\*.*?\*/)*+", re.DOTALL)
# `curl -i` saves these before a catalog's reply.
_HTTP_HEADERS = re.compile(r"HTTP/1\.[01] 200.*\n(?:.+\n)*\n")
_JSON_START = re.compile(r'\[\s*[{\]]|\{\s*["}]')
_EVENT_LOG_START = re.compile(r"\d{3} \(\d+\.\d+\.\d+\) ")
_GZIP_MAGIC = b"\x1f\x8b"


def _blank_out_start(text: str, pattern: re.Pattern[str]) -> str:
    """Replace what the pattern matches at the start by its line breaks, so that line numbers stay right."""
    match = pattern.match(text)
    if match is None:
        return text
    return "\n" * match[0].count("\n") + text[match.end() :]


def _parse(text: str, warn: Callable[[str], None]) -> list[Ad]:
    """Pick the reader by how the text begins."""
    text = _blank_out_start(text, _HTTP_HEADERS)
    text = _blank_out_start(text, _PREAMBLE)
    content = text.lstrip("\n")
    if content.startswith("|"):
        return catalog_form.read_tables(text)
    if _JSON_START.match(content):
        if catalog_form.is_catalog_json(content):
            return catalog_form.read_json(text, warn)
        return json_form.read(text)
    if content.startswith(("[", "{")):
        return new_form.read(text)
    if content.startswith("<"):
        return xml_form.read(text)
    if _EVENT_LOG_START.match(content):
        blank_lines = len(text) - len(content)
        raise FormatError(blank_lines + 1, "this is a job event log, not a file of ads")
    return long_form.read(text, warn)


def _gunzip(data: bytes, place: str) -> bytes:
    """Unpack gzip data. It is measured first, a piece at a time, so that refusing it takes no memory."""
    limit = min(MAX_UNPACKED_BYTES, max(_MAX_SUSPECT_BYTES, _SUSPECT_RATIO * len(data)))
    size = 0
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while piece := file.read(2**20):
                size += len(piece)
                if size > limit:
                    problem = f"it unpacks to more than {limit // 2**20} MiB, the limit for a gzip file of its size"
                    raise Failure(f"{place}: {problem}; if it really is a dump, unpack it first")
            file.seek(0)
            return file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise Failure(f"{place}: the gzip data is damaged: {error}") from None


def parse_ads(data: bytes, place: str, warn: Callable[[str], None]) -> list[Ad]:
    """Return the ads in a file's bytes. A Failure or a warning begins with `place`."""
    if data.startswith(_GZIP_MAGIC):
        data = _gunzip(data, place)
    text = decode(data).replace("\ufeff", "")  # files that were joined with `cat` have a BOM each
    try:
        found = _parse(text, lambda problem: warn(f"{place}: {problem}"))
    except FormatError as error:
        raise Failure(f"{place}:{error.line}: {error}") from None
    for number, ad in enumerate(found, 1):
        if nests_too_deep(ad):
            raise Failure(f"{place}: ad {number} nests lists or records deeper than the limit of {MAX_NESTING}")
    return found


def read_ads(path: str, warn: Callable[[str], None]) -> list[Ad]:
    """Return the ads in a file, or on standard input for "-".

    If the machine is at fault, the Failure's `__context__` is the OSError. Callers go by that to try again.
    """
    place = "standard input" if path == "-" else path
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return parse_ads(data, place, warn)
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from None
    except MemoryError:
        pass  # leaving this block frees what was read, which the error's traceback holds
    raise Failure(f"{place}: there is not enough memory to read it")
