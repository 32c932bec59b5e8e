"""Read a file of ads, telling its form from its content."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

from poolstream.core.adfiles import catalog_form, json_form, long_form, new_form, xml_form
from poolstream.core.adfiles.faults import FormatError
from poolstream.core.ads import MAX_NESTING, Ad, nests_too_deep
from poolstream.core.errors import Failure
from poolstream.core.text import decode

T = TypeVar("T")

PART_BYTES = 4 * 2**20  # of a file that are read at a time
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
_LONG_FORM_START = re.compile(r"[\w']+ *=|\*\*\*")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_GZIP_MAGIC = b"\x1f\x8b"


def _blank_out_start(text: str, pattern: re.Pattern[str]) -> str:
    """Replace what the pattern matches at the start by its line breaks, so that line numbers stay right."""
    match = pattern.match(text)
    if match is None:
        return text
    return "\n" * match[0].count("\n") + text[match.end() :]


def _parse(texts: Iterator[str], warn: Callable[[str], None]) -> Iterable[Ad]:
    """Pick the reader by how the text begins. Only the forms that large dumps come in are read a part at a time."""
    first = _blank_out_start(next(texts), _HTTP_HEADERS)
    first = _blank_out_start(first, _PREAMBLE)
    content = first.lstrip("\n")
    later = list(islice(texts, 1))
    is_json = bool(_JSON_START.match(content))
    if later and is_json and not catalog_form.is_catalog_json(content):
        return json_form.stream(first, chain(later, texts))
    if later and _LONG_FORM_START.match(content):
        return long_form.stream(first, chain(later, texts), warn)
    return _parse_whole("".join([first, *later, *texts]), warn)


def _parse_whole(text: str, warn: Callable[[str], None]) -> list[Ad]:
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


def _gunzipped(file: BinaryIO, place: str) -> BinaryIO:
    """Unpack gzip data once without keeping it, so that refusing it takes no memory."""
    packed_size = file.seek(0, io.SEEK_END)
    limit = min(MAX_UNPACKED_BYTES, max(_MAX_SUSPECT_BYTES, _SUSPECT_RATIO * packed_size))
    file.seek(0)
    unpacked = gzip.GzipFile(fileobj=file)
    try:
        while unpacked.read(2**20):
            if unpacked.tell() > limit:
                problem = f"it unpacks to more than {limit // 2**20} MiB, the limit for a gzip file of its size"
                raise Failure(f"{place}: {problem}; if it really is a dump, unpack it first")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Failure(f"{place}: the gzip data is damaged: {error}") from None
    unpacked.seek(0)
    return cast(BinaryIO, unpacked)


def _texts(file: BinaryIO) -> Iterator[str]:
    """Yield a file's text in one part or more. Each part but the first begins with a line break."""
    data = file.read(PART_BYTES)
    data += file.read() if data.startswith(_UTF16_MARKS) else file.readline()
    line_break = ""
    while True:
        text = line_break + decode(data).replace("\ufeff", "")  # files that were joined with `cat` have a BOM each
        data = file.read(PART_BYTES) + file.readline()
        if not data:
            yield text
            return
        yield text.removesuffix("\n")
        line_break = "\n"


def _ads_in(file: BinaryIO, place: str, warn: Callable[[str], None]) -> Iterator[Ad]:
    is_gzip = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    file.seek(0)
    texts = _texts(_gunzipped(file, place) if is_gzip else file)
    try:
        for number, ad in enumerate(_parse(texts, lambda problem: warn(f"{place}: {problem}")), 1):
            if nests_too_deep(ad):
                raise Failure(f"{place}: ad {number} nests lists or records deeper than the limit of {MAX_NESTING}")
            yield ad
    except FormatError as error:
        raise Failure(f"{place}:{error.line}: {error}") from None


def parse_ads(data: bytes, place: str, warn: Callable[[str], None]) -> list[Ad]:
    """Return the ads in a file's bytes. A Failure or a warning begins with `place`."""
    return list(_ads_in(io.BytesIO(data), place, warn))


def gather_ads(path: str, warn: Callable[[str], None], gather: Callable[[Iterator[Ad]], T]) -> T:
    """Return what `gather` makes of the ads in a file, or on standard input for "-". It gets them as they are read.

    If the machine is at fault, the Failure's `__context__` is the OSError. Callers go by that to try again.
    """
    place = "standard input" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            can_go_back = path != "-" and file.seekable()
            return gather(_ads_in(file if can_go_back else io.BytesIO(file.read()), place, warn))
    except OSError as error:
        raise Failure(f"{path}: {error.strerror}") from None
    except MemoryError:
        pass  # leaving this block frees what was read, which the error's traceback holds
    raise Failure(f"{place}: there is not enough memory to read it")


def read_ads(path: str, warn: Callable[[str], None]) -> list[Ad]:
    """Return all the ads in a file, as `gather_ads` finds them."""
    return gather_ads(path, warn, list)
